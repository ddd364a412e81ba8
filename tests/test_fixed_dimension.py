"""Every sampler of a fixed dimension matches exact posteriors."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from proofs import LIMIT, law_error
from scipy import stats

import bayesgeo as bg

# Synthetic, as in figure 3 of Gallagher et al. (2009).
NOISE, PRIOR = 1.0, 10.0
X = np.linspace(1, 10, 20)
Y = 2 * X + 1 + np.random.default_rng(0).normal(0, NOISE, X.size)
DESIGN = np.stack([X, np.ones_like(X)], 1)
PRECISION = DESIGN.T @ DESIGN / NOISE**2 + np.eye(2) / PRIOR**2
MEAN = np.linalg.solve(PRECISION, DESIGN.T @ Y / NOISE**2)


def line_through(forward):
    def line(x, y=None):
        a, b = (numpyro.sample(name, dist.Normal(0.0, PRIOR)) for name in "ab")
        numpyro.sample("y", dist.Normal(forward(a, b, x), NOISE), obs=y)

    return line


def numpy_solver(a, b, x):
    assert type(x) is np.ndarray
    assert a.dtype == np.float64
    return np.polyval([a, b], x)


line = line_through(lambda a, b, x: a * x + b)
external_line = line_through(lambda a, b, x: bg.external(numpy_solver, len(x), a, b, x))


def slope_given_intercept(position):
    shift = PRECISION[0, 1] / PRECISION[0, 0] * (position["b"] - MEAN[1])
    return dist.Normal(MEAN[0] - shift, PRECISION[0, 0] ** -0.5)


def only(*moves):
    return bg.Metropolis(line, moves=moves, default_moves=False)


SAMPLERS = {
    "NUTS": (line, {}),
    "default Metropolis": (bg.Metropolis(line), {}),
    "one at a time": (only(bg.moves.RandomWalk("a"), bg.moves.RandomWalk("b")), {}),
    "block": (only(bg.moves.BlockWalk(["a", "b"])), {}),
    "delayed rejection": (only(bg.moves.BlockWalk(["a", "b"], delayed_rejection=True)), {}),
    "slice": (only(bg.moves.Slice("a"), bg.moves.Slice("b")), {}),
    "Gibbs with a walk": (
        only(bg.moves.Gibbs("a", slope_given_intercept), bg.moves.RandomWalk("b")),
        {},
    ),
    "Hamiltonian": (only(bg.moves.Hamiltonian(["a", "b"])), {}),
    "annealing": (line, {"simulated_annealing": True}),
    "tempering": (line, {"parallel_tempering": True}),
    "NumPy solver": (external_line, {"ess": 500, "num_warmup": 200, "num_chains": 4}),
}


@pytest.mark.long
@pytest.mark.parametrize("name", SAMPLERS)
def test_a_straight_line_matches_its_joint_and_marginal_posteriors(name):
    sampler, options = SAMPLERS[name]
    posterior = bg.sample(sampler, X, Y, **{"ess": 4000} | options).posterior
    away = np.stack([posterior["a"], posterior["b"]], -1) - MEAN
    covariance = np.linalg.inv(PRECISION)
    for direction in ([1, 0], [0, 1], [5.5, 1]):
        law = stats.norm(0, np.sqrt(direction @ covariance @ direction))
        assert law_error(away @ direction, law) < LIMIT
    assert law_error(((away @ PRECISION) * away).sum(-1), stats.chi2(2)) < LIMIT


def test_a_block_learns_a_narrow_ridge_at_any_scale():
    root = np.array([[1e3, 0, 0], [0.999e-3, 0.045e-3, 0], [-0.5, 0.8, 0.1]])

    def ridge():
        numpyro.sample("m", dist.MultivariateNormal(jnp.zeros(3), scale_tril=root))

    result = bg.sample(bg.Metropolis(ridge), max_sweeps=3000)
    white = result.posterior["m"].values @ np.linalg.inv(root).T
    assert law_error((white**2).sum(-1), stats.chi2(3)) < LIMIT
    assert 0.2 < result["moves"]["acceptance"].sel(move="block walk m") < 0.4


@pytest.mark.parametrize(("assumed", "exact"), [(0.8, True), (0.5, False)])
def test_gibbs_samples_a_bivariate_normal_even_from_wrong_conditionals(assumed, exact):
    """Lyster's equation 4."""

    def pair():
        x = numpyro.sample("x", dist.Normal())
        numpyro.sample("y", dist.Normal(0.8 * x, 0.6))

    def given(other):
        return lambda position: dist.Normal(assumed * position[other], (1 - assumed**2) ** 0.5)

    moves = [bg.moves.Gibbs("x", given("y")), bg.moves.Gibbs("y", given("x"))]
    result = bg.sample(bg.Metropolis(pair, moves=moves, default_moves=False), ess=4000)
    x, y = result.posterior["x"].values, result.posterior["y"].values
    assert max(law_error(v, stats.norm()) for v in (x, y, (y - 0.8 * x) / 0.6)) < LIMIT
    assert bool((result["moves"]["acceptance"] == 1).all()) == exact


