"""The Gibbs sampler on a Markov random field, from the coarsest grid to the finest."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from bayesgeo.facies.conditions import UNKNOWN, Conditions
from bayesgeo.facies.lattice import Lattice
from bayesgeo.facies.method import Batch, Method
from bayesgeo.facies.pull import Pull, Stencil
from bayesgeo.facies.servo import Bias, Servo, zones_of
from bayesgeo.tables.table import InputError

CHUNK = 1024  # Cells of all realizations that are redrawn together, within a processor's cache.
IMPOSSIBLE = -1e4
FACES = np.vstack([np.eye(3), -np.eye(3)])


class Conditionals(Method):
    """The law of one cell given its neighbours. Subclass it to give your own.

    Attributes:
        codes: The facies. Neighbours are given as places in this list, and -1 off the grid.
        offsets: The (x, y, z) of each neighbour, in cells of the grid that is being swept.
        sweeps: How many to make on each of the multiple grids, coarsest first.
        scan: Whether a sweep takes the colours ``"shuffled"``, ``"fixed"``, or ``"random"``,
            which is with replacement.
    """

    offsets: Sequence[Sequence[int]] | np.ndarray
    sweeps: Sequence[int] = (200,)
    scan: Literal["shuffled", "fixed", "random"] = "shuffled"
    # Whether it takes -1 for cells not yet drawn too, and whether it needs the servo and the pull.
    fills, steered = False, False
    rim = 0  # Nodes beyond the edges that each grid draws too, so that its edges show nothing.

    @property
    def array_offsets(self) -> Int[np.ndarray, "neighbour 3"]:
        return np.array([[*offset, 0][2::-1] for offset in np.asarray(self.offsets, int)])

    @staticmethod
    @abstractmethod
    def log_weights(
        parameters: Any, neighbours: Int[Array, "neighbour cell"]
    ) -> Float[Array, "facies cell"]:
        """Log probabilities, up to a constant in each cell. It must be written in JAX."""

    def parameters(self, level: int, given: Conditions) -> Any:
        """Arrays for ``log_weights``, of the same shapes at every level. 0 is the finest."""
        return None

    def spacing(self, level: int) -> Int[np.ndarray, " 3"]:
        """That of a level's nodes, in cells along (z, y, x)."""
        return np.full(3, 2**level)

    def roughness(self, level: int) -> Float[np.ndarray, " 3"] | None:
        """The variogram over its sill at one node along each axis, to steer a level toward."""
        return None

    def support(self, lags: Int[np.ndarray, "lag 3"]) -> Float[np.ndarray, "lag facies facies"]:
        """For a steered model: log P(a here, b at a lag of (z, y, x)) / P(a) P(b)."""
        raise NotImplementedError

    def prepare(self, given: Conditions, width: int) -> Callable[[np.random.Generator], Batch]:
        return _Run(self, given, width)


class Level(NamedTuple):
    """What all realizations share on one grid, laid out flat."""

    parameters: Any
    starts: Int[Array, "colour neighbour+1"]
    chunks: Int[Array, ""]
    adjacent: Int[Array, " 6"]
    free: Bool[Array, " place"]
    zone: Int[Array, " place"]
    log_likelihood: Float[Array, "place #realization #facies"]


