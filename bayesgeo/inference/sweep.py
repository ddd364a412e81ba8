"""The transition of one chain: every move in turn, as pure functions of the state."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from bayesgeo.inference.cache import Point, Values, select
from bayesgeo.inference.mix import Tally, batches, learn
from bayesgeo.inference.moves.move import Move, Outcome, Proposal, accept
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Evaluation, Program
from bayesgeo.parts.variable_plate import with_event_axes


class Chain(NamedTuple):
    """A chain's state. ``tally`` counts from the end of warm-up, and ``recent`` up to it."""

    point: Point
    memories: tuple[Any, ...]
    tally: Tally
    recent: Tally
    evaluations: Float[Array, ""]
    sweeps: Int[Array, ""]
    key: PRNGKeyArray


def begin(program: Program, moves: Sequence[Move], values: Values, key: PRNGKeyArray) -> Chain:
    point = program.point(values)
    memories = tuple(move.start(Position(program, point, values)) for move in moves)
    empty = Tally.empty(len(moves))
    return Chain(point, memories, empty, empty, jnp.zeros(()), jnp.zeros((), int), key)


def with_random_directions(chain: Chain, key: PRNGKeyArray) -> Chain:
    """At equilibrium a jump is as likely to be heading down as up."""
    leaves, tree = jax.tree.flatten(chain.memories)
    turns = jax.random.bernoulli(key, shape=(len(leaves),))
    leaves = [turns[i] if jnp.result_type(m).kind == "b" else m for i, m in enumerate(leaves)]
    return chain._replace(memories=jax.tree.unflatten(tree, leaves))


def _evaluate(program: Program, proposal: Proposal, certain: bool) -> tuple[Evaluation, bool]:
    """The proposal's densities, and whether they took a run of the forward model."""
    position = proposal.position
    if known := position.known:
        return Evaluation(*known[1:3], lambda a: select(a, known, position.current), set()), False
    new = program.evaluate(position.values, position.current, position.edits, certain)
    return new, bool(program.structure.likelihood_sites & position.edits.touched)


def _repeat(
    program: Program,
    move: Move,
    state: tuple[Point, Any, Tally],
    key: PRNGKeyArray,
    rate: Array,
    shuffle: bool,
) -> tuple[tuple[Point, Any, Tally], set[str]]:
    """Try one move ``repeats`` times. Also returns the sums that it is sure to compute afresh."""
    afresh: set[str] = set()

    def step(carry: Any, numbers: Any) -> tuple[Any, None]:
        (point, memory, tally), (noise, uniform, index) = carry, numbers
        proposal = move.propose(Position(program, point, point.values), noise, memory)
        # An update with no ratio may hold only for the posterior itself.
        exact = proposal.log_ratio is None
        certain = exact and (move.tempers or not program.tempered)
        new, ran = _evaluate(program, proposal, certain)
        afresh.update(new.summed_afresh)
        if exact:
            possible, log_odds = True, jnp.where(certain or program.power == 1, 0, -jnp.inf)
        else:
            possible = jnp.isfinite(new.log_prior) & (proposal.log_ratio > -jnp.inf)
            change = program.log_density(new) - program.log_density(point)
            log_odds = jnp.where(possible, change + proposal.log_ratio, -jnp.inf)
        accepted = certain or accept(log_odds, uniform[0])
        probability = jnp.nan_to_num(jnp.exp(jnp.minimum(log_odds, 0)))
        outcome = Outcome(jnp.asarray(accepted), probability, rate, uniform[1])
        moved, memory = new.settle(accepted), move.update(memory, proposal, outcome)
        counts = program.structure.counts if move.compete else ()
        counted = Tally(
            1,
            accepted,
            proposal.failures + (ran & possible & jnp.isnan(new.log_likelihood)),
            proposal.evaluations + ran,
            sum(((moved.values[name] - point.values[name]) ** 2).sum() for name in counts),
        )
        for number, plate in enumerate(sorted(proposal.position.edits.reordered) * shuffle):
            lots = jax.random.fold_in(jax.random.fold_in(keys[1], index), number)
            moved = _shuffle(program, moved, plate, lots)
        return (moved, memory, jax.tree.map(jnp.add, tally, counted)), None

    keys = jax.random.split(key, move.repeats + 2)
    noise = jax.vmap(lambda key: move.draw(key, program))(keys[2:])
    numbers = noise, jax.random.uniform(keys[0], (move.repeats, 2))
    numbers = jax.lax.optimization_barrier(numbers)  # Or XLA generates them again at each use.
    return jax.lax.scan(step, state, (*numbers, jnp.arange(move.repeats)))[0], afresh


def _shuffle(program: Program, point: Point, plate: str, key: PRNGKeyArray) -> Point:
    """Put the active slots in random order."""
    structure = program.structure
    size = structure.plates[plate].size
    lots = jnp.where(jnp.arange(size) < point.values[plate], jax.random.uniform(key, (size,)), 2)
    order, values = jnp.argsort(lots), dict(point.values)
    sums, cells = dict(point.sums), dict(point.cells)
    for site in structure.plates[plate].sites:
        values[site] = values[site].take(order, axis=-1 - structure.latent[site].event_dim)
    for name, terms in sums.items():
        if structure.sums[name].plate == plate:
            sums[name] = terms._replace(rows=terms.rows[order])
    for name, slots in cells.items():
        if structure.cells[name].plate == plate:
            cells[name] = jnp.argsort(order).astype(slots.dtype)[slots]
    return point._replace(values=values, sums=sums, cells=cells)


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


def sweep(program: Program, moves: Sequence[Move], chain: Chain, adapting: Any) -> Chain:
    """Try every move. Step sizes adapt by Robbins and Monro's rule while ``adapting``."""
    keys = jax.random.split(chain.key, len(moves) + 1)
    rate = jnp.where(adapting, (1 + chain.sweeps / 10) ** -0.6, 0)
    point, memories, tallies, stale = chain.point, [], [], set(chain.point.sums)
    # `append` puts newborns last, which a move that tells slots apart would notice.
    shuffle = not all(move.ignores_order(program) for move in moves)
    competing = np.array([move.compete for move in moves])
    turns = batches(moves, chain.recent, chain.sweeps) if competing.any() else None
    for index, move in enumerate(moves):

        def repeat(turn: Any, state: Any, move: Move = move, key: Array = keys[index]) -> Any:
            return _repeat(program, move, state, jax.random.fold_in(key, turn), rate, shuffle)[0]

        state = point, chain.memories[index], Tally.empty()
        if move.compete and turns is not None:
            point, memory, tally = jax.lax.fori_loop(0, turns[index], repeat, state)
        else:
            (point, memory, tally), afresh = _repeat(
                program, move, state, keys[index], rate, shuffle
            )
            stale -= afresh
        memories.append(memory)
        tallies.append(tally)
    latest = jax.tree.map(lambda *counts: jnp.stack(counts), *tallies)
    return Chain(
        _refresh(program, point, stale),
        tuple(memories),
        jax.tree.map(lambda total, new: jnp.where(adapting, 0, total + new), chain.tally, latest),
        select(adapting, learn(chain.recent, latest), chain.recent) if competing.any() else latest,
        chain.evaluations + latest.evaluations.sum(),
        chain.sweeps + 1,
        keys[-1],
    )
