"""The forward solvers agree with other programs, with closed forms, and with themselves."""

import json
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import bayesgeo as bg

fission_tracks, helium_age = bg.thermochron.fission_tracks, bg.thermochron.helium_age
TIME, TEMPERATURE = np.array([0.0, 12, 35, 61, 100]), np.array([12.0, 47, 78, 33, 135])


@pytest.fixture(scope="module")
def answers(shared):
    return json.loads((shared / "answers/thermochron.json").read_text())


@pytest.fixture(params=[False, True], ids=["single", "double"])
def histories(request, answers):
    """Both precisions share one process, as they do when a user predicts and then fits."""
    with jax.enable_x64(request.param):
        yield [((p["time_Ma"], p["temperature_C"]), p["results"]) for p in answers["paths"]]


@pytest.mark.long
@pytest.mark.parametrize(
    ("reference", "options", "tolerance"),
    [
        ("ketch_k99_projected_fine", {"model": "ketcham1999", "projected": True}, 0.05),
        ("ketch_k99_unprojected_fine", {"model": "ketcham1999"}, 0.1),
        ("ketch_laslett87_fine", {"model": "laslett1987"}, 0.1),
        ("pyftracks_k07_fine", {}, None),
    ],
)
def test_fission_tracks_match_the_primary_references(histories, reference, options, tolerance):
    for path, results in histories:
        found, expected = fission_tracks(*path, **options), results[reference]
        assert found.age == pytest.approx(expected["age_Ma"], rel=0.005)
        if tolerance:
            assert found.mean_length == pytest.approx(expected["mtl_um"], abs=tolerance)
            assert found.length_sd == pytest.approx(expected["sd_um"], abs=tolerance)


@pytest.mark.long
def test_helium_ages_match_the_primary_references(histories, answers):
    for path, results in histories:
        damaged = results["tcages_rdaam_default"] | {"zircon": results["tcages_zrdaam_default"]}
        for name, grain in answers["grains"].items():
            sizes = grain["radius_um"], grain["U_ppm"], grain["Th_ppm"]
            model = "zrdaam" if name == "zircon" else "rdaam"
            found = helium_age(*path, model, *sizes, corrected=True)
            assert found == pytest.approx(damaged[name]["corrected_Ma"], rel=0.015, abs=0.02)
            if name != "zircon":
                expected = results["gdtchron_farley"][name]["raw_Ma"]
                assert helium_age(*path, "farley2000", *sizes) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    ("model", "d0", "energy", "celsius"),
    [("farley2000", 50, 138e3, 85.0), ("reiners2004", 0.46, 169e3, 200.0)],
)
def test_a_large_grain_reaches_the_steady_age_of_a_sphere(model, d0, energy, celsius):
    """a² / 15 D (Wolf et al. 1998). Ejection from a rim of 1% of the radius changes it little."""
    radius, celsius = 2000.0, celsius + 60
    diffusivity = d0 * 1e8 * np.exp(-energy / 8.314462 / (celsius + 273.15)) * 3.15569e13
    found = helium_age([0, 3000], [celsius, celsius], model, radius)
    assert found == pytest.approx(radius**2 / 15 / diffusivity, rel=0.02)


def outputs(time, temperature, **options):
    tracks = [
        fission_tracks(time, temperature, model, **options)[:2]
        for model in ("ketcham2007", "ketcham1999", "laslett1987")
    ]
    apatite = [helium_age(time, temperature, m, **options) for m in ("rdaam", "farley2000")]
    hotter = 2 * temperature
    zircon = [helium_age(time, hotter, m, u=500, **options) for m in ("zrdaam", "reiners2004")]
    return jnp.hstack(jax.tree.leaves([tracks, apatite, zircon]))


@pytest.mark.long
def test_gradients_match_finite_differences_and_stay_finite():
    with jax.enable_x64():
        solve = jax.jit(lambda nodes: outputs(jnp.append(0, nodes[:4]), nodes[4:]))
        slopes, nodes = jax.jit(jax.jacrev(solve)), np.hstack([TIME[1:], TEMPERATURE])
        differences = [(solve(nodes + h) - solve(nodes - h)) / 2e-5 for h in 1e-5 * np.eye(9)]
        np.testing.assert_allclose(slopes(nodes).T, differences, rtol=1e-3, atol=1e-6)
        assert np.abs(slopes(nodes)).max(1).min() > 1e-3
        for celsius in (-40.0, 300.0):
            assert np.isfinite(slopes(np.hstack([TIME[1:], np.full(5, celsius)]))).all()