def test_annealing_finds_the_best_of_many_optima():
    def wave(x, y):
        frequency = numpyro.sample("frequency", dist.Uniform(0.1, 5))
        numpyro.sample("y", dist.Normal(jnp.sin(frequency * x), 0.1), obs=y)

    best = bg.anneal(wave, X, np.sin(3.7 * X))
    assert best["frequency"][0] == pytest.approx(3.7, abs=2e-4)
    assert np.all(np.diff(best["log_likelihood"]) <= 0)


def bounded_solver(rate):
    if rate > 2:
        raise OverflowError
    return rate


def test_a_solver_that_fails_is_counted_and_reported():
    def model():
        rate = numpyro.sample("rate", dist.Uniform(0, 4))
        solved = bg.external(bounded_solver, (), rate, failures=OverflowError)
        numpyro.sample("y", dist.Normal(solved, 1.0), obs=2.0)

    with pytest.warns(bg.ConvergenceWarning, match=r"likelihood was NaN [\d,]+ times"):
        result = bg.sample(model, num_warmup=100)
    assert result["moves"]["nan"].sum() > 0
    assert law_error(result.posterior["rate"], stats.truncnorm(-2, 0, loc=2)) < LIMIT


def test_a_solver_of_the_wrong_shape_is_named():
    model = line_through(lambda a, b, x: bg.external(np.atleast_1d, len(x), a))
    with pytest.raises(Exception, match=r"returned shape \(1,\), and not \(20,\)"):
        bg.sample(model, X, Y)


def test_a_move_on_a_site_that_does_not_suit_it_is_refused():
    for move in (
        bg.moves.RandomWalk("c"),
        bg.moves.Slice("y"),
        bg.moves.BlockWalk(["a", "c"]),
        bg.moves.Hamiltonian("c"),
    ):
        with pytest.raises(bg.ModelError, match=r"\['a', 'b'\]"):
            bg.sample(only(move), X, Y)


@pytest.mark.parametrize("walk", [bg.moves.BlockWalk, bg.moves.RandomWalk])
def test_no_chain_sticks_where_a_value_rounds_to_its_bound(walk):
    def steep():
        numpyro.factor("slope", -1e4 * numpyro.sample("x", dist.Uniform(30, 31)))

    class Leaping(walk):
        def propose(self, position, noise, memory):
            far = memory._replace(log_step=9.0) if walk is bg.moves.BlockWalk else (4.0, memory[1])
            return super().propose(position, noise, far)

    kernel = bg.Metropolis(steep, moves=[Leaping("x")], default_moves=False)
    with pytest.warns(bg.ConvergenceWarning):
        result = bg.sample(kernel, num_warmup=0, max_sweeps=50, progress_bar=False)
    assert result["posterior"]["x"].min() > 30
