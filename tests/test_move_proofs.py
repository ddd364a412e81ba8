"""The informed moves keep the prior, and each chain's own posterior, and fail when broken."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from proofs import LIMIT, Broken, drift, jump_ratio_times, miscalibration

import bayesgeo as bg
from bayesgeo.inference.moves.voronoi_line import VoronoiLine
from bayesgeo.inference.program import bind

X = np.array([0.9, 0.1, 0.25, 0.4, 0.45, 0.7])
PLANE = np.stack([X, X[::-1] ** 2], 1)


class Rising(dist.Distribution):
    """p(k) in proportion to k + 2, on 1..5."""

    support = dist.constraints.integer_interval(1, 5)

    def sample(self, key, sample_shape=()):
        return 1 + jax.random.categorical(key, jnp.log(np.arange(3.0, 8)), shape=sample_shape)

    def log_prob(self, value):
        return jnp.log((value + 2) / 25)


COUNT = Rising()


def line(x, y=None):
    """Slots are not exchangeable, the values' prior depends on the site, and tails are heavy."""
    with bg.variable_plate("k", COUNT) as active:
        site = numpyro.sample("site", dist.Uniform(0.0, 1.0))
        value = numpyro.sample("value", dist.Normal(site + 0.2 * np.arange(5), 1.0))
    sigma = numpyro.sample("sigma", dist.Uniform(0.3, 1.0))
    numpyro.sample("y", dist.StudentT(5, bg.voronoi(x, site, value, active), sigma), obs=y)


def plane(x, y=None):
    with bg.variable_plate("k", COUNT) as active:
        site = numpyro.sample("site", dist.Uniform(0.0, 1.0).expand([2]).to_event(1))
        value = numpyro.sample("value", dist.Gamma(3.0, 1 + site[:, 0]))
    numpyro.sample("y", dist.Normal(bg.voronoi(x, site, value, active), 0.5), obs=y)


def peaks(x, y=None):
    """One site's bounds depend on another, and a discrete site's prior on a fitted one."""
    top = numpyro.sample("top", dist.Uniform(1.0, 2.0))
    with bg.variable_plate("k", dist.Poisson(2.0), max_size=3) as active:
        centre = numpyro.sample("centre", dist.Normal(0.5, 0.3))
        height = numpyro.sample("height", dist.Uniform(0.0, top))
        sign = numpyro.sample("sign", dist.Bernoulli(0.1 + 0.8 * jax.nn.sigmoid(6 * centre - 3)))

    def term(centre, height, sign):
        return (2 * sign - 1) * height * jnp.exp(-8 * (x - centre) ** 2)

    curve = bg.slot_sum("curve", term, active, centre, height, sign)
    numpyro.sample("y", dist.Normal(curve, 0.5), obs=y)


def masses(x, y=None):
    with bg.variable_plate("k", dist.Poisson(2.0), max_size=4) as active:
        mass = numpyro.sample("mass", dist.Gamma(2.0 + 0.3 * np.arange(4), 1.0))
        place = numpyro.sample("place", dist.Normal())
    pull = jnp.where(active, mass / (1 + (x[:, None] - place) ** 2), 0).sum(1)
    numpyro.sample("y", dist.Normal(pull, 1.0), obs=y)


def fixed(x, y=None):
    top = numpyro.sample("top", dist.LogNormal(0.0, 0.5))
    height = numpyro.sample("height", dist.Uniform(0.0, top))
    shares = numpyro.sample("shares", dist.Dirichlet(jnp.array([1.0, 2.0, 3.0])))
    numpyro.sample("y", dist.Normal(height * x + shares[0], 0.5), obs=y)


def simulated(model, x):
    def observe(key, draw):
        drawing = handlers.seed(handlers.substitute(model, draw), key)
        return x, handlers.trace(drawing).get_trace(x)["y"]["value"]

    return observe


def approximate_conditional(position):
    return dist.Normal(position["site"] + 0.5 * position["value"], 0.8)


def kept(model, move, **options):
    x = PLANE if model is plane else X
    return drift(model, [move], x, X, **options)


def with_data(model, move):
    return kept(model, move, observe=simulated(model, PLANE if model is plane else X))


@dataclass(frozen=True)
class WideBlockWalk(bg.moves.BlockWalk):
    """These chains are not tuned, and short steps would hide a fault."""

    def start(self, position):
        shape = super().start(position)
        return shape._replace(root=0.5 * jnp.tri(len(shape.mean)))