@pytest.mark.long
def test_single_precision_gradients_are_finite_when_all_or_nothing_anneals():
    slopes = jax.jit(jax.jacrev(outputs, (0, 1)))
    repeated = np.array([0.0, 12, 12, 100, 100])
    for time, celsius in [(TIME, -40.0), (TIME, 300.0), (repeated, 60.0)]:
        assert np.isfinite(slopes(time, np.full(5, celsius))).all()


def test_a_pulse_of_a_thousand_years_is_not_stepped_over():
    time = [0, 30, 30.0005, 30.001, 500]
    calm, pulsed = np.full(5, 10.0), np.array([10.0, 10, 320, 10, 10])
    assert fission_tracks(time, calm).age > 490
    assert fission_tracks(time, pulsed).age == pytest.approx(30, rel=0.03)
    assert helium_age(time, pulsed, "farley2000", corrected=True) == pytest.approx(30, rel=0.03)


@pytest.mark.long
def test_default_steps_come_close_to_many_more_on_random_histories():
    random = np.random.default_rng(0)
    time = np.sort(random.uniform(0, 200, (200, 7))) * (np.arange(7) > 0)
    temperature = random.uniform(0, 140, (200, 7)) * np.where(np.arange(7) > 0, 1, 0.15)
    coarse, fine = (
        jax.jit(jax.vmap(partial(outputs, steps=steps)))(time, temperature) for steps in (None, 400)
    )
    assert np.quantile(np.abs(coarse / fine - 1), 0.95, axis=0).max() < 0.015


def test_nodes_on_a_straight_line_change_nothing():
    time, temperature = [0, 20, 45, 100], [10, 85, 30, 130]
    many = np.linspace(0, 100, 2001)
    few = fission_tracks(time, temperature, steps=500)
    found = fission_tracks(many, np.interp(many, time, temperature))
    np.testing.assert_allclose(found[:2], few[:2], rtol=1e-3)


def test_nearly_erased_tracks_match_ketchams_code():
    # From tcages 0.3.0 in fine steps. An rmr0 of 0.84 for 0.8402 would add 4% to this age.
    path = [0, 0.08, 54.42, 60.37, 70.23, 82.11, 100], [2, 100, 66, 35, 69, 24, 29]
    age = bg.thermochron.fission_track_age(*path, "ketcham1999", cl=0)
    np.testing.assert_allclose(age, 13.27, rtol=0.01)


def test_time_may_run_either_way_and_grains_come_in_arrays():
    dpar, radius = np.array([1.6, 2.0, 3.0]), np.array([[40.0], [80.0]])
    tracks = fission_tracks(TIME[::-1], TEMPERATURE[::-1], dpar=dpar)
    np.testing.assert_allclose(tracks.age[1], fission_tracks(TIME, TEMPERATURE).age, rtol=0.003)
    assert np.all(np.diff(tracks.age) > 0)
    np.testing.assert_allclose(np.trapezoid(tracks.density, tracks.length), 1, atol=1e-3)
    ages = helium_age(TIME[::-1], TEMPERATURE[::-1], radius=radius, u=[5.0, 20, 80])
    assert ages.shape == (2, 3)
    np.testing.assert_allclose(ages[1, 1], helium_age(TIME, TEMPERATURE, radius=80), rtol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 50, 20], [10, 20, 30]), "rising or falling"),
        (([0, -50], [10, 20]), "before present"),
        (([0, 50], [10, np.nan]), "°C"),
        (([0, 50], [10]), "each of two or more"),
        (([0, 50], [10, 20], "ketcham"), "model must be one of"),
    ],
)
def test_a_bad_history_is_refused(arguments, message):
    for solver in (fission_tracks, helium_age):
        with pytest.raises(ValueError, match=message):
            solver(*arguments)


def test_projection_matches_thermochron_jl():
    found = bg.thermochron.project_lengths([15, 13.9, 10.94, 12], [35, 59.19, 70.21, 0])
    np.testing.assert_allclose(found, [15.4057, 14.9802, 13.2361, 12], atol=1e-3)
