"""`bg.moves.check_move`: whether a move is reversible, and leaves the prior unchanged."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from bayesgeo.inference.arguments import Arguments
from bayesgeo.inference.cache import Point, Values
from bayesgeo.inference.mix import Tally
from bayesgeo.inference.moves.mapped import MappedMove
from bayesgeo.inference.moves.move import Move
from bayesgeo.inference.position import Position
from bayesgeo.inference.prior import prior_draw
from bayesgeo.inference.program import Program
from bayesgeo.inference.sweep import begin, sweep, with_random_directions
from bayesgeo.parts.variable_plate import ModelError

# A right move passes a hundred comparisons at this many standard errors 999 times in 1,000.
LIMIT = 4.5
LEAST_ACCEPTANCE = 0.001
# Rounding may spoil this share of a sound map's proposals.
ROUNDING_SHARE = 0.002
LEVELS = (0, 0.05, 0.25, 0.5, 0.75, 0.95)


@dataclass(frozen=True)
class MoveCheck:
    """True if the move passed. ``faults`` say what is wrong, and printing it shows them."""

    name: str
    faults: list[str]

    def __bool__(self) -> bool:
        return not self.faults

    def __str__(self) -> str:
        verdict = "fails:" if self.faults else "passes: no fault was found."
        return "\n- ".join([f"Move {self.name!r} {verdict}", *self.faults])


class Journeys(NamedTuple):
    """Each independent chain's first and last draw, and its last point evaluated afresh."""

    before: Values
    after: Values
    afresh: Point
    tally: Tally


def journeys(
    program: Program,
    moves: Sequence[Move],
    keys: PRNGKeyArray,
    sweeps: int,
    observe: Callable[..., tuple[Any, ...]] | None = None,
) -> Journeys:
    """Run a chain from an exact draw of the prior for each key.

    ``observe(key, draw)`` gives each its own data, so that its start is an exact draw from its own
    posterior. The chains are independent, so a move need not be ergodic by itself.
    """

    def one(key: PRNGKeyArray) -> Journeys:
        prior_key, other_key, data_key, direction_key, chain_key = jax.random.split(key, 5)
        values, bound = prior_draw(program, prior_key), program
        if observe:
            bound = replace(program, args=observe(data_key, program.draw(values)))
        # Step sizes taken from the chain's own start would make its kernel depend on that.
        other = begin(bound, moves, prior_draw(program, other_key), chain_key)
        first = with_random_directions(other, direction_key)._replace(point=bound.point(values))
        last = jax.lax.fori_loop(0, sweeps, lambda _, c: sweep(bound, moves, c, False), first)
        before, after = (
            bound.draw(point.values) | {"log_likelihood": point.log_likelihood}
            for point in (first.point, last.point)
        )
        return Journeys(before, after, bound.point(last.point.values), last.tally)

    return jax.device_get(jax.jit(jax.vmap(one))(keys))


def standard_errors(differences: np.ndarray) -> np.ndarray:
    """How far the mean of independent rows is from 0."""
    spread = differences.std(0)
    return differences.mean(0) * np.sqrt(len(differences)) / np.where(spread, spread, 1)


def shifts(before: Values, after: Values, by_slot: bool) -> dict[str, float]:
    """For each site, the largest change in its distribution, in standard errors. Up is positive."""
    largest = {}
    for name in before:
        first, last = (
            np.asarray(d[name], float).reshape(len(d[name]), -1) for d in (before, after)
        )
        used = [np.maximum(np.isfinite(values).sum(1), 1) for values in (first, last)]
        changes = [np.zeros(1)]
        for threshold in np.unique(np.nanquantile(first, LEVELS)):
            below = [1.0 * (values <= threshold) for values in (first, last)]
            pooled = below[0].sum(1) / used[0] - below[1].sum(1) / used[1]
            changes.append(standard_errors(pooled[:, None]))
            if by_slot:
                changes.append(standard_errors(below[0] - below[1]))
        largest[name] = float(max(np.concatenate(changes), key=abs))
    return largest