@partial(jax.jit, static_argnums=0, donate_argnums=1)
def _sweep(
    log_weights: Callable[..., Array],
    state: Int[Array, "place realization"],
    level: Level,
    order: Int[Array, " colour"],
    bias: Bias,
    seed: Array,
) -> Array:
    """A negative colour in ``order`` ends the sweep."""
    width, key = state.shape[1], jax.random.key(seed, impl="philox4x32")
    length = CHUNK // width

    def cut(array: Array, start: Array) -> Array:
        return jax.lax.dynamic_slice_in_dim(array, start, length, allow_negative_indices=False)

    def redraw(turn: Array, state: Array) -> Array:
        starts = level.starts[order[turn // level.chunks]] + turn % level.chunks * length
        neighbours = jax.vmap(partial(cut, state))(starts[1:]).reshape(len(starts) - 1, -1)
        free, zone, likelihood = (cut(array, starts[0]) for array in level[-3:])
        scores = log_weights(level.parameters, jax.lax.optimization_barrier(neighbours))
        scores = jnp.maximum(scores, IMPOSSIBLE).reshape(-1, length, width).astype("float32")
        scores += jnp.moveaxis(jnp.asarray(bias.facies)[zone][:, None] + likelihood, -1, 0)
        alike = neighbours[level.adjacent] == jnp.arange(len(scores), dtype="int8")[:, None, None]
        scores += (jnp.tile(bias.alike, 2)[:, None] * alike).sum(1).reshape(scores.shape)
        weights = jnp.exp(scores - scores.max(0))
        adding = jnp.tril(jnp.ones((len(weights),) * 2, "float32"))
        below = jnp.matmul(adding, weights.reshape(len(weights), -1), precision="highest")
        uniform = jax.random.uniform(jax.random.fold_in(key, turn), below.shape[1:], "float32")
        drawn = (below[:-1] <= uniform * below[-1]).sum(0, dtype="int8").reshape(length, width)
        new = jnp.where(free[:, None], drawn, cut(state, starts[0]))
        return jax.lax.dynamic_update_slice_in_dim(state, new, starts[0], 0)

    return jax.lax.fori_loop(0, (order >= 0).sum() * level.chunks, redraw, state)


def _felt(given: Conditions) -> Float[np.ndarray, "z y x facies"]:
    """The log likelihood of the soft data, and the log odds of any trend."""
    felt = np.zeros((*given.grid.sides, len(given.codes)), "float32")
    odds = np.log(given.soft, where=given.soft > 0, out=np.full_like(given.soft, 10 * IMPOSSIBLE))
    felt.reshape(given.grid.size, -1)[given.soft_cells] = odds
    if given.trend is not None:
        usual = 1 if given.proportions is None else given.proportions
        felt += np.log(np.moveaxis(given.trend, 0, -1) / usual)
    return felt


class _Run:
    """The levels of one simulation, coarsest first. They share one size, and so their code."""

    def __init__(self, model: Conditionals, given: Conditions, width: int) -> None:
        offsets, self.numbers = model.array_offsets, range(len(model.sweeps))[::-1]
        if not offsets.any(1).all() or min(model.sweeps) < 1:
            raise InputError("A cell cannot be its own neighbour, and each grid needs a sweep.")
        self.model, self.given, self.width = model, given, width
        self.lattices = [
            Lattice(given.grid.sides, model.spacing(number), offsets, model.rim, CHUNK // width)
            for number in self.numbers
        ]
        self.size, self.colours = self.lattices[-1].size, len(self.lattices[-1].starts)
        self.zones, self.targets = zones_of(given)
        felt = None if model.steered else _felt(given)
        self.levels = [
            self._level(*own, felt) for own in zip(self.numbers, self.lattices, strict=True)
        ]
        self.rough = [model.roughness(number) for number in self.numbers]
        cells, pulled = given.cells.T, model.steered and given.size
        if pulled:  # The share of each facies's neighbours that are of another.
            ratios = np.exp(model.support(np.eye(3, dtype=int)[np.greater(given.grid.sides, 1)]))
            self.edge = (1 - np.diagonal(ratios.mean(0)) * np.asarray(model.proportions)).clip(0)
        self.stencils = [
            Stencil.of(cells, own, model.support) if pulled else None for own in self.lattices
        ]

    def _level(self, number: int, lattice: Lattice, felt: np.ndarray | None) -> Level:
        def flat(values: np.ndarray, rim: float | None) -> np.ndarray:
            return lattice.flat(lattice.rimmed(values[lattice.nodes], rim), 0, self.size)

        arrays = (
            self.model.parameters(number, self.given),
            np.resize(lattice.starts, (self.colours, lattice.starts.shape[1])).astype("int32"),
            np.int32(lattice.chunks),
            (self.model.array_offsets == FACES[:, None]).all(-1).argmax(1),
            flat(self.given.hard == UNKNOWN, True),
            flat(self.zones, None),
            np.zeros((self.size, 1, 1), "float32") if felt is None else flat(felt, 0)[:, None],
        )
        return Level(*jax.device_put(arrays))

    def _refined(self, index: int, coarse: np.ndarray | None, random: np.random.Generator) -> Any:
        """A level's first state, by node and realization."""
        lattice, given = self.lattices[index], self.given
        nodes = np.full((*lattice.shape, self.width), UNKNOWN, "int8")
        if coarse is not None:
            steps = self.lattices[index - 1].spacing // lattice.spacing
            axes = zip(lattice.shape, lattice.rim, steps, strict=True)
            parents, between = zip(
                *(divmod(np.arange(n) - rim, s) for n, rim, s in axes), strict=True
            )
            nodes = coarse[
                np.ix_(*(own + rim for own, rim in zip(parents, lattice.rim, strict=True)))
            ]
            if self.model.fills:
                nodes[sum(np.ix_(*between)) > 0] = UNKNOWN
        elif not self.model.fills:
            nodes[:] = random.choice(len(given.codes), nodes.shape, p=given.proportions)
        hard = lattice.rimmed(given.hard[lattice.nodes], UNKNOWN)[..., None]
        return np.where(hard == UNKNOWN, nodes, hard)

    def _order(self, count: int, random: np.random.Generator) -> Int[np.ndarray, " colour"]:
        order = random.integers(count, size=count)
        if self.model.scan != "random":
            order = np.arange(count) if self.model.scan == "fixed" else random.permutation(count)
        return np.append(order, [-1] * (self.colours - count)).astype("int32")

    def _pulled(self, index: int, pull: Pull) -> Level:
        level, stencil = self.levels[index], self.stencils[index]
        if stencil is None:
            return level
        forces = np.zeros((self.size, self.width, len(self.given.codes)), "float32")
        np.add.at(forces, self.lattices[index].places[*stencil.nodes], pull.forces(stencil))
        return level._replace(log_likelihood=jax.device_put(forces))

    def __call__(self, random: np.random.Generator) -> Batch:
        model, nodes, rows = self.model, None, []
        servo = Servo(self.targets, model.proportions if model.steered else None)
        pull = Pull(self.given, self.width, random)
        for index, (lattice, stencil) in enumerate(zip(self.lattices, self.stencils, strict=True)):
            state = jnp.asarray(
                lattice.flat(self._refined(index, nodes, random), UNKNOWN, self.size)
            )
            servo.aim(self.rough[index])
            sweeps = model.sweeps[index]
            if stencil is not None and self.rough[index] is None:
                pull.relax(self.edge)
                sweeps *= 2  # The pull needs time to grow again.
            for _ in range(sweeps):
                order, seed = self._order(len(lattice.starts), random), random.integers(2**31)
                state = _sweep(
                    model.log_weights, state, self._pulled(index, pull), order, servo.bias, seed
                )
                nodes = np.asarray(state).take(lattice.places, 0)
                found = servo.observe(nodes[lattice.inner], self.zones[lattice.nodes])
                rows.append([self.numbers[index], *found])
                if stencil is not None:
                    pull.observe(stencil, nodes)
        names = "level", *(f"proportion {code}" for code in self.given.codes), "contacts"
        history = dict(zip(names, np.transpose(rows), strict=True))
        return Batch(np.moveaxis(np.asarray(nodes)[lattice.inner], -1, 0), history)
