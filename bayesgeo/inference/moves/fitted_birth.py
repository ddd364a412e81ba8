"""Births that fit the newborn part, and the parts that it disturbs, to the data."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float, Int

from bayesgeo.inference.moves.coordinates import Vector
from bayesgeo.inference.moves.move import Proposal
from bayesgeo.inference.moves.table import TableJump, numbers_in_part, read_table, write_table
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.inference.smoothness import smooth_sites

# By default, as many neighbours are fitted as keep the Hessian within this size.
MOST_FITTED, MOST_NEIGHBOURS_IN_SPACE = 6, 2


def fitted_sites(program: Program, plate: str) -> list[str]:
    """The plate's sites in which the likelihood has two derivatives."""
    structure, smooth = program.structure, smooth_sites(program, order=2)
    sites = (site for site in structure.plates[plate].sites if site in smooth)
    return [s for s in sites if structure.latent[s].elementwise and s in structure.likelihood_sites]


class Laplace(NamedTuple):
    """A normal law on the ``used`` numbers. ``root`` is its precision's Cholesky factor."""

    mean: Vector
    root: Float[Array, "number number"]
    used: Bool[Array, " number"]

    @classmethod
    def fit(cls, density: Any, start: Vector, used: Array, spread: Vector) -> "Laplace":
        """Take one Newton step, with no direction wider than ``spread``."""
        gradient, curvature = jax.linearize(jax.grad(density), start)
        precision = -jax.vmap(curvature)(jnp.eye(len(start)))
        precision = jnp.where(used & used[:, None] & jnp.isfinite(precision), precision, 0)
        floor = jnp.diag(spread**-2)
        root = jnp.linalg.cholesky(precision + floor)
        apart = jnp.sqrt(jnp.abs(jnp.diag(jnp.diag(precision))) + floor)
        root = jnp.where(jnp.isfinite(root).all(), root, apart)
        gradient = jnp.where(used & jnp.isfinite(gradient), gradient, 0)
        return cls(start + cho_solve((root, True), gradient), root, used)

    def sample(self, normal: Vector) -> Vector:
        step = solve_triangular(self.root, self.used * normal, trans="T", lower=True)
        return self.mean + step

    def log_prob(self, value: Vector) -> Float[Array, ""]:
        white = jnp.where(self.used, value - self.mean, 0) @ self.root
        return jnp.where(self.used, norm.logpdf(white) + jnp.log(jnp.diag(self.root)), 0).sum()


@dataclass(frozen=True)
class FittedBirthDeath(TableJump):
    """Births and deaths that draw from Laplace's approximation to the posterior, by autodiff.

    Sites with no gradient, such as a Voronoi site, come from the prior. The others are fitted,
    with those of the nearest ``neighbours``: nearest in the sites with no gradient if there are
    any, and else in order. A death fits the neighbours again.
    """

    neighbours: int | None = None

    @property
    def name(self) -> str:
        return f"fitted birth and death {self.plate}"

    def columns(self, position: Position) -> Sequence[str]:
        return fitted_sites(position.program, self.plate)

    def _group(
        self, large: Position, slot: Array, place: list[str]
    ) -> tuple[Int[Array, " n"], Any]:
        """The newborn's slot and then its neighbours', and which of them exist."""
        structure = large.program.structure
        slots = np.arange(structure.plates[self.plate].size)
        most = MOST_FITTED // numbers_in_part(structure, self.columns(large)) - 1
        most = min(most, MOST_NEIGHBOURS_IN_SPACE) if place else max(most, 0)
        table = read_table(large, place) if place else jnp.asarray(slots[:, None], float)
        distance = ((table - table[slot]) ** 2).sum(1)
        distance = jnp.where((slots < large[self.plate]) & (slots != slot), distance, jnp.inf)
        group, exists = [slot], [jnp.array(True)]
        for _ in range(most if self.neighbours is None else self.neighbours):
            group.append(distance.argmin())
            exists.append(distance.min() < jnp.inf)
            distance = jnp.where(slots == group[-1], jnp.inf, distance)
        return jnp.where(jnp.stack(exists), jnp.stack(group), len(slots)), jnp.stack(exists)

    def propose(self, position: Position, noise: Any, memory: Any) -> Proposal:
        (uniforms, key), (upward, spread), fitted = noise, memory, self.columns(position)
        birth_key, normal_key = jax.random.split(key)
        structure = position.program.structure
        others = [site for site in structure.plates[self.plate].sites if site not in fitted]
        rough = [site for site in others if site not in smooth_sites(position.program)]
        place = [site for site in rough if not structure.latent[site].discrete]

        # Both directions are worked in the slots of the larger model.
        opened, gap = self.shift(position, uniforms, 1)
        large = self.born(opened, gap, birth_key, [*fitted, *others]).where(upward, position)
        gap = jnp.where(upward, gap, self.shift(position, uniforms, -1)[1])
        group, exists = self._group(large, gap.argmax(), place)
        table = read_table(large, fitted)
        old = table.at[group].get(mode="fill", fill_value=0)

        def at(rows: Array, with_newborn: Array) -> Position:
            written = table.at[group].set(rows.reshape(old.shape), mode="drop")
            whole = write_table(large, fitted, written)
            return whole.where(with_newborn, self.shift(whole, uniforms, -1)[0])

        def fit(rows: Array, with_newborn: Array, seeded: Position) -> Laplace:
            def density(vector: Vector) -> Array:
                moved = at(vector, with_newborn)
                prior, likelihood = moved.differentiable()
                return prior + moved.program.power * likelihood

            # A new cell that copies its neighbour changes little. Elsewhere the prior is the guess.
            guess = read_table(seeded, fitted)[group[0]]
            guess = jnp.where(exists[1], rows[1], guess) if place and len(group) > 1 else guess
            used = jnp.repeat(exists.at[0].set(with_newborn), old.shape[1])
            widths = jnp.tile(spread, len(group))
            return Laplace.fit(density, rows.at[0].set(guess).ravel(), used, widths)

        forth = fit(old, upward, large)
        new = forth.sample(jax.random.normal(normal_key, (old.size,))).reshape(old.shape)
        # A death draws the guess that the birth back would have begun from.
        redrawn = self.born(at(new, jnp.array(True)), gap, birth_key, fitted)
        seeded = large.where(upward, redrawn)
        back = fit(new, ~upward, seeded)
        unfitted = self.log_prior(seeded, gap, others)
        log_ratio = back.log_prob(old.ravel()) - forth.log_prob(new.ravel())
        log_ratio += jnp.where(upward, -unfitted, unfitted)
        log_ratio = jnp.where(gap.any(), log_ratio, -jnp.inf)
        return Proposal(at(new, upward), log_ratio, evaluations=4 * (old.size + 1))
