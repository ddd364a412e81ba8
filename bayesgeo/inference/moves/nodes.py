"""Moves for a piecewise-linear history, which change the path little where they move nodes far."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.move import Jump, Move, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.variable_plate import ModelError

# Steps are log-uniform between these shares of the range of values, and of the room in time.
VALUE_STEPS, BOLD_STEPS, TIME_STEPS = (0.01, 0.8), (0.1, 0.9), (0.03, 1.5)
# A newborn's distance from the path is about log-uniform beyond this share of the range.
NEAR = 0.02


class Nodes(NamedTuple):
    """The fixed nodes and then the slots. Those not ``used`` have no meaning."""

    time: Float[Array, " node"]
    value: Float[Array, " node"]
    used: Bool[Array, " node"]

    def ranks(self) -> Int[Array, " node"]:
        """Each node's place in time, with ties settled as ``bg.history`` does, or -9 if unused."""
        order, time = np.arange(len(self.time)), self.time[:, None]
        before = (time < self.time) | ((time == self.time) & (order[:, None] < order))
        return jnp.where(self.used, (before & self.used[:, None]).sum(0, dtype="int32"), -9)

    def around(self, time: Array, ends: Any) -> tuple[Array, Array]:
        """The width of the gap that holds ``time``, and the path's value there."""
        below, above = self.used & (self.time <= time), self.used & (self.time > time)
        first = jnp.where(below, self.time, ends[0]).max()
        last = jnp.where(above, self.time, ends[1]).min()
        near = jnp.stack([below & (self.time == first), above & (self.time == last)])
        weights = near * jnp.stack([last - time, time - first])[:, None]
        return last - first, jnp.nan_to_num((weights * self.value).sum() / weights.sum())


@dataclass(frozen=True)
class _OnNodes(Move):
    """``time`` and ``value`` name the only two sites of ``plate``, each with a bounded prior.

    ``fixed`` lists the history's other nodes as (time, value), each a site's name or a number.
    """

    plate: str
    time: str
    value: str
    fixed: Sequence[tuple[str | float, str | float]] = ()

    def ignores_order(self, program: Program) -> bool:
        return True

    def start(self, position: Position) -> Any:
        structure, names = position.program.structure, {self.time, self.value}
        sites = structure.plates[self.plate].sites if self.plate in structure.plates else ()
        if set(sites) != names or not all(structure.latent[site].bounded for site in names):
            raise ModelError(
                f"{type(self).__name__} needs a variable plate {self.plate!r} that holds only "
                f"{self.time!r} and {self.value!r}, each with a bounded prior."
            )
        return super().start(position)

    def _ends(self, position: Position, site: str) -> tuple[Array, Array]:
        support = position.prior(site).support
        return jnp.min(support.lower_bound), jnp.max(support.upper_bound)

    def _nodes(self, position: Position) -> Nodes:
        def axis(index: int, site: str) -> Array:
            given = (node[index] for node in self.fixed)
            return jnp.hstack(
                [*(position[n] if isinstance(n, str) else n for n in given), position[site]]
            )

        used = position[self.plate] > np.arange(-len(self.fixed), len(position[self.time]))
        return apart(Nodes(axis(0, self.time), axis(1, self.value), used))


