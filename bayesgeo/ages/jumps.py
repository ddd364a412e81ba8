"""The mixture's jumps: split and merge, and birth and death of a light component.

Both work with the grains' allocations summed out. The slots are exchangeable, so a part may be
appended, which counts as choosing one of k + 1 places. Where samples share the components, a weight
has an entry for each, and each entry is split or born by itself.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import logit
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int, PRNGKeyArray

from bayesgeo.ages.families import component_density
from bayesgeo.ages.model import FORMS, Grains, in_use
from bayesgeo.inference.cache import Values, select
from bayesgeo.inference.moves.choice import normal_quantile, uniform_index, weighted_index
from bayesgeo.inference.moves.move import Jump, Proposal
from bayesgeo.inference.position import Position
from bayesgeo.inference.program import Program

# A split's share of weight and its gap have logistic logits of this scale; 1 would be uniform.
LOGIT_SCALE = 0.7
# The log ratio of the halves' spreads is logistic, with this scale in prior standard deviations.
RATIO_SCALE = 0.8
# A newborn's mean weight in grains, and how often it is placed at a grain.
NEWBORN_GRAINS, AT_A_GRAIN = 3.0, 0.4


def _spread_law(position: Position) -> tuple[Array, Any]:
    """Roughly the prior mean and standard deviation of a log spread."""
    if "precision_rate" in position.values:
        return 0.5 * jnp.log(position["precision_rate"]) - 0.21, 0.43
    return jnp.log(position["typical_spread"]), position["spread_scatter"]


def _uniforms(key: PRNGKeyArray, program: Program, place: int) -> tuple[Array, Array]:
    """Eight numbers, and one for each entry of a weight, beginning with that at ``place``."""
    shape = program.structure.latent["weight"].shape[1:]
    numbers = jax.random.uniform(key, (7 + math.prod(shape),), np.float32)
    return numbers[:8], numbers[np.r_[place, 8 : len(numbers)]].astype(float).reshape(shape)


class _Anywhere(NamedTuple):
    """Where a newborn goes if not at a grain: normal in age, or for counts in its logarithm."""

    middle: Array
    width: Array
    in_logs: bool

    @classmethod
    def of(cls, grains: Grains) -> "_Anywhere":
        if grains.counts is None:
            return cls(grains.middle, grains.span, False)
        low, high = jnp.log(grains.youngest), jnp.log(grains.oldest)
        return cls((low + high) / 2, (high - low) / 3, True)

    def at(self, normal: Array) -> Array:
        value = self.middle + normal * self.width
        return jnp.exp(value) if self.in_logs else value

    def density(self, age: Array) -> Array:
        if self.in_logs:
            return norm.pdf(jnp.log(age), self.middle, self.width) / age
        return norm.pdf(age, self.middle, self.width)


def _logistic_density(value: Array, scale: Any) -> Array:
    decay = jnp.exp(-jnp.abs(value) / scale)
    return decay / (scale * (1 + decay) ** 2)


def _fraction_density(fraction: Array) -> Array:
    return _logistic_density(logit(fraction), LOGIT_SCALE) / (fraction * (1 - fraction))


@dataclass(frozen=True)
class _MixtureJump(Jump):
    """Both directions leave a note of the same form, so their ratio is evaluated only once."""

    parameters: tuple[str, ...]

    def ignores_order(self, program: Program) -> bool:
        return True

    def _fresh_form(self, uniforms: Array) -> Values:
        """A skew and a tail weight, uniform over their ranges, for families that have them."""
        return {
            name: low + (high - low) * uniforms[index]
            for index, (name, (low, high)) in enumerate(FORMS.items())
            if name in self.parameters
        }

    @property
    def _log_form_density(self) -> float:
        widths = (high - low for name, (low, high) in FORMS.items() if name in self.parameters)
        return -math.log(math.prod(widths))

    @abstractmethod
    def log_upward_ratio(self, position: Position, *note: Any) -> Array:
        """The log of q(down) |Jacobian| / q(up)."""

    def propose(self, position: Position, noise: Any, memory: Array) -> Proposal:
        proposal = super().propose(position, noise, memory)
        upward = self.log_upward_ratio(position, *proposal.note)
        return proposal._replace(log_ratio=proposal.log_ratio + jnp.where(memory, upward, -upward))


@dataclass(frozen=True)
class SplitMerge(_MixtureJump):
    """Richardson and Green's (1997) split of one component into two neighbours.

    Weight, mean and variance are conserved. The heavier of the two keeps the skew and tail.
    Zero-width components have no variance to share, and part by about a grain's error.
    """

    name = "split and merge"

    def draw(self, key: PRNGKeyArray, program: Program) -> tuple[Array, Array]:
        numbers, by_sample = _uniforms(key, program, 3)
        return numbers.astype(float), by_sample

    def _reach(self, position: Position, whole: Values) -> Array:
        """The scale of the distance between the two halves."""
        if "spread" in whole:
            return whole["spread"]
        grains: Grains = position.program.args[0]
        return 2 * jnp.asarray(grains.error)[jnp.argmin(jnp.abs(grains.age - whole["position"]))]

    def log_upward_ratio(self, position: Position, *note: Any) -> Array:
        count, whole, low, high = note
        reach, share = self._reach(position, whole), low["weight"].sum() / whole["weight"].sum()
        balance = jnp.sqrt(share * (1 - share))
        gap = (high["position"] - low["position"]) * balance / reach
        by_sample = whole["weight"] / _fraction_density(low["weight"] / whole["weight"])
        jacobian, density = by_sample.prod() * reach / balance, _fraction_density(gap)
        if "spread" in whole:
            jacobian *= low["spread"] * high["spread"] / ((1 - gap**2) * reach)
            scale = RATIO_SCALE * _spread_law(position)[1]
            density *= _logistic_density(jnp.log(high["spread"] / low["spread"]), scale)
        return jnp.log(count * jacobian / density) - self._log_form_density

    def up(self, position: Position, numbers: tuple[Array, Array]) -> Proposal:
        (noise, by_sample), count, positions = numbers, position["k"], position["position"]
        shares, gap = (jax.nn.sigmoid(LOGIT_SCALE * logit(own)) for own in (by_sample, noise[4]))
        slot = uniform_index(count, noise[0])
        whole = position.part("k", slot)
        weight, centre = whole["weight"], whole["position"]
        share = (weight * shares).sum() / weight.sum()
        reach, odds = self._reach(position, whole), jnp.sqrt(share / (1 - share))
        low = {"weight": weight * shares, "position": centre - gap * reach / odds}
        high = {"weight": weight * (1 - shares), "position": centre + gap * reach * odds}
        if "spread" in whole:
            ratio = jnp.exp(RATIO_SCALE * _spread_law(position)[1] * logit(noise[5]))
            low["spread"] = reach * jnp.sqrt((1 - gap**2) / (share + (1 - share) * ratio**2))
            high["spread"] = low["spread"] * ratio
        fresh = self._fresh_form(noise[1:3])
        kept = {name: whole[name] for name in fresh}
        low |= select(share > 0.5, kept, fresh)
        high |= select(share > 0.5, fresh, kept)

        others = position.active("k") & (np.arange(len(positions)) != slot)
        between = others & (low["position"] < positions) & (positions < high["position"])
        split = position.replace("k", slot, low).append("k", high)
        return Proposal(split, jnp.where(between.any(), -jnp.inf, 0.0), (count, whole, low, high))

    def down(self, position: Position, numbers: tuple[Array, Array]) -> Proposal:
        count = position["k"]
        first = uniform_index(count, numbers[0][0])
        low = position.part("k", first)
        older = position.active("k") & (position["position"] > low["position"])
        second = jnp.argmin(jnp.where(older, position["position"], jnp.inf))
        high = position.part("k", second)

        weight = low["weight"] + high["weight"]
        share, distance = low["weight"].sum() / weight.sum(), high["position"] - low["position"]
        whole = select(share > 0.5, low, high)
        whole |= {"weight": weight, "position": high["position"] - share * distance}
        if "spread" in whole:
            within = share * low["spread"] ** 2 + (1 - share) * high["spread"] ** 2
            whole["spread"] = jnp.sqrt(within + share * (1 - share) * distance**2)
        merged = position.replace("k", first, whole).remove("k", second)
        note = count - 1, whole, low, high
        return Proposal(merged, jnp.where(older.any(), 0.0, -jnp.inf), note)


@dataclass(frozen=True)
class LightBirthDeath(_MixtureJump):
    """Birth of a component with the weight of a few grains; death in proportion to 1 / weight."""

    name = "birth and death"

    def draw(self, key: PRNGKeyArray, program: Program) -> tuple[Array, Array, Array]:
        uniform, by_sample = _uniforms(key, program, 0)
        return uniform[:5].astype(float), normal_quantile(uniform[5:7]), by_sample

    def _frailty(self, position: Position) -> Float[Array, " slot"]:
        return in_use(
            active := position.active("k"), 1 / position["weight"].reshape(len(active), -1).sum(1)
        )

    def _total(self, position: Position) -> Float[Array, "*sample"]:
        return in_use(position.active("k"), position["weight"]).sum(0)

    def _mean_weight(self, grains: Grains, count: Int[Array, ""], total: Array) -> Array:
        return NEWBORN_GRAINS * total / (grains.sizes(total.size) + count)

    def log_upward_ratio(self, position: Position, *note: Any) -> Array:
        grains: Grains = position.program.args[0]
        part, count, total, frailty = note
        mean_weight = self._mean_weight(grains, count, total)
        log_birth = (
            self._log_form_density - (part["weight"] / mean_weight + jnp.log(mean_weight)).sum()
        )
        if "spread" in part:
            log_spread = jnp.log(part["spread"])
            log_birth += norm.logpdf(log_spread, *_spread_law(position)) - log_spread
        centre, spread = part["position"], part.get("spread", 0.0)
        near = component_density(grains.age, grains.error, centre, spread).mean()
        wide = _Anywhere.of(grains).density(centre)
        log_birth += jnp.log(AT_A_GRAIN * near + (1 - AT_A_GRAIN) * wide)
        return jnp.log((count + 1) / (part["weight"].sum() * frailty)) - log_birth

    def up(self, position: Position, noise: tuple[Array, ...]) -> Proposal:
        grains: Grains = position.program.args[0]
        uniform, normal, by_sample = noise
        count, total = position["k"], self._total(position)
        part = self._fresh_form(uniform[1:3])
        part["weight"] = -jnp.log1p(-by_sample) * self._mean_weight(grains, count, total)
        if "spread" in self.parameters:
            centre, scatter = _spread_law(position)
            part["spread"] = jnp.exp(centre + scatter * normal[0])
        grain = uniform_index(len(grains.age), uniform[3])
        age, error = (values[grain] for values in jnp.broadcast_arrays(grains.age, grains.error))
        width = jnp.sqrt(error**2 + part.get("spread", 0.0) ** 2)
        part["position"] = jnp.where(
            uniform[4] < AT_A_GRAIN,
            age + normal[1] * width,
            _Anywhere.of(grains).at(normal[1]),
        )
        frailty = self._frailty(position).sum() + 1 / part["weight"].sum()
        return Proposal(position.append("k", part), 0.0, (part, count, total, frailty))

    def down(self, position: Position, noise: tuple[Array, ...]) -> Proposal:
        frailty = self._frailty(position)
        slot = weighted_index(frailty, noise[0][0])
        part = position.part("k", slot)
        note = part, position["k"] - 1, self._total(position) - part["weight"], frailty.sum()
        return Proposal(position.remove("k", slot), 0.0, note)
