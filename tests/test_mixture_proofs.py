"""The mixture's moves leave the right law unchanged, and each check fails when they are broken."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.primitives import Messenger
from proofs import LIMIT, Broken, count_error, drift, jump_ratio_times, miscalibration
from scipy import stats

import bayesgeo as bg
from bayesgeo.ages import Grains, Mixture, conjugate, fitting, simulate
from bayesgeo.ages.clusters import clustered
from bayesgeo.ages.exchange import Exchange
from bayesgeo.ages.jumps import LightBirthDeath, SplitMerge
from bayesgeo.ages.reallocation import Reallocation
from bayesgeo.inference.moves.excursion import Excursion
from bayesgeo.thermochron.decay import LAMBDA

BOUND = 4
# Family, priors, and whether the values are exact.
MODELS = {
    "skew-t": ("skew-t", "geological", False),
    "skew-normal": ("skew-normal", "geological", False),
    "normal": ("normal", "geological", False),
    "zero-width": ("zero-width", "geological", False),
    "richardson-green": ("normal", "richardson-green", True),
}


class UnevenCount(Messenger):
    """Puts a prior of (0.1, 0.3, 0.4, 0.2) on k."""

    def process_message(self, msg):
        if msg["name"] == "k":
            msg["fn"] = dist.Categorical(jnp.array([0, 0.1, 0.3, 0.4, 0.2]))


def setting(name):
    """The model, grains that fix its priors, and a function that simulates their ages."""
    family, priors, exact = MODELS[name]
    model = Mixture(family, BOUND, priors)
    grains = Grains.of(np.linspace(300, 900, 12), 0 if exact else np.linspace(20, 60, 12))

    error = np.broadcast_to(grains.error, grains.age.shape)

    def observe(key, draw):
        shape = {name: draw[name] for name in ("weight", *model.parameters)}
        return (grains._replace(age=simulate(key, error, **shape)),)

    return model, grains, observe, fitting.moves(model, error_free=exact)


def flat(grains):
    return grains._replace(counted=0 * grains.counted)


@pytest.mark.long
@pytest.mark.parametrize("name", ["skew-t", "zero-width", "richardson-green"])
@pytest.mark.parametrize("index", [0, 1, -1], ids=["split", "birth", "within"])
def test_each_move_returns_the_prior(name, index):
    model, grains, _, moves = setting(name)
    assert drift(UnevenCount(model), [moves[index]], flat(grains)) < LIMIT


@pytest.mark.long(only=["skew-t"])
@pytest.mark.parametrize("name", MODELS)
def test_all_moves_together_return_the_prior(name):
    model, grains, _, moves = setting(name)
    assert drift(UnevenCount(model), moves, flat(grains), sweeps=15) < LIMIT


@pytest.mark.long
@pytest.mark.parametrize("name", ["skew-t", "zero-width", "richardson-green"])
def test_all_moves_together_keep_the_posterior(name):
    model, grains, observe, moves = setting(name)
    assert drift(UnevenCount(model), moves, grains, observe=observe, sweeps=15) < LIMIT


@pytest.mark.long
@pytest.mark.parametrize("index", [0, 1], ids=["split", "birth"])
def test_each_jump_keeps_the_posterior_and_its_cached_densities(index):
    model, grains, observe, moves = setting("normal")
    assert drift(UnevenCount(model), [moves[index]], grains, observe=observe) < LIMIT


@pytest.mark.long
def test_mixture_moves_combine_with_the_general_ones():
    model, grains, observe, moves = setting("normal")
    moves = [*moves, bg.moves.BirthDeath("k"), bg.moves.RandomWalk("position")]
    assert drift(UnevenCount(model), moves, grains, observe=observe, sweeps=15) < LIMIT


def sharing():
    model, grains = Mixture("normal", BOUND, samples=3), setting("normal")[1]
    grains = grains._replace(sample=np.arange(16) % 3)

    def observe(key, draw):
        shape = {name: draw[name] for name in model.parameters}
        each = jnp.stack(
            [simulate(key, grains.error, weight, **shape) for weight in draw["weight"].T]
        )
        return (grains._replace(age=each[grains.sample, np.arange(16)]),)

    return model, grains, observe


def counting():
    """Each grain has 12 tracks in all."""
    model, scale = Mixture("zero-width", BOUND), np.geomspace(0.003, 0.03, 12)
    grains = Grains.of(np.geomspace(50, 200, 12), 40, np.c_[np.full((12, 2), 6), scale])

    def observe(key, draw):
        first, second = jax.random.split(key)
        scale = grains.counts[:, 2]
        odds = (
            scale
            * jnp.expm1(
                LAMBDA * simulate(first, 0 * scale, draw["weight"], position=draw["position"])
            )
            / LAMBDA
        )
        tracks = (jax.random.uniform(second, (12, 16)) < odds / (1 + odds)).sum(0)
        return (grains._replace(counts=jnp.c_[tracks, 12 - tracks, scale]),)

    return model, grains, observe


@pytest.mark.long
@pytest.mark.parametrize("kind", [sharing, counting])
def test_shared_components_and_counts_keep_the_posterior(kind):
    model, grains, observe = kind()
    moves = fitting.moves(model)
    assert drift(UnevenCount(model), moves, grains, observe=observe, sweeps=15) < LIMIT


@pytest.mark.slow
@pytest.mark.parametrize("kind", [sharing, counting])
def test_shared_components_and_counts_are_calibrated(kind):
    model, grains, observe = kind()

    def summaries(draw):
        weight = draw["weight"].reshape(BOUND, -1)
        return [draw["k"], *jnp.nansum(weight.T * draw["position"], 1) / jnp.nansum(weight, 0)]

    kernel = bg.ReversibleJump(model, moves=fitting.moves(model), default_moves=False)
    assert miscalibration(kernel, (grains,), observe, summaries) < LIMIT
    split, birth, *rest = fitting.moves(model)
    moves = [Broken(jump, jump_ratio_times(2.0), repeats=4) for jump in (split, birth)] + rest
    broken = bg.ReversibleJump(model, moves=moves, default_moves=False)
    assert miscalibration(broken, (grains,), observe, summaries) > LIMIT


def test_an_exchange_returns_the_prior_unless_it_is_broken():
    model, grains, _, _ = setting("skew-normal")
    move = Exchange(model.parameters, repeats=4)
    assert drift(UnevenCount(model), [move], flat(grains)) < LIMIT

    def without_jacobian(before, after):
        return jnp.log(before["spread"] / after["spread"]).sum()

    assert (
        drift(UnevenCount(model), [Broken(move, without_jacobian, repeats=4)], flat(grains)) > LIMIT
    )


@pytest.mark.long
def test_an_excursion_keeps_the_posterior_however_rough_its_data():
    model, grains, observe, (split, birth, *_) = setting("normal")

    def rough(grains):
        return (grains._replace(error=2 * grains.error, counted=grains.counted / 2),)

    move = Excursion((birth, Exchange(model.parameters, repeats=2), split), rough, rounds=1)
    assert drift(UnevenCount(model), [move], grains, observe=observe, sweeps=10) < LIMIT
    always = Broken(move, lambda before, after: 1000.0)
    assert drift(UnevenCount(model), [always], grains, observe=observe, sweeps=10) > LIMIT


def test_clusters_keep_the_grains_and_leave_outliers_alone():
    rng = np.random.default_rng(0)
    age, error = (
        np.append(rng.normal(1000, 200, 2000).round(), 50),
        np.append(rng.uniform(10, 40, 2000), 1),
    )
    centre, _, size = clustered(age, error, 2016)
    assert (size.sum(), size[centre == 50]) == (2001, 1)
    assert centre @ size == pytest.approx(age.sum())
    assert sorted(clustered(np.repeat([1.0, 9], 600), np.ones(1200), 1200)[2])[-3:] == [0, 600, 600]


class SplitWithoutWeightInJacobian(SplitMerge):
    def log_upward_ratio(self, position, *note):
        return super().log_upward_ratio(position, *note) - jnp.log(note[1]["weight"])


class BirthWithoutChoiceOfPlace(LightBirthDeath):
    def log_upward_ratio(self, position, *note):
        return super().log_upward_ratio(position, *note) - jnp.log(note[1] + 1)


class ReallocationWithoutJacobian(Reallocation):
    def _perturb(self, *args):
        return super()._perturb(*args)[0], 0.0


@pytest.mark.long
@pytest.mark.parametrize(
    "move",
    [
        SplitWithoutWeightInJacobian(("position", "spread"), repeats=4),
        BirthWithoutChoiceOfPlace(("position", "spread")),
        ReallocationWithoutJacobian(("position", "spread"), rounds=2),
    ],
    ids=lambda move: move.name,
)
def test_a_broken_move_does_not_return_the_prior(move):
    model, grains, _, _ = setting("normal")
    assert drift(UnevenCount(model), [move], flat(grains)) > LIMIT


def test_a_broken_conjugate_update_does_not_keep_the_posterior(monkeypatch):
    model, grains, observe, moves = setting("richardson-green")
    monkeypatch.setattr(conjugate, "PRECISION_SHAPE", 2.5)
    assert drift(UnevenCount(model), moves, grains, observe=observe, sweeps=15) > LIMIT


def statistics(draw):
    """Quantities that need no labels: k, and the weighted mean of each parameter."""
    weight = draw["weight"] / jnp.nansum(draw["weight"])
    return [jnp.nansum(weight * value) if value.ndim else value for value in draw.values()]


@pytest.mark.long(only=["skew-t", "zero", "richardson"])
@pytest.mark.parametrize("name", MODELS)
def test_simulation_based_calibration(name):
    model, grains, observe, moves = setting(name)
    kernel = bg.ReversibleJump(model, moves=moves, default_moves=False)
    assert miscalibration(kernel, (grains,), observe, statistics) < LIMIT


def broken_kernel(model, fault):
    split, *rest = fitting.moves(model)
    moves = [Broken(split, fault, repeats=split.repeats), *rest]
    return bg.ReversibleJump(model, moves=moves, default_moves=False)


@pytest.mark.long
def test_calibration_fails_with_a_broken_jump():
    model, grains, observe, _ = setting("normal")
    kernel = broken_kernel(model, jump_ratio_times(3.0))
    assert miscalibration(kernel, (grains,), observe, statistics) > LIMIT


AGE = np.array([96.0, 100, 103, 108, 121, 125, 131])
ERROR = np.array([3.0, 2, 4, 3, 5, 2, 3])


@pytest.mark.long(only=["zero", "richardson"])
@pytest.mark.parametrize("name", MODELS)
def test_a_change_of_units_changes_nothing(name):
    family, priors, exact = MODELS[name]
    options = {"family": family, "priors": priors, "max_components": 6, "ess": 2000}
    first, second = (
        bg.ages.fit(AGE * unit, ERROR * unit * (not exact), seed=seed, **options)
        for seed, unit in enumerate([1e-3, 1e6])
    )
    assert count_error(first, second) < LIMIT
    np.testing.assert_allclose(
        first.posterior["density"].mean(["chain", "draw"]) * 1e-3,
        second.posterior["density"].mean(["chain", "draw"]) * 1e6,
        rtol=0.15,
    )


def test_a_change_of_units_exposes_a_jacobian_with_the_wrong_dimension():
    def fault(before, after):
        return jump_ratio_times(before.program.args[0].span / 40)(before, after)

    kernel = broken_kernel(Mixture("zero-width", 6), fault)
    first, second = (bg.sample(kernel, Grains.of(AGE * u, ERROR * u), ess=2000) for u in (1, 3))
    assert count_error(first, second) > LIMIT


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [[items[0]], *rest]
        for index, block in enumerate(rest):
            yield [*rest[:index], [items[0], *block], *rest[index + 1 :]]


def exact_peaks(bound):
    """p(k) for zero-width components, summed over all 877 ways of grouping the grains."""
    youngest, oldest = (AGE - ERROR).min(), (AGE + ERROR).max()
    positions = np.linspace(2 * youngest - oldest, 2 * oldest - youngest, 4001)
    likelihoods = stats.norm.pdf(AGE[:, None], positions, ERROR[:, None])
    evidence = np.zeros(bound + 1)
    for blocks in partitions(list(range(len(AGE)))):
        term = math.prod(likelihoods[b].prod(0).mean() * math.factorial(len(b)) for b in blocks)
        for k in range(len(blocks), bound + 1):
            evidence[k] += (
                term * math.perm(k, len(blocks)) * math.gamma(k) / math.gamma(k + len(AGE))
            )
    return evidence / evidence.sum()


def test_zero_width_matches_the_exact_answer():
    result = bg.ages.fit(AGE, ERROR, family="zero-width", max_components=6, ess=20_000)
    assert count_error(result, exact_peaks(6)) < LIMIT


def test_zero_width_does_not_with_a_broken_jump():
    kernel = broken_kernel(Mixture("zero-width", 6), jump_ratio_times(1.5))
    result = bg.sample(kernel, Grains.of(AGE, ERROR), ess=20_000)
    assert count_error(result, exact_peaks(6)) > LIMIT