@dataclass(frozen=True)
class NodeWalk(_OnNodes):
    """Move one node or two neighbours: in value, in time, or along the segments that lead to them.

    The nodes keep their order, so the way back is the same step reversed. ``bold`` suits data that
    hold the path loosely: most steps are then in value, and none of those is small.
    """

    bold: bool = False

    @property
    def name(self) -> str:
        return f"walk nodes {self.plate}"

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        return self.noise(jax.random.uniform(key, (7,)))

    def noise(self, uniforms: Float[Array, " 7"]) -> Any:
        node, side, kind, paired, size, first, second = uniforms
        kind = jnp.digitize(kind, np.array([0.75, 0.9] if self.bold else [0.35, 0.5]))
        lifts = BOLD_STEPS if self.bold else VALUE_STEPS
        low, high = jnp.log(jnp.array([lifts, TIME_STEPS, TIME_STEPS]))[kind]
        steps = jnp.exp(low + size * (high - low)) * jnp.stack(
            [2 * first - 1, (paired < 0.4) * (2 * second - 1)]
        )
        return node, jnp.where(side < 0.5, -1, 1), (np.arange(3) == kind)[:, None] * steps

    def propose(self, position: Position, noise: Any, memory: None) -> Proposal:
        (choice, side, (lift, shift, slide)), nodes = noise, self._nodes(position)
        ranks = apart(nodes.ranks())
        # The outer two of these four neighbours stay where they are.
        place = side * (ranks - uniform_index(nodes.used.sum(), choice))
        four = apart(nodes.used & (place == np.arange(-1, 3)[:, None]))
        exists = four.any(1)
        time, value = (jnp.where(four, array, 0).sum(1) for array in nodes[:2])
        (first, last), (low, high) = (self._ends(position, s) for s in (self.time, self.value))
        limits = jnp.where(side > 0, jnp.stack([first, last]), jnp.stack([last, first]))
        room = jnp.abs(jnp.diff(jnp.where(exists[::3], time[::3], limits)))
        slide = jnp.where(exists[::3] & exists[1:3], slide, 0)
        stretch = jnp.expm1(slide)
        changes = (
            stretch * (time[1:3] - time[::3]) + shift * room / 2,
            stretch * (value[1:3] - value[::3]) + lift * (high - low),
        )
        slots = len(position[self.time])
        moved = dict[str, Array]()
        new = []
        log_ratio = jnp.zeros(())
        for axis, (site, change) in enumerate(
            zip((self.time, self.value), apart(changes), strict=True)
        ):
            names = [node[axis] for node in self.fixed]
            free = four[1:3] & np.array([isinstance(name, str) for name in names] + [True] * slots)
            new.append(nodes[axis] + jnp.where(free, change[:, None], 0).sum(0))
            log_ratio += jnp.where(free, slide[:, None], 0).sum()
            moved |= {n: new[axis][i] for i, n in enumerate(names) if isinstance(n, str)}
            moved[site] = new[axis][len(names) :]
        kept = (nodes._replace(time=apart(new[0])).ranks() == ranks).all() & nodes.used.any()
        return Proposal(position.set(apart(moved)), jnp.where(kept, log_ratio, -jnp.inf))


@dataclass(frozen=True)
class NodeBirthDeath(_OnNodes, Jump):
    """Add a node near the path, or delete one.

    Half of the births choose a gap between nodes evenly, so that crowded times get their share.
    """

    @property
    def name(self) -> str:
        return f"birth and death of nodes {self.plate}"

    def draw(self, key: PRNGKeyArray, program: Program) -> Array:
        return jax.random.uniform(key, (4,))

    def propose(self, position: Position, noise: Array, memory: Bool[Array, ""]) -> Proposal:
        nodes, upward, count = self._nodes(position), memory, position[self.plate]
        ends, values = (self._ends(position, site) for site in (self.time, self.value))
        slot = uniform_index(count, noise[0])
        doomed = position.part(self.plate, slot)
        # Both directions are worked among the nodes of the smaller history.
        others = upward | (np.arange(-len(self.fixed), len(position[self.time])) != slot)
        nodes = nodes._replace(used=apart(nodes.used & others))
        inner = nodes._replace(used=nodes.used & (ends[0] < nodes.time) & (nodes.time < ends[1]))
        gaps, ranks = inner.used.sum() + 1, apart(inner.ranks())
        gap = uniform_index(gaps, noise[0])
        first = jnp.where(inner.used & (ranks < gap), nodes.time, ends[0]).max()
        last = jnp.where(inner.used & (ranks >= gap), nodes.time, ends[1]).min()
        first, last = jnp.where(noise[1] < 0.5, jnp.stack([first, last]), jnp.stack(ends))
        time = apart(jnp.where(upward, first + noise[2] * (last - first), doomed[self.time]))
        width, line = apart(nodes.around(time, ends))
        near = NEAR * (values[1] - values[0])
        low, high = apart(jnp.arcsinh((jnp.stack(values) - line) / near))
        value = line + near * jnp.sinh(low + noise[3] * (high - low))
        value = apart(jnp.where(upward, value, doomed[self.value]))
        density = (1 / (gaps * width) + 1 / (ends[1] - ends[0])) / 2
        log_density = jnp.log(density / ((high - low) * jnp.hypot(near, value - line)))
        born = position.append(self.plate, {self.time: time, self.value: value})
        moved = born.where(upward, position.remove(self.plate, slot))
        log_ratio = jnp.where(upward, -log_density, log_density)
        # Fixed nodes at one time leave a gap with no room.
        possible = (width > 0) & (~upward | (last > first))
        return Proposal(moved, jnp.where(possible, log_ratio, -jnp.inf))

    def up(self, position: Position, noise: Array) -> Proposal:
        return self.propose(position, noise, jnp.array(True))

    def down(self, position: Position, noise: Array) -> Proposal:
        return self.propose(position, noise, jnp.array(False))
