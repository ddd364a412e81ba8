"""A move on several piecewise-linear histories that the data tie closely together.

Warm-up learns how the misfit responds to each history at each time. A node is then born, deleted
or shifted while all other values make up for it, as nearly as that response allows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import optimization_barrier as apart
from jax.scipy.linalg import block_diag, solve_triangular
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from bayesgeo.inference.curves import Curves, Nodes
from bayesgeo.inference.moves.choice import uniform_index
from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.among_chains import agreed_among_chains

BIRTH, DEATH, SHIFT, WALK_ONE, WALK_ALL = range(5)
SHARES = np.array([0.2, 0.2, 0.3, 0.15, 0.15])
# Shifts are log-uniform between these shares of the span, and walks between these many errors.
SHIFTS, WALKS = (0.002, 0.2), (0.5, 3.0)
NEWBORN = 1.5  # The scale, in errors, of the Cauchy law of its height above the curve.
PRIOR_PRECISION = 12.0  # That of a uniform from 0 to 1.
KNOTS_A_SLOT, FEWEST_KNOTS = 2, 32
PROPOSALS_A_RUN = 3  # Of the forward model, for learning its response.
# The information is that of the mean response, and this share of the response's scatter.
SCATTER = 0.2
# No slope may have this many times its usual square. One across a threshold is never forgotten.
SURPRISE = 4.0


class Learned(NamedTuple):
    """The mean response to the knots and the other unknowns, and their Fisher information."""

    response: Float[Array, "input datum"]
    information: Float[Array, "input input"]
    log_step: Float[Array, ""]
    tries: Int[Array, ""]


def _log_uniform(ends: tuple[float, float], uniform: Array) -> Array:
    return ends[0] * (ends[1] / ends[0]) ** uniform


@dataclass(frozen=True)
class LinearisedNodes(Move):
    """Births, deaths, shifts and walks of the nodes of ``curves``, and walks of its others."""

    curves: Curves

    @property
    def name(self) -> str:
        return f"linearised nodes {', '.join(curve.plate for curve in self.curves.curves)}"

    def ignores_order(self, program: Program) -> bool:
        return True

    def _knots(self, position: Position) -> Float[np.ndarray, "knot time"]:
        shares, wanted = self.curves.shares, KNOTS_A_SLOT * self.curves.slots(position)
        count = min(max(wanted, FEWEST_KNOTS), len(shares) // 2 + 1)
        return np.maximum(1 - np.abs(shares * (count - 1) - np.arange(count)[:, None]), 0)

    def _response(self, position: Position, sign: Any) -> Float[Array, "input datum"]:
        nodes, others = self.curves.read(position)
        curves = (nodes.basis(self.curves.shares) * nodes.value[..., None]).sum(1)
        found = self.curves.response(position, curves, others, self._knots(position), sign)
        return self.curves.whiten(*found, *position.program.args)

    def start(self, position: Position) -> Learned:
        self.curves.slots(position)
        response = jnp.zeros_like(jax.eval_shape(lambda: self._response(position, 1)))
        return Learned(response, response @ response.T, jnp.zeros(()), jnp.zeros((), int))

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        curves, keys = self.curves, jax.random.split(key)
        nodes = program.structure.plates[curves.curves[0].plate].size + 2
        size = len(curves.curves) * nodes + len(curves.others)
        return jax.random.uniform(keys[0], (6,)), jax.random.normal(keys[1], (size,), "float32")

    def _geometry(
        self,
        position: Position,
        nodes: Nodes,
        chosen: Bool[Array, " curve"],
        peaks: Array,
        information: Array,
    ) -> tuple[Float[Array, "value value"], Float[Array, "value 2"], Float[Array, " 2"]]:
        """The root of the values' precision, their products with two tents, and the tents' own."""
        shares, to_knots = self.curves.shares, np.linalg.pinv(self._knots(position))
        rows = apart(nodes.basis(shares)) @ to_knots
        tents = nodes.tents(jnp.tile(peaks, (len(rows), 1)), shares) * chosen[:, None, None]
        others = len(self.curves.others)
        tents = jnp.hstack([*(apart(tents) @ to_knots), jnp.zeros((2, others))])
        design = apart(jnp.vstack([block_diag(*rows, *[jnp.ones((1, 1))] * others), tents]))
        gram = position.program.power * (design @ information @ design.T)
        gram += PRIOR_PRECISION * np.eye(len(gram))
        root = jnp.linalg.cholesky(gram[:-2, :-2], symmetrize_input=False)
        return root, gram[:-2, -2:], jnp.diag(gram)[-2:]

    def propose(self, position: Position, noise: Any, memory: Learned) -> Proposal:
        (kind, which, place, anywhere, size, side), normals = noise
        kind, side = (kind > np.cumsum(SHARES)[:-1]).sum(), jnp.where(side < 0.5, -1, 1)
        leaves, arrives = (kind == DEATH) | (kind == SHIFT), (kind == BIRTH) | (kind == SHIFT)
        nodes, others = self.curves.read(position)
        count, width = nodes.time.shape
        chosen = np.arange(count) == uniform_index(count, which)
        k = (chosen * (nodes.used.sum(1) - 2)).sum()
        slot = uniform_index(k, place)
        old = chosen[:, None] & (np.arange(-2, width - 2) == slot) & leaves & nodes.used
        was = jnp.where(old.any(), (old * nodes.time).sum(), 0.5)
        now = jnp.where(kind == SHIFT, was + side * _log_uniform(SHIFTS, size), anywhere)
        inside = (now > 0) & (now < 1)
        possible = (~leaves | (k > 0)) & (~arrives | inside) & ((kind != BIRTH) | (k < width - 2))
        peaks = apart(jnp.stack([was, jnp.where(inside, now, 0.5)]))

        # All is worked among the nodes that stay, which are the same on the way back. A node is
        # a tent of some height on their curve. Its norm is what they cannot make up for.
        rest = nodes._replace(used=apart(nodes.used & ~old))
        active = jnp.append(rest.used, np.ones(len(others), bool))
        single = active & (jnp.cumsum(active) == 1 + uniform_index(active.sum(), place))
        root, products, squares = self._geometry(position, rest, chosen, peaks, memory.information)
        before, after, alone = solve_triangular(
            root, jnp.column_stack([products, single]), lower=True
        ).T
        norms = jnp.sqrt(squares - jnp.stack([before @ before, after @ after]))
        lines = apart(rest.basis(peaks) * chosen[:, None, None])
        height = old.any() * ((old - lines[..., 0]) * nodes.value).sum()
        errors = jnp.where(leaves, height * norms[0], NEWBORN * jnp.tan(np.pi * (size - 0.5)))
        new_height = arrives * errors / norms[1]

        walk = (kind == WALK_ONE) * side * alone / jnp.linalg.norm(alone)
        walk += (
            (kind == WALK_ALL) * jnp.exp(memory.log_step) * active * normals / active.sum() ** 0.5
        )
        white = height * before - new_height * after + _log_uniform(WALKS, size) * walk
        change = solve_triangular(root, white, lower=True, trans=1)
        value = nodes.value + change[: nodes.value.size].reshape(count, width)
        born = apart((lines[..., 1] * value).sum() + new_height)

        scale, _ = self.curves.scales(position)
        area = np.ptp(self.curves.times) * (chosen * scale.width).sum()
        density = (
            jnp.where(leaves, norms[0], norms[1])
            * NEWBORN
            / (np.pi * (NEWBORN**2 + errors**2) * area)
        )
        ratios = jnp.stack([1 / density, density, norms[0] / norms[1], 1, 1])

        moved = position.set(self.curves.sites(position, value, others + change[value.size :]))
        here = chosen & possible
        moved = self.curves.exchanged(
            moved, scale, here & leaves, slot, here & arrives, peaks[1], born
        )
        return Proposal(moved, jnp.log(jnp.where(possible, ratios[kind], 0)), (position, kind))

    def update(self, memory: Learned, proposal: Proposal, outcome: Outcome) -> Learned:
        (position, kind), rate = proposal.note, outcome.rate
        turn, phase = jnp.divmod(memory.tries, PROPOSALS_A_RUN * len(memory.information))
        weight = (phase == 0) * rate

        def learn(mean: Array, information: Array) -> tuple[Array, Array]:
            new, scatter = self._response(position, 1 - 2 * (turn % 2)), information - mean @ mean.T
            usual = (mean**2).sum(1) + jnp.diag(scatter) / SCATTER
            limit = SURPRISE * (usual + usual.mean() / 10 + PRIOR_PRECISION)
            new *= jnp.where(turn > 0, jnp.minimum(limit / (new**2).sum(1), 1), 1)[:, None] ** 0.5
            scatter = (1 - weight) * (scatter + SCATTER * weight * (new - mean) @ (new - mean).T)
            mean += weight * (new - mean)
            return mean, mean @ mean.T + scatter

        due = agreed_among_chains((weight > 0).astype(int)) > 0
        mean, information = jax.lax.cond(due, learn, lambda *same: same, *memory[:2])
        log_step = memory.log_step + (kind == WALK_ALL) * rate * (outcome.probability - 0.25) / 4
        return Learned(mean, information, log_step, memory.tries + 1)
