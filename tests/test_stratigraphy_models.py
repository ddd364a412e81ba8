"""The process models against pyBarSim and against analytic answers."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import erfc

from bayesgeo.stratigraphy import Basin, Diffusion, Waves, simulate
from bayesgeo.stratigraphy.diffusion import uneven
from bayesgeo.stratigraphy.waves import shuffled
from bayesgeo.tables.table import InputError

RAMP = (0, 20), (19900, -80)
BASIN = Basin(profile=RAMP, start=10000)
SEA = [(10000, 0), (7000, 6), (4500, -3), (2000, 5), (0, 8)]
CALM = Waves(switches="exact", storms=False)
SWITCHES = pytest.mark.parametrize("switches", ["exact", "soft"])


def gain(section, basin):
    return section["elevation"].to_numpy()[-1] - basin.basement(basin.end)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("core_stillstand", 1e-3),
        ("core_cycle", 1e-3),
        ("core_cycle_storms", 1e-3),
        ("all_processes_transgression", 0.03),
    ],
)
def test_exact_switches_give_pybarsims_section(shared, name, tolerance):
    cases = json.loads((shared / "answers/stratigraphy-and-vitrinite.json").read_text())
    [case] = [case for case in cases["pybarsim"]["cases"] if case["input"]["name"] == name]
    given, answer = case["input"], case["output"]
    others = {} if name.startswith("core") else {"washover": 0.5, "tide": 2, "fallout": 2e-4}
    waves = Waves(switches="exact", storms=given["options"]["allow_storms"], storm_seed=7, **others)
    curves = ([(1e4 - t, v) for t, v in given[f"{n}_nodes"]] for n in ("sea_level", "supply"))
    section = simulate(BASIN, waves, *curves)
    close = {"atol": tolerance, "rtol": 0}
    np.testing.assert_allclose(section["elevation"][-1], answer["final_elevation"], **close)
    thickness = section["thickness"].sum("layer")
    np.testing.assert_allclose(thickness, answer["preserved_thickness"], **close)
    for well in answer["wells"]:
        classes = section["class_thickness"].isel(x=well["cell"]).sum("layer")
        np.testing.assert_allclose(classes, well["class_thickness"], **close)
    if not others:
        coast = section["shoreline"] // BASIN.width
        np.testing.assert_array_equal(coast, answer["last_dry_cell_after_each_step"])


@SWITCHES
def test_sand_that_cannot_escape_is_all_stored(switches):
    basin = Basin(profile=[(0, 20), (39900, -180)], cells=400, start=1e4, grain_sizes=(150, 250))
    section = simulate(basin, Waves(switches=switches, storms=False), SEA, 20)
    assert gain(section, basin).sum() * basin.width == pytest.approx(2e5, rel=1e-4)


@SWITCHES
def test_one_event_thins_and_fines_seaward(switches):
    profile = (0, 30), (100, -60), (9900, -60)
    basin = Basin(profile=profile, cells=100, steps=1, start=50, grain_sizes=(50, 250))
    section = simulate(basin, Waves(switches=switches, storms=False, erosion=0), 0, 20)
    distance = np.array([[8910.67], [321.447]])
    exact = 500 / distance * (1 - 100 / distance) ** np.arange(98)
    np.testing.assert_allclose(section["class_thickness"][0, :, 1:-1], exact, atol=2e-6, rtol=2e-4)


@SWITCHES
def test_a_starved_coast_retreats_up_the_substrate(switches):
    basin = Basin(profile=RAMP, start=2e4, steps=400)
    section = simulate(basin, Waves(switches=switches, storms=False), [(2e4, -50), (0, 10)], 0)
    late = section["shoreline"][200:]
    assert np.polyfit(late["age"], late, 1)[0] == pytest.approx(0.003 * 199, rel=0.02)


def test_a_stillstand_wedge_advances_as_the_root_of_time():
    """With no waves the front is a travel distance long, so the wedge is nearly a triangle."""
    basin = Basin(profile=RAMP, start=4e4, steps=2000, grain_sizes=(250,))
    section = simulate(basin, Waves(switches="exact", storms=False, erosion=0), 0, 10)
    squares = (section["shoreline"] - 3980 + 1.0 * 199 + 321) ** 2  # From the top to mid-front.
    rate = -np.polyfit(section["age"][500:], squares[500:], 1)[0]
    assert rate == pytest.approx(2 * 10 * 199, rel=0.05)


def test_constant_flux_builds_the_integral_of_the_error_function():
    basin = Basin(profile=[(0, 0), (2e4, 0)], cells=201, steps=1000, start=1e4, grain_sizes=(100,))
    section = simulate(basin, Diffusion(land=500, sea=500, transition=1), 0, 20)
    u = basin.x / (2 * 5e6**0.5)
    exact = 0.08 * 5e6**0.5 * (np.exp(-(u**2)) / np.pi**0.5 - u * erfc(u))
    assert exact[[0, 10, 20, 50]] == pytest.approx([100.9253, 65.9299, 40.4635, 6.1463], abs=1e-4)
    np.testing.assert_allclose(section["elevation"][-1], exact, atol=0.03)


def test_a_cosine_decays_exponentially():
    x, wavenumber = np.linspace(0, 1e4, 101), 3 * np.pi / 1e4
    profile = np.c_[x, np.cos(wavenumber * x)].tolist()
    basin = Basin(profile=profile, cells=101, steps=1000, start=1e4, grain_sizes=(100,))
    section = simulate(basin, Diffusion(land=100, sea=100), 0, 0)
    exact = basin.surface * np.exp(-1e6 * wavenumber**2)
    np.testing.assert_allclose(section["elevation"][-1], exact, atol=1e-3)


def test_diffusion_keeps_each_class_and_sorts_it():
    """A thin active layer holds almost nothing, and a rising sea leaves nothing to erode."""
    basin = Basin(
        profile=[(0, 0), (2e4, 0)], start=1e4, subsidence=1e-3, fractions=(0.1, 0.2, 0.3, 0.4)
    )
    process = Diffusion(land=2000, sea=200, transition=1, active_layer=1e-3)
    section = simulate(basin, process, 5, 20)
    stored = section["class_thickness"].sum("layer").integrate("x")
    np.testing.assert_allclose(stored, 2e5 * basin.shares, rtol=2e-3)
    sizes = section["grain_size"][-1].where(section["thickness"][-1] > 1e-3, drop=True)
    assert sizes[0] > 2 * sizes[-1]


def test_classes_that_move_alike_keep_their_proportions():
    basin = Basin(profile=RAMP, start=1e4, fractions=(0.1, 0.2, 0.3, 0.4), cells=50, steps=40)
    section = simulate(basin, Diffusion(land=2000, sea=200, sorting=0), SEA, 20)
    expected = section["thickness"].to_numpy()[:, None] * basin.shares[:, None]
    np.testing.assert_allclose(section["class_thickness"], expected, atol=1e-9)


@pytest.mark.parametrize("process", [CALM, Waves(), Diffusion(land=2000, sea=200)])
def test_only_the_sea_level_relative_to_the_basement_matters(process):
    """The datum is raised by a kilometre, and subsidence takes the place of a rise."""
    still = Basin(profile=RAMP, start=1e4, steps=60)
    sinking = Basin(profile=np.add(RAMP, (0, 1e3)).tolist(), start=1e4, steps=60, subsidence=1e-3)
    first = simulate(still, process, [(1e4, 0), (0, 10)], 20)
    second = simulate(sinking, process, 1e3, 20)
    np.testing.assert_allclose(first["thickness"], second["thickness"], atol=2e-3)
    np.testing.assert_allclose(first["elevation"] + 990, second["elevation"], atol=2e-3)


def test_soft_switches_stay_near_the_exact():
    soft, exact = (simulate(BASIN, Waves(switches=s), SEA, 25) for s in ("soft", "exact"))
    assert np.sqrt(np.mean((gain(soft, BASIN) - gain(exact, BASIN)) ** 2)) < 0.8


def gradient_mismatches(waves):
    """Of a misfit to thickness, by each node of eight random curves, against steps of ±5 cm."""
    ages, nodes = waves.ages(BASIN), np.linspace(0, 1e4, 5)
    levels = np.random.default_rng(0).uniform(-6, 6, (8, 5))

    def thickness(levels):
        return waves.layers(BASIN, jnp.interp(ages, nodes, levels), jnp.full(201, 25.0)).total()

    def misfit(levels):
        return ((thickness(levels) - thickness(jnp.zeros(5))).astype(float) ** 2).sum()

    with jax.enable_x64():
        both = jax.jit(jax.value_and_grad(misfit))
        for own in levels:
            steps = [both(own + step)[0] - both(own - step)[0] for step in 0.05 * np.eye(5)]
            difference = np.array(steps) / 0.1
            yield np.linalg.norm(both(own)[1] - difference) / np.linalg.norm(difference)


def test_soft_gradients_hold_at_the_size_of_a_proposal():
    assert max(gradient_mismatches(Waves())) < 0.02


@pytest.mark.parametrize(
    ("changes", "waves", "message"),
    [
        ({"cells": 50}, {}, "Use at least 63 cells"),
        ({"start": 50}, {}, "Use fewer steps"),
        ({}, {"erosion": 5}, "overshoot"),
        ({}, {"washover": 0.5}, 'switches = "exact"'),
    ],
)
def test_unstable_settings_are_refused(changes, waves, message):
    with pytest.raises(InputError, match=message):
        simulate(Basin(**dict(BASIN) | changes), Waves(**waves), 0, 20)


@pytest.mark.parametrize("process", [CALM, Waves(), Diffusion(land=1e6, sea=1)])
def test_wild_histories_leave_a_finite_section(process):
    basin = Basin(profile=RAMP, start=1e4, cells=63, steps=40)
    wild = list(zip(np.linspace(0, 1e4, 8), [300, -300, 0, 15, -79, 19, -20, 100], strict=True))
    section = simulate(basin, process, wild, [(1e4, 0), (5000, 2000), (0, 0)])
    assert np.isfinite(section["elevation"]).all()
    assert section["deposited"].min() >= 0
    assert 4.99 < section["grain_size"].min() <= section["grain_size"].max() < 250.1


def test_washover_follows_the_relative_sea_level():
    waves = Waves(switches="exact", washover=0.5)
    sinking = Basin(profile=RAMP, start=1e4, subsidence=5e-3)
    rising = simulate(BASIN, waves, [(1e4, -30), (0, 10)], 5)["thickness"]
    falling = simulate(sinking, waves, [(1e4, -30), (0, -40)], 5)["thickness"]
    np.testing.assert_allclose(falling, rising, atol=1e-6)
    assert (
        abs(
            rising - simulate(BASIN, Waves(switches="exact"), [(1e4, -30), (0, 10)], 5)["thickness"]
        ).max()
        > 0.1
    )


def test_a_rival_of_soft_waves_is_exact_and_has_the_same_storms_in_another_order():
    basin, key = Basin(profile=RAMP, start=1000, steps=21), jax.random.key(1)
    sea_level, supply = np.linspace(0, 2, 22), np.full(22, 20.0)
    with jax.enable_x64():
        rival = Waves(storms=False).rival(basin, sea_level, supply, key)
        np.testing.assert_allclose(rival.total(), CALM.layers(basin, sea_level, supply).total())
        weather = Waves().weather(basin)
        before, after = np.transpose(weather), np.transpose(shuffled(weather, key))
    assert (before != after).any()
    for kind in (0, 1):
        assert sorted(after[kind::2].tolist()) == sorted(before[kind::2].tolist())


def test_a_rival_of_diffusion_moves_the_same_sediment_elsewhere():
    basin, process = (
        Basin(profile=RAMP, start=1000, cells=40, steps=30),
        Diffusion(land=2e4, sea=2e3),
    )
    keys, curves = jax.random.split(jax.random.key(0), 400), (np.zeros(31), np.full(31, 20.0))
    with jax.enable_x64():
        factors = jax.vmap(lambda key: uneven(basin, key))(keys)
        assert float(jnp.log(factors).std()) == pytest.approx(0.5, rel=0.05)
        both = process.layers(basin, *curves), process.rival(basin, *curves, keys[0])
        own, rival = (np.asarray(made.floor[-1] + made.thickness[-1]) for made in both)
    assert np.trapezoid(rival) == pytest.approx(np.trapezoid(own))
    assert np.abs(rival - own).max() > 0.1
