"""Voronoi fields and sparse products, and the models that the default moves must not spoil."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.experimental.ode import odeint
from proofs import LIMIT, drift
from scipy import sparse
from scipy.spatial import KDTree

import bayesgeo as bg
from bayesgeo.inference.program import bind


@pytest.fixture(autouse=True)
def double_precision():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_each_point_takes_the_value_of_its_nearest_active_site(axes):
    random = np.random.default_rng(axes)
    site, value = 5e6 + random.uniform(size=(3, 21, axes)), random.normal(size=(3, 21))
    x = np.vstack([5e6 + random.uniform(size=(200, axes)), site[0]])
    active = random.uniform(size=(3, 21)) < [[0.9], [0.5], [0.2]]
    exact = [v[a][KDTree(s[a]).query(x)[1]] for s, v, a in zip(site, value, active, strict=True)]
    site[~active], value[~active] = np.nan, np.nan
    x, site = (x[:, 0], site[..., 0]) if axes == 1 else (x, site)
    np.testing.assert_array_equal(
        jax.vmap(bg.voronoi, (None, 0, 0, 0))(x, site, value, active), exact
    )


SITE, VALUE, ACTIVE = np.array([6.0, 1, 3, 4]), np.array([30.0, 10, 20, 99]), np.arange(4) < 3


def test_a_last_layer_and_an_empty_plate():
    x = np.array([0, 2.1, 5, 8, 9])
    assert list(bg.voronoi(x, SITE, VALUE, ACTIVE, last_layer=(8, -1))) == [10, 20, 30, -1, -1]
    assert not bg.voronoi(x, SITE, VALUE, np.zeros(4, bool)).any()


def test_layers_come_in_order():
    thickness, value = bg.voronoi_layers(SITE, VALUE, ACTIVE, 0, 10)
    assert (list(thickness), list(value)) == ([2, 2.5, 5.5, 0], [10, 20, 30, 30])


def test_the_sphere_has_no_seam():
    site, x = (
        np.array([[170.0, 0], [-150, 0], [0, 80]]),
        np.array([[-175.0, 0], [180, 70], [-160, 5]]),
    )
    vectors = np.array([[-5, 0.88, 0], [-0.87, -0.5, 0], [0.017, 0, 0.098]])
    for sites in (site, vectors):
        assert list(bg.voronoi_on_sphere(x, sites, np.arange(3), np.ones(3, bool))) == [0, 2, 1]


def test_mismatched_coordinates_are_refused():
    with pytest.raises(bg.ModelError, match="as many coordinates"):
        bg.voronoi(np.zeros((2, 5)), np.zeros((4, 2)), VALUE, ACTIVE)


def test_a_sparse_product_and_its_derivatives_match_the_dense_ones():
    random = np.random.default_rng(0)
    dense = random.normal(size=(150, 70)) * (
        random.uniform(size=(150, 70)) < random.uniform(size=(150, 1)) ** 3
    )
    matrix, vectors = bg.sparse_matrix(sparse.coo_array(dense)), random.normal(size=(2, 3, 70))
    for transform in (lambda f: f, jax.grad, jax.jacfwd, jax.hessian):

        def misfits(matrix, transform=transform):
            return jax.vmap(jax.vmap(transform(lambda v: jnp.sin(matrix @ v).sum())))(vectors)

        np.testing.assert_allclose(jax.jit(misfits)(matrix), misfits(jnp.array(dense)), atol=1e-10)
    np.testing.assert_allclose(matrix @ vectors[0].T, dense @ vectors[0].T, atol=1e-12)


def default_drift(model, *args, **options):
    return drift(model, bg.ReversibleJump(model).moves(bind(model, args, {})), *args, **options)


@pytest.mark.long
def test_sites_whose_bounds_depend_on_the_count_keep_their_prior():
    def model(x):
        with bg.variable_plate("k", dist.DiscreteUniform(1, 6)) as active:
            site = numpyro.sample("site", dist.Uniform(0, 1.0 * active.sum()))
            value = numpyro.sample("value", dist.Normal())
        numpyro.sample("y", dist.Normal(bg.voronoi(x, site, value, active), 1e4), obs=x)

    assert default_drift(model, np.linspace(0, 6, 8), sweeps=5) < LIMIT


@pytest.mark.long
def test_fields_within_the_models_own_vmap_and_two_on_one_plate_stay_up_to_date():
    def model(x):
        shift = numpyro.sample("shift", dist.Normal())
        with bg.variable_plate("k", dist.DiscreteUniform(1, 4)) as active:
            site = numpyro.sample("site", dist.Normal())
            value = numpyro.sample("value", dist.Normal())
        inner = jax.vmap(lambda x: bg.voronoi(x, site, value, active))(x)
        fields = bg.voronoi(x + shift, site, value, active) - bg.voronoi(x, 2 * site, value, active)
        numpyro.sample("y", dist.Normal(inner + fields, 1.0), obs=x)

    moves = [bg.moves.BirthDeath("k"), *map(bg.moves.RandomWalk, ["shift", "site", "value"])]
    assert drift(model, moves, np.linspace(-1, 1, 5), power=np.zeros(())) < LIMIT


def rates(solve, centre=lambda c: c):
    def model():
        middle = centre(numpyro.sample("middle", dist.Normal(0.0, 0.1)))
        with bg.variable_plate("k", dist.DiscreteUniform(1, 3)) as active:
            rate = numpyro.sample("rate", dist.LogNormal(middle, 1.0))
        numpyro.sample("y", dist.Normal(solve(rate, active), 0.1), obs=0.5)

    return model


def decay(rate, active):
    return odeint(lambda y, t, r: -r * y, 1.0, jnp.array([0.0, 1.0]), (rate * active).sum())[1]


def looped(value):
    return jax.lax.while_loop(lambda v: v > 1, lambda v: v / 2, value)


@pytest.mark.parametrize(
    ("model", "has_gradient"),
    [(rates(decay), True), (rates(lambda rate, active: rate[0], looped), False)],
)
def test_moves_are_left_out_where_jax_lacks_their_derivatives(model, has_gradient):
    kernel, program = bg.ReversibleJump(model), bind(model, (), {})
    chain, _ = jax.eval_shape(lambda: kernel.start(program, jax.random.key(0), jnp.array(0.5)))
    jax.eval_shape(lambda chain: kernel.advance(program, chain, True), chain)
    kinds = {type(move) for move in kernel.moves(program)}
    assert (bg.moves.Hamiltonian in kinds, bg.moves.FittedBirthDeath in kinds) == (
        has_gradient,
        False,
    )


def test_a_solver_never_sees_a_model_outside_the_prior():
    seen = []

    def solver(rate, active):
        seen.append((rate.min(), active.sum()))
        return rate[active].sum()

    with pytest.warns(bg.ConvergenceWarning, match="Not converged"):
        bg.sample(rates(lambda *a: bg.external(solver, (), *a)), max_sweeps=25, num_chains=2)
    least, counts = np.transpose(seen)
    assert least.min() > 0
    assert set(counts) == {1, 2, 3}
