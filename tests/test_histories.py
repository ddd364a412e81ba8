"""Histories against NumPy's sorting and interpolation, and a posterior known in closed form."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.test_util import check_grads
from numpyro import handlers
from numpyro.infer import Predictive
from proofs import LIMIT, count_error, law_error
from scipy import stats

import bayesgeo as bg

ENDS = [(10.0, 3.0), (0, -1)]


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


def nodes(histories, slots=6):
    """Counts from 0 to every slot, with NaN in the rest."""
    time, value = np.random.default_rng(0).uniform(0, 10, (2, histories, slots))
    active = np.arange(slots) < np.arange(histories)[:, None] % (slots + 1)
    return np.where(active, time, np.nan), np.where(active, value, np.nan), active


@pytest.mark.parametrize(("fixed", "slots"), [([], 6), (ENDS, 6), (ENDS, 50)])
def test_histories_agree_with_numpy(fixed, slots):
    def evaluate(time, value, active):
        path = bg.history(time, value, active, fixed=fixed)
        at = jnp.concatenate([np.linspace(-1, 11, 49), path.time])
        return path, at, path.linear(at), path.steps(at)

    given = nodes(51, slots)
    paths, at, linear, steps = jax.device_get(jax.jit(jax.vmap(evaluate))(*given))
    for row, (time, value, active) in enumerate(zip(*given, strict=True)):
        used = sorted([*zip(time[active], value[active], strict=True), *fixed]) or [(0, 0)]
        padded = used + used[-1:] * (len(time) + len(fixed) - len(used))
        np.testing.assert_array_equal([paths.time[row], paths.value[row]], np.transpose(padded))
        np.testing.assert_allclose(linear[row], np.interp(at[row], *np.transpose(used)))
        held = [[used[0][1], *(v for t, v in used if t <= when)][-1] for when in at[row]]
        np.testing.assert_array_equal(steps[row], held)


def test_nodes_at_one_time_make_a_jump():
    path = bg.history([4, 2, 2], [9, 5, 7], fixed=[(2, 1), (0, 0)])
    np.testing.assert_array_equal(path.value, [0, 1, 5, 7, 9])
    np.testing.assert_allclose(path.linear(np.array([1, 2, 3, np.inf])), [0.5, 7, 8, 9])
    assert path.passes_through((1.9, 2.1), (3, 4))


def test_gradients_are_right_and_zero_in_unused_slots():
    @jax.jit
    def total(time, value, end, active):
        path = bg.history(time, value, active, fixed=[end])
        # Dense enough that every active node has a say.
        at = np.linspace(-1, 11, 400)
        return (path.linear(at) ** 2 + path.steps(at)).sum()

    for time, value, active in zip(*nodes(7), strict=True):
        for gradient in jax.grad(total, (0, 1))(time, value, (9.5, 2.0), active):
            np.testing.assert_array_equal(gradient != 0, active)
        filled = np.nan_to_num(time), np.nan_to_num(value), (9.5, 2.0)
        check_grads(jax.tree_util.Partial(total, active=active), filled, 1, ["rev"], eps=1e-6)


def test_nan_that_is_in_use_is_not_hidden():
    assert np.isnan(bg.history([1.0, np.nan, 3.0], [1.0, 2.0, 3.0]).linear(2.5))
    path = bg.history([1.0, 2.0, 3.0], [1.0, 2.0, 3.0])
    assert np.isnan([path.linear(np.nan), path.steps(np.nan)]).all()


def test_passing_through_a_box_agrees_with_a_dense_search():
    def passes(time, value, active, box):
        return bg.history(time, value, active, fixed=[(5.0, 5.0)]).passes_through(*box)

    given = *nodes(300), np.random.default_rng(1).uniform(0, 10, (300, 2, 2))
    expected = []
    for time, value, active, box in zip(*given, strict=True):
        times, values = np.transpose(sorted([*np.c_[time, value][active].tolist(), [5, 5]]))
        along = np.linspace(0, len(times) - 1, 20_000)
        points = np.transpose([np.interp(along, range(len(times)), v) for v in (times, values)])
        expected.append(((points >= box.min(1)) & (points <= box.max(1))).all(1).any())
    assert 0.2 < np.mean(expected) < 0.8
    np.testing.assert_array_equal(jax.jit(jax.vmap(passes))(*given), expected)


def test_a_box_takes_ranges_in_either_order_or_one_number():
    def model(ages):
        bg.constraint_box("burial", time=ages, value=(60, 40))
        assert bg.constraint_box("present", time=0.0, value=(5, 15))[0] == 0

    draws = jax.jit(Predictive(model, num_samples=2000))(jax.random.key(0), np.array([90.0, 70]))
    laws = {"burial_time": (70, 20), "burial_value": (40, 20), "present_value": (5, 10)}
    assert draws.keys() == laws.keys()
    for name, law in laws.items():
        assert stats.kstest(draws[name], stats.uniform(*law).cdf).pvalue > 1e-3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bg.history(np.ones((2, 3)), np.ones((2, 3))), "vmap"),
        (lambda: bg.history(np.ones(2), np.ones(3)), "one length"),
        (lambda: bg.history(np.ones(2), np.ones(2), fixed=(0.0, 10.0)), "pairs"),
        (lambda: bg.constraint_box("box", time=(1, 1), value=(0, 1)), "box_time .* width"),
        (lambda: bg.constraint_box("box", time=0, value=(0, np.nan)), "box_value .* finite"),
        (lambda: bg.constraint_box("box", time=(0, 1, 2), value=0), "range"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(bg.ModelError, match=message):
        handlers.seed(call, 0)()


@pytest.mark.long
def test_a_sampled_history_has_the_exact_posterior():
    def model(measured):
        with bg.variable_plate("k", dist.DiscreteUniform(0, 3)) as active:
            time = numpyro.sample("time", dist.Uniform(0, 10))
            value = numpyro.sample("value", dist.Uniform(0, 1))
        start = bg.constraint_box("start", time=(12, 10), value=(-1, 0))
        path = bg.history(time, value, active, fixed=[(0.0, 0.0), start])
        numpyro.sample("measured", dist.Normal(path.linear(start[0]), 0.2), obs=measured)
        numpyro.factor("hot", jnp.where(path.passes_through((0, 10), (0.5, 1)), 0, -jnp.inf))

    result = bg.sample(model, np.array(-0.3), seed=0, cores=1, progress_bar=False)
    # The path reaches the box unless all k free nodes are below it.
    weights = 1 - 0.5 ** np.arange(4)
    assert count_error(result, weights / weights.sum()) < LIMIT
    start = stats.truncnorm(-3.5, 1.5, -0.3, 0.2)
    assert law_error(result.posterior["start_value"], start) < LIMIT
    assert law_error(result.posterior["start_time"], stats.uniform(10, 2)) < LIMIT