def _map_faults(program: Program, move: MappedMove, keys: PRNGKeyArray) -> Iterator[str]:
    for forward in (True, False) if move.backward or move.backward_law else (True,):

        def one(key: PRNGKeyArray, forward: bool = forward) -> Any:
            values = prior_draw(program, jax.random.fold_in(key, 0))
            position = Position(program, program.point(values), values)
            attempt = move.attempt(position, jax.random.fold_in(key, 1), forward)
            # A law may be empty at the ends of the range, as that of a pair is with one part.
            return jnp.isfinite(attempt.position.point.log_prior + attempt[2]), attempt[3:]

        allowed, found = jax.device_get(jax.jit(jax.vmap(one))(keys))
        name = "The forward map" if forward else "The backward map"
        if not allowed.any():
            yield f"{name} always leaves the prior's support."
            continue
        found = jax.tree.map(lambda array, allowed=allowed: array[allowed], found)
        (given, taken), log_jacobian, log_density_back, restored = found
        if (unequal := given != taken).any():
            yield (
                f"{name} takes {given[unequal][0]} continuous numbers in (m, u) to "
                f"{taken[unequal][0]} in (m′, u′), in the sites it changes. They must be equal."
            )
        elif np.mean(~np.isfinite(log_jacobian)) > ROUNDING_SHARE:
            yield f"{name} has a singular Jacobian: it loses or ignores some number."
        if lost := [site for site, same in restored.items() if np.mean(~same) > ROUNDING_SHARE]:
            yield f"{name} is not reversible: the map back does not restore {', '.join(lost)}."
        if not np.isfinite(log_density_back).any():
            yield f"{name} gives a u′ that the law of the way back can never draw."


def _prior_faults(program: Program, move: Move, keys: PRNGKeyArray, sweeps: int) -> Iterator[str]:
    flat = replace(program, power=jnp.zeros(()))
    before, after, _, tally = journeys(flat, [move], keys, sweeps)
    if tally.accepted.sum() <= LEAST_ACCEPTANCE * tally.proposed.sum():
        yield (
            "It is hardly ever accepted under the prior, so it could not be tested. A move with "
            "log_ratio=None is not tried there: write it as bg.moves.Gibbs."
        )
        return
    possible = np.isfinite(np.asarray(before["log_likelihood"]))
    first, last = ({s: d[s][possible] for s in program.structure.latent} for d in (before, after))
    for site, shift in shifts(first, last, by_slot=not move.ignores_order(program)).items():
        if abs(shift) > LIMIT:
            jumps = site in program.structure.plates
            cause = (
                "the probabilities of choosing parts, and" if jumps else "the proposal ratio and"
            )
            yield (
                f"It changes the prior of {site!r}, toward {'higher' if shift > 0 else 'lower'} "
                f"values, by {abs(shift):.0f} standard errors. Check {cause} the Jacobian."
            )


def check_move(
    model: Callable[..., Any],
    move: Move,
    /,
    *args: Any,
    seed: int = 0,
    num_chains: int = 4000,
    sweeps: int = 30,
    **kwargs: Any,
) -> MoveCheck:
    """Test ``move`` on ``model(*args, **kwargs)``, whose likelihood is ignored.

    Independent chains start from the prior, and must still follow it after ``sweeps`` of the move.
    A ``MappedMove`` must also match dimensions, and be undone by its map back. Chains hold the
    forward model's arrays all at once, so give a small data set.
    """
    with jax.enable_x64():
        _, program = Arguments.split(args, kwargs).bind(model)
        if sites := [name for name, site in program.structure.latent.items() if site.improper]:
            raise ModelError(f"The check draws from the prior. Give {sites} a proper one for it.")
        keys: Array = jax.random.split(jax.random.key(seed, impl="philox4x32"), num_chains)
        faults = list(_map_faults(program, move, keys)) if isinstance(move, MappedMove) else []
        return MoveCheck(move.name, faults or list(_prior_faults(program, move, keys, sweeps)))
