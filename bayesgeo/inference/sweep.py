"""The transition of one chain: every move in turn, as pure functions of the state."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from bayesgeo.inference.moves.move import Move, Outcome, Proposal, accept
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Evaluation, Point, Program, Values
from bayesgeo.parts.variable_plate import with_event_axes


class Chain(NamedTuple):
    """A chain's state. ``tally`` counts each move's proposals, acceptances and NaN densities."""

    point: Point
    memories: tuple[Any, ...]
    tally: Float[Array, "move 3"]
    sweeps: Int[Array, ""]
    key: PRNGKeyArray


def begin(program: Program, moves: Sequence[Move], values: Values, key: PRNGKeyArray) -> Chain:
    point = program.point(values)
    memories = tuple(move.start(Position(program, point, values)) for move in moves)
    return Chain(point, memories, jnp.zeros((len(moves), 3)), jnp.zeros((), int), key)


def _repeat(
    program: Program,
    move: Move,
    point: Point,
    memory: Any,
    key: PRNGKeyArray,
    rate: Array,
    shuffle: bool,
) -> tuple[Point, Any, Array, set[str]]:
    """Try one move ``repeats`` times. Also returns the sums that it is sure to compute afresh."""
    afresh: set[str] = set()

    def step(carry: Any, numbers: Any) -> tuple[Any, None]:
        (point, memory, accepted_count, nan_count), (noise, uniform, index) = carry, numbers
        proposal = move.propose(Position(program, point, point.values), noise, memory)
        position, certain = proposal.position, proposal.log_ratio is None
        new = program.evaluate(position.values, point, position.edits, certain)
        afresh.update(new.summed_afresh)
        possible, log_odds = (True, jnp.zeros(())) if certain else _odds(point, new, proposal)
        accepted = certain or accept(log_odds, uniform[0])
        outcome = Outcome(
            jnp.asarray(accepted), jnp.exp(jnp.minimum(log_odds, 0)), rate, uniform[1]
        )
        point, memory = new.settle(accepted), move.update(memory, proposal, outcome)
        for number, plate in enumerate(sorted(position.edits.reordered) if shuffle else ()):
            lots = jax.random.fold_in(jax.random.fold_in(keys[1], index), number)
            point = _shuffle(program, point, plate, lots)
        failed = possible & jnp.isnan(new.log_likelihood)
        return (point, memory, accepted_count + accepted, nan_count + failed), None

    keys = jax.random.split(key, move.repeats + 2)
    noise = jax.vmap(lambda key: move.draw(key, program))(keys[2:])
    numbers = noise, jax.random.uniform(keys[0], (move.repeats, 2))
    numbers = jax.lax.optimization_barrier(numbers)  # Or XLA generates them again at each use.
    start = point, memory, jnp.zeros(()), jnp.zeros(())
    (point, memory, *counts), _ = jax.lax.scan(step, start, (*numbers, jnp.arange(move.repeats)))
    return point, memory, jnp.array([move.repeats, *counts]), afresh


def _odds(point: Point, new: Evaluation, proposal: Proposal) -> tuple[Array, Array]:
    """Whether the prior and the move allow a proposal, and its log odds of acceptance."""
    possible = jnp.isfinite(new.log_prior) & (proposal.log_ratio > -jnp.inf)
    change = new.log_prior + new.log_likelihood - point.log_prior - point.log_likelihood
    finite = possible & jnp.isfinite(new.log_likelihood)
    return possible, jnp.where(finite, change + proposal.log_ratio, -jnp.inf)


def _shuffle(program: Program, point: Point, plate: str, key: PRNGKeyArray) -> Point:
    """Put the active slots in random order."""
    structure = program.structure
    size = structure.plates[plate].size
    lots = jnp.where(jnp.arange(size) < point.values[plate], jax.random.uniform(key, (size,)), 2)
    order, values, sums = jnp.argsort(lots), dict(point.values), dict(point.sums)
    for site in structure.plates[plate].sites:
        values[site] = values[site].take(order, axis=-1 - structure.latent[site].event_dim)
    for name, terms in sums.items():
        if structure.sums[name].plate == plate:
            sums[name] = terms._replace(rows=terms.rows[order])
    return point._replace(values=values, sums=sums)


def _refresh(program: Program, point: Point, names: set[str]) -> Point:
    """Sum cached terms afresh, so that rounding errors in their totals cannot build up."""
    if not names:
        return point
    position, sums = Position(program, point, point.values), dict(point.sums)
    for name in sorted(names):
        terms = sums[name]
        active = position.active(program.structure.sums[name].plate)
        total = jnp.where(with_event_axes(active, terms.total.ndim), terms.rows, 0).sum(0)
        sums[name] = terms._replace(total=total)
    return program.point(point.values, point._replace(sums=sums))


def sweep(program: Program, moves: Sequence[Move], chain: Chain, adapting: Array) -> Chain:
    """Try every move. Step sizes adapt by Robbins and Monro's rule while ``adapting``."""
    keys = jax.random.split(chain.key, len(moves) + 1)
    rate = jnp.where(adapting, (1 + chain.sweeps / 10) ** -0.6, 0)
    point, memories, tallies, stale = chain.point, [], [], set(chain.point.sums)
    # `append` puts newborns last, which a move that tells slots apart would notice.
    shuffle = not all(move.ignores_order(program) for move in moves)
    for index, (move, memory) in enumerate(zip(moves, chain.memories, strict=True)):
        point, memory, tally, afresh = _repeat(
            program, move, point, memory, keys[index], rate, shuffle
        )
        stale -= afresh
        memories.append(memory)
        tallies.append(tally)
    tally = jnp.where(adapting, 0, chain.tally + jnp.stack(tallies))
    point = _refresh(program, point, stale)
    return Chain(point, tuple(memories), tally, chain.sweeps + 1, keys[-1])