VORONOI_LINE = VoronoiLine("k", "site", True, 16, 2, field="voronoi_cells 1", value="value")
JUMPS = [
    (line, VORONOI_LINE),
    (line, bg.moves.FittedBirthDeath("k")),
    (plane, bg.moves.FittedBirthDeath("k")),
    (peaks, bg.moves.FittedBirthDeath("k")),
    (plane, bg.moves.SplitMerge("k")),
    (masses, bg.moves.SplitMerge("k", additive=["mass"])),
]
STEPS = [
    (peaks, bg.moves.Hamiltonian(["top", "centre", "height"], steps=3)),
    (fixed, bg.moves.Hamiltonian(["top", "height", "shares"], steps=3)),
    (fixed, WideBlockWalk(["top", "height", "shares"], repeats=4)),
    (peaks, WideBlockWalk(["top", "height"], delayed_rejection=True, repeats=4)),
    (peaks, bg.moves.Slice("height")),
    (fixed, bg.moves.Slice("shares")),
    (line, bg.moves.Gibbs("value", approximate_conditional)),
]


def label(value):
    return getattr(value, "name", getattr(value, "__name__", None))


@pytest.mark.long(only=["fixed", "line"])
@pytest.mark.parametrize(("model", "move"), JUMPS + STEPS, ids=label)
def test_each_move_returns_the_prior(model, move):
    assert kept(model, move, power=np.zeros(())) < LIMIT


@pytest.mark.long(
    only=[
        "line-repartition",
        "line-Gibbs",
        "plane-fitted",
        "masses",
        "fixed",
        "peaks-block",
        "peaks-Ham",
    ]
)
@pytest.mark.parametrize(("model", "move"), JUMPS + STEPS, ids=label)
def test_each_move_keeps_the_posterior(model, move):
    assert with_data(model, move) < LIMIT


@pytest.mark.long(only=["line", "plane-fitted", "masses"])
@pytest.mark.parametrize(("model", "move"), JUMPS[:1] + JUMPS[2:], ids=label)
def test_a_broken_jump_does_not(model, move):
    assert with_data(model, Broken(move, jump_ratio_times(1.25))) > LIMIT


def no_jacobian(before, after):
    return jnp.log(before["top"] / after["top"])


@dataclass(frozen=True)
class SliceWithNoJacobian(bg.moves.Slice):
    def line(self, position, noise, memory):
        along, *rest = super().line(position, noise, memory)
        return lambda step: (along(step)[0], 0.0), *rest


@dataclass(frozen=True)
class GibbsWithNoTest(bg.moves.Gibbs):
    def propose(self, position, noise, memory):
        return super().propose(position, noise, memory)._replace(log_ratio=None)


@pytest.mark.long
@pytest.mark.parametrize(
    ("model", "move"),
    [
        (fixed, Broken(bg.moves.Hamiltonian(["top", "height"], steps=3), no_jacobian)),
        (fixed, Broken(WideBlockWalk(["top", "height"]), no_jacobian, repeats=4)),
        (fixed, SliceWithNoJacobian("top")),
        (line, GibbsWithNoTest("value", approximate_conditional)),
    ],
    ids=["Hamiltonian", "block walk", "slice", "Gibbs"],
)
def test_a_broken_step_does_not(model, move):
    assert with_data(model, move) > LIMIT


def narrow():
    numpyro.sample("x", dist.Normal(0.0, 0.25).expand([2]))


@dataclass(frozen=True)
class SecondTryAsIfFirst(WideBlockWalk):
    def propose(self, position, noise, memory):
        proposal = super().propose(position, noise, memory)
        return proposal._replace(log_ratio=jnp.where(proposal.log_ratio == jnp.inf, jnp.inf, 0))


@pytest.mark.parametrize(("walk", "right"), [(WideBlockWalk, True), (SecondTryAsIfFirst, False)])
def test_delayed_rejection_needs_the_ratio_of_its_second_try(walk, right):
    moves = [walk("x", delayed_rejection=True)]
    assert (drift(narrow, moves, chains=200_000, sweeps=15) < LIMIT) == right


@pytest.mark.long(only=["line"])
@pytest.mark.parametrize("model", [line, plane, peaks], ids=label)
def test_the_default_sweep_is_calibrated(model):
    """From cold starts, so the tuning and the mix of jumps are tested too."""
    x, kernel = PLANE if model is plane else X, bg.ReversibleJump(model)
    error = miscalibration(kernel, (x, X), simulated(model, x), lambda d: [d["k"]], thinning=8)
    assert error < LIMIT


def test_the_defaults_suit_the_model():
    def names(model, x):
        with jax.enable_x64():
            return {move.name for move in bg.ReversibleJump(model).moves(bind(model, (x, X), {}))}

    assert names(line, X) >= {"repartition k", "split and merge k", "Hamiltonian value, sigma"}
    assert names(plane, PLANE) >= {"fitted birth and death k", "Hamiltonian value"}
