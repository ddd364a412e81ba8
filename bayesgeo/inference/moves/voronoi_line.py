"""Repartitions a line of Voronoi cells with their values integrated out, by autodiff."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int, PRNGKeyArray
from numpyro.primitives import Messenger

from bayesgeo.inference.cache import Values, select
from bayesgeo.inference.moves.boundaries import Segments, running_sums
from bayesgeo.inference.moves.move import Outcome, Proposal
from bayesgeo.inference.moves.repartition import Repartition
from bayesgeo.inference.moves.table import prior_spread
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program
from bayesgeo.inference.smoothness import smooth_sites
from bayesgeo.inference.structure import log_likelihood
from bayesgeo.parts.voronoi import CELLS


class Memory(NamedTuple):
    """``reference`` holds the parts as they were when warm-up ended."""

    turn: Int[Array, ""]
    reference: Values
    spread: Float[Array, ""]


class _Substitute(Messenger):
    def __init__(self, name: str, field: Array) -> None:
        self.name, self.field = name, field
        super().__init__()

    def process_message(self, msg: dict[str, Any]) -> None:
        if msg["type"] == CELLS and msg.get("name") == self.name:
            msg["value"] = self.field


def _conditional(sums: Array, spread: Array) -> tuple[Array, Array]:
    """The mean and precision of a cell's value, measured from the centre of its prior."""
    precision = jnp.maximum(sums[..., 1], 0) + spread**-2
    return sums[..., 0] / precision, precision


@dataclass(frozen=True, kw_only=True)
class VoronoiLine(Repartition):
    """Expands the log likelihood to second order in the ``field``, and walks under that.

    The expansion is exact where the field is observed with independent normal errors. It is taken
    about a fixed reference, so that the walk is the same in both directions.
    """

    field: str
    value: str

    @classmethod
    def suited_to(cls, program: Program, plate: str, **options: Any) -> list["VoronoiLine"]:
        """The move, if the plate holds only the sites and values of one field on a bounded line."""
        structure = program.structure
        latent, sites = structure.latent, set(structure.plates[plate].sites)
        return [
            cls(plate, cells.site, True, lengths=3, field=name, value=cells.value, **options)
            for name, cells in structure.cells.items()
            if cells.site and cells.value and sites == {cells.site, cells.value} and cells.fixed
            if latent[cells.site].bounded and cells.value in smooth_sites(program, order=2)
            if len(latent[cells.site].shape) == len(latent[cells.value].shape) == 1
            if structure.plates[plate].low > 0 and structure.plates[plate].size > 1
        ][:1]

    def _parts(self, position: Position) -> Values:
        return {name: position[name] for name in (self.plate, self.site, self.value)}

    def start(self, position: Position) -> Memory:
        spread = prior_spread(position, [self.value])[0]
        return Memory(super().start(position), self._parts(position), spread)

    def _expansion(self, position: Position, memory: Memory) -> tuple[Segments, Array]:
        program, reference = position.program, position.set(memory.reference)
        message = program.trace(reference.values)[self.field]
        x, field = jnp.ravel(message["args"][0]), message["value"]

        def likelihood(field: Array) -> Array:
            given = _Substitute(self.field, field)
            return log_likelihood(program.run(lambda s: reference[s["name"]], given))

        slope, curvature = jax.jvp(jax.grad(likelihood), (field,), (-jnp.ones_like(field),))
        centre, curvature = field.mean(), jnp.maximum(curvature, 0)
        terms = jnp.stack([slope + curvature * (field - centre), curvature], -1).reshape(-1, 2)
        order = jnp.argsort(x)
        terms = program.power * jnp.where(jnp.isfinite(terms), terms, 0)[order]
        table = jnp.pad(jax.lax.associative_scan(jnp.add, terms), [(1, 0), (0, 0)])

        def score(sums: Array, left: Array, right: Array) -> Array:
            mean, precision = _conditional(sums, memory.spread)
            return (mean**2 * precision - jnp.log(precision * memory.spread**2)) / 2

        support: Any = reference.prior(self.site).support
        low, high = jnp.min(support.lower_bound) * 1.0, jnp.max(support.upper_bound) * 1.0
        prior, finest = self.log_count_prior(reference), (high - low) / len(x)
        return Segments(running_sums(x[order], table), score, prior, low, high, finest), centre

    def segments(self, position: Position, memory: Memory) -> Segments:
        return self._expansion(position, memory)[0]

    def propose(self, position: Position, noise: PRNGKeyArray, memory: Memory) -> Proposal:
        (segments, centre), keys = self._expansion(position, memory), jax.random.split(noise)
        moved, log_ratio, (old, new, ranks), *_ = self.repartition(
            position, keys[0], memory.turn, segments
        )

        def law(edges: Array) -> tuple[Array, Array]:
            mean, precision = _conditional(jnp.diff(segments.running(edges), axis=0), memory.spread)
            return centre + mean, 1 / jnp.sqrt(precision)

        slots = np.arange(len(ranks))
        was, now = slots < position[self.plate], slots < moved[self.plate]
        values = position[self.value][jnp.argsort(jnp.where(was, position[self.site], jnp.inf))]
        (old_mean, old_width), (mean, width) = law(old), law(new)
        # A cell whose left edge stays keeps its place in its law, as a rough expansion needs.
        same, white = (new[:-1, None] == old[:-1]) & was, (values - old_mean) / old_width
        fresh = jax.random.normal(keys[1], slots.shape)
        drawn = mean + width * jnp.where(same.any(1), jnp.where(same, white, 0).sum(1), fresh)
        log_ratio += jnp.where(was, norm.logpdf(values, old_mean, old_width), 0).sum()
        log_ratio -= jnp.where(now, norm.logpdf(drawn, mean, width), 0).sum()
        moved = moved.set({self.value: drawn[ranks]})
        return Proposal(moved, log_ratio, self._parts(position), evaluations=4)

    def update(self, memory: Memory, proposal: Proposal, outcome: Outcome) -> Memory:
        reference = select(outcome.rate > 0, proposal.note, memory.reference)
        return Memory(super().update(memory.turn, proposal, outcome), reference, memory.spread)
