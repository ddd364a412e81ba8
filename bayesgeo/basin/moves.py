"""A deeper burial and a higher heat flow look alike, so a change in one is offset by the other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from bayesgeo.basin import burial, heat
from bayesgeo.basin.well import Well
from bayesgeo.inference.moves.move import Move, Outcome, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.parts.histories import History

STEEPNESS = 10  # Reactions go about as this power of the rise in temperature.
AGES, SHARES, OFFSET_SHARE = 16, np.linspace(0, 1, 9), 0.65


class Peaks(NamedTuple):
    """For each uncertain erosion, the time in which the data beneath it lay deepest.

    Attributes:
        weights: What each of the ``ages`` adds to their heating, for a given heat flow.
        rises: The logarithm of their greatest rise in temperature, at ``SHARES`` of its range.
    """

    ages: Float[np.ndarray, "erosion age"]
    weights: Float[np.ndarray, "erosion age"]
    rises: Float[np.ndarray, "erosion share"]

    @classmethod
    def of(cls, well: Well) -> Self:
        layers, rows = {layer.erosion: layer for layer in well.layers()}, []
        for erosion in well.uncertain:
            layer, depths = layers[erosion], np.append(well.depths, well.base)
            depths = np.median(depths[depths > layer.top], keepdims=True)
            ages = np.linspace(erosion.ages[0], layer.bottom_age, AGES)
            ages[np.abs(ages - erosion.ages[1]).argmin()] = erosion.ages[1]
            every = np.unique([0, *ages, *(own.ages[1] for own in well.erosion)])
            eroded = np.tile([np.mean(own.thickness) for own in well.erosion], (len(SHARES), 1))
            eroded[:, well.erosion.index(erosion)] = np.interp(SHARES, (0, 1), erosion.thickness)
            rises = heat.steady(burial.bury(well, eroded, every, depths))[0]
            rises = rises[:, np.searchsorted(every, ages), burial.places(well, depths)[0]]
            middle = rises[len(SHARES) // 2]
            rows.append((ages, (middle / middle.max()) ** STEEPNESS, np.log(rises.max(1))))
        return cls(*(np.array([row[n] for row in rows]) for n in range(3)))


def _through(x: Array, knots: Any, values: Any) -> tuple[Array, Array]:
    """A broken line's value and slope. It runs straight on beyond its ends."""
    piece = np.arange(len(knots) - 1) == (x >= knots[1:-1]).sum()
    slopes = jnp.diff(values) / jnp.diff(knots)
    return (piece * (values[:-1] + slopes * (x - knots[:-1]))).sum(), (piece * slopes).sum()


@dataclass(frozen=True)
class Offset(Move):
    """Make ``move``, and then scale some erosions so that the peak temperatures stay.

    The scale is a ratio of one function of the heat flow before and after, so it is reversible.
    """

    move: Move
    nodes: Callable[[Any], History]

    @property
    def name(self) -> str:
        return self.move.name

    def ignores_order(self, program: Program) -> bool:
        return self.move.ignores_order(program)

    def start(self, position: Position) -> Any:
        return self.move.start(position)

    def draw(self, key: PRNGKeyArray, program: Program) -> Any:
        keys, shape = jax.random.split(key), program.structure.latent["eroded_share"].shape
        return self.move.draw(keys[0], program), jax.random.bernoulli(keys[1], OFFSET_SHARE, shape)

    def propose(self, position: Position, noise: Any, memory: Any) -> Proposal:
        proposal = self.move.propose(position, noise[0], memory)
        peaks: Peaks = position.program.args[0].peaks

        def heating(position: Position) -> Float[Array, " erosion"]:
            flux = self.nodes(position.values).linear(peaks.ages.ravel()).reshape(peaks.ages.shape)
            return jnp.log((peaks.weights * flux**STEEPNESS).sum(1)) / STEEPNESS

        change = noise[1] * (heating(position) - heating(proposal.position))
        before = proposal.position["eroded_share"]
        rise, out = jax.vmap(_through, (0, None, 0))(before, SHARES, peaks.rises)
        share, back = jax.vmap(_through, (0, 0, None))(rise + change, peaks.rises, SHARES)
        log_ratio = proposal.log_ratio + jnp.log(out * back).sum()
        moved = proposal.position.set({"eroded_share": share})
        return proposal._replace(position=moved, log_ratio=log_ratio)

    def update(self, memory: Any, proposal: Proposal, outcome: Outcome) -> Any:
        return self.move.update(memory, proposal, outcome)
