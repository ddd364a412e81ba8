"""Past climate from boreholes: the physics, the readers, and the sampler against exact answers."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from proofs import LIMIT, Broken, count_error, drift, jump_ratio_times, law_error, miscalibration
from scipy import special, stats
from test_command_line import MODELS, command, summary

import bayesgeo as bg
from bayesgeo.borehole import Log, perturbation
from bayesgeo.borehole.fitting import kernel, moves
from bayesgeo.borehole.model import DEVIATIONS, MEANS, Climate, Logs
from bayesgeo.borehole.options import Settings

DEPTH = np.linspace(20, 400, 16)


def log(name="A", seed=0, logged=2000.0):
    temperature = 8 + 0.02 * DEPTH + np.random.default_rng(seed).normal(0, 0.02, len(DEPTH))
    warmed = perturbation(DEPTH, [200, 90, 40, 0], [0, -0.8, 0.9, 0.2])
    return Log(name, DEPTH, temperature + np.asarray(warmed), logged)


@pytest.mark.parametrize(
    ("age", "anomaly", "expected"),
    [
        ([100, 0], [1, 1], [0.801237, 0.529110, 0.208127, 0.011820]),
        ([100, 100], [0, 1], [0.801237, 0.529110, 0.208127, 0.011820]),
        ([100, 0], [0, 1], [0.657417, 0.326754, 0.083082, 0.002262]),
        ([0, 250, 500], [1, 0.5, 0], [0.832637, 0.624167, 0.371881, 0.113454]),
    ],
)
def test_steps_and_ramps(age, anomaly, expected):
    np.testing.assert_allclose(perturbation([20, 50, 100, 200], age, anomaly), expected, atol=3e-6)


def design(own, ages, latest=2000):
    """Each node's effect, from a sum of small steps."""
    edges = np.linspace(0, (600 - latest + own.logged) ** 0.5, 1501) ** 2
    steps = special.erfc(DEPTH / (2 * np.sqrt(31.5576 * np.maximum(edges, 1e-9)))[:, None])
    middles = (edges[1:] + edges[:-1]) / 2 + latest - own.logged
    return np.array([np.interp(middles, ages, n) for n in np.eye(len(ages))]) @ np.diff(
        steps, axis=0
    )


def covariances(logs, ages, amplitude, noise, length):
    """Of the nodes with the data, and of the data, with nothing factored."""
    nodes = amplitude * np.hstack([design(own, ages) for own in logs])
    own = DEVIATIONS[0] ** 2 + DEVIATIONS[1] ** 2 * np.outer(DEPTH, DEPTH)
    own += noise**2 * np.exp(-np.abs(DEPTH[:, None] - DEPTH) / length)
    return amplitude * nodes, nodes.T @ nodes + np.kron(np.eye(len(logs)), own)


def residual(logs):
    return np.hstack([own.temperature - MEANS[0] - MEANS[1] * DEPTH for own in logs])


def evidence(logs, ages, *scales):
    root = np.linalg.cholesky(covariances(logs, ages, *scales)[1])
    return (
        stats.norm.logpdf(np.linalg.solve(root, residual(logs))).sum()
        - np.log(root.diagonal()).sum()
    )


def test_the_linear_unknowns_are_integrated_and_drawn_exactly():
    logs, ages = [log(), log("B", 1, 1980)], np.array([0, 6, 150, 600])
    model = Climate(Settings(amplitude=0.7, noise=0.05, correlation=30), 4)
    values, data = (
        {"k": 2, "root_age": np.array([0.5, 0.1, 0.3, 0.9])},
        Logs.of(logs, model.settings),
    )
    with jax.enable_x64():
        found = jax.jit(model.solved)(values, data).log_likelihood
        draw = jax.jit(jax.vmap(lambda key: model.drawn(values, data, key)[0].value[:4]))
        draws = np.asarray(draw(jax.random.split(jax.random.key(0), 4000)))
    assert float(found) == pytest.approx(evidence(logs, ages, 0.7, 0.05, 30), abs=0.01)
    cross, whole = covariances(logs, ages, 0.7, 0.05, 30)
    gain = np.linalg.solve(whole, cross.T).T
    root = np.linalg.cholesky(0.7**2 * np.eye(4) - gain @ cross.T)
    white = np.linalg.solve(root, (draws - gain @ residual(logs)).T)
    assert np.abs(white.mean(1)).max() < LIMIT / 4000**0.5
    np.testing.assert_allclose(np.cov(white), np.eye(4), atol=LIMIT * (2 / 4000) ** 0.5)


@pytest.mark.long
def test_the_count_follows_the_evidences_and_the_far_past_keeps_its_prior():
    scales = {"amplitude": 1.0, "noise": 0.05, "correlation": 1.0}
    result = bg.borehole.fit(log(), mean_nodes=1, max_nodes=3, ess=1500, **scales)
    assert result.attrs["converged"]
    exact = []
    for k in range(4):
        roots = stats.qmc.Sobol(3, rng=0).random(512 if k else 1)[:, :k]
        ages = (600 * np.r_[0, np.sort(own), 1] ** 2 for own in roots)
        logs = [evidence([log()], own, *scales.values()) for own in ages]
        exact.append(special.logsumexp(logs, b=1 / len(logs)) + stats.poisson.logpmf(k, 1))
    assert count_error(result, special.softmax(exact)) < LIMIT
    assert count_error(result, special.softmax(exact + np.log(1.4) * np.arange(4))) > LIMIT

    shallow = Log("S", np.arange(20.0, 30), np.full(10, 9.0), 2000)
    unseen = bg.borehole.fit(shallow, years=1e5, amplitude=1, noise=0.05, correlation=1)
    assert law_error(unseen["posterior"]["anomaly"][..., 0], stats.norm()) < LIMIT


MODEL = Climate(Settings(mean_nodes=1.5, noise=(0.02, 0.5)), 3)
DATA = Logs.of([log()], MODEL.settings)


def observe(key, draw):
    normal = jax.random.normal(key, (7 + DATA.depth.shape[1],))
    draw = jax.tree.map(jax.numpy.nan_to_num, draw)
    nodes = draw["amplitude"] * normal[jax.numpy.minimum(np.arange(5), draw["k"] + 1)]
    depth = DATA.depth[0] + np.arange(DATA.depth.shape[1]) * ~DATA.used[0]
    correlation = jax.numpy.exp(-np.abs(depth[:, None] - depth) / draw["correlation"])
    noise = draw["noise"] * (jax.numpy.linalg.cholesky(correlation) @ normal[7:])
    steady = DATA.steady(*(MEANS + DEVIATIONS * normal[5:7]))
    temperature = steady + noise + perturbation(depth, MODEL.ages(draw), nodes)
    return (DATA._replace(temperature=temperature),)


@pytest.mark.slow
def test_the_sampler_is_calibrated():
    def statistics(draw):
        return draw["k"], draw["amplitude"], draw["noise"], draw["correlation"]

    assert miscalibration(kernel(MODEL, 1), (DATA,), observe, statistics, thinning=5) < LIMIT
    jump, walk = moves(MODEL, 1)
    broken = Broken(jump, jump_ratio_times(1.3), repeats=jump.repeats)
    assert drift(MODEL, [broken, walk], DATA, observe=observe, chains=1500, sweeps=6) > LIMIT


@pytest.mark.long
def test_the_example_recovers_its_history(tmp_path):
    assert command("run", MODELS / "borehole", "--out", tmp_path).exit_code == 0
    found = summary(tmp_path)
    assert found["good_fit"]
    assert found["known"]["covered"] > 0.9
    for name, flow in {"Hill": 55, "Valley": 60}.items():
        assert found["logs"][name]["heat_flow"]["median"] == pytest.approx(flow, abs=1.5)
    assert 0.7 < found["above_baseline"]["low"] < 1.0 < found["above_baseline"]["high"] < 1.3
    assert found["warming_since"]["1900"]["low"] < 1.14 < found["warming_since"]["1900"]["high"]


def test_both_layouts_of_noaa_are_read(shared):
    logs = bg.borehole.read(*sorted((shared / "data/basin/boreholes_noaa").glob("*.txt")))
    assert len({own.name for own in logs}) == 9
    assert all(len(own.trends) == 5 and own.conductivity and own.logged > 1950 for own in logs)
    assert min(logs, key=lambda own: own.published_warming).name.endswith("30")


def table(tmp_path, header, rows):
    path = tmp_path / "log.csv"
    path.write_text("\n".join([header, *rows]))
    return path


def test_units_and_order_do_not_change_a_log(tmp_path):
    rows = [f"{depth};{10 + depth / 1000}".replace(".", ",") for depth in range(900, 0, -50)]
    [own] = bg.borehole.read(table(tmp_path, "DEPTH_ft;Temp (°C)", rows), logged=1990)
    np.testing.assert_allclose(own.depth, 0.3048 * np.arange(100, 901, 50))
    np.testing.assert_allclose(own.temperature, 10 + np.arange(100, 901, 50) / 1000)


@pytest.mark.parametrize(
    ("header", "depths", "logged", "cause"),
    [
        ("depth,temperature", range(20, 90, 10), None, "year of logging"),
        ("depth,temperature (F)", range(20, 90, 10), 1990, "unit"),
        ("Depth_ft,Temp_F", range(200, 900, 100), 1990, "unit"),
        ("z (masl),temperature", range(20, 90, 10), 1990, "unit"),
        ("MD,reading", range(20, 90, 10), 1990, "none of"),
        ("depth,temperature", [20, 30, 30, 40, 50, 60], 1990, "row 4.*twice"),
        ("depth,temperature", [5, 10, 15, 20, 25], 1990, "5 or more"),
    ],
)
def test_bad_logs_are_refused(tmp_path, header, depths, logged, cause):
    with pytest.raises(bg.InputError, match=cause):
        bg.borehole.read(table(tmp_path, header, [f"{d},12" for d in depths]), logged=logged)


def test_codes_for_no_value_and_a_row_of_units_are_not_misread(tmp_path):
    rows = [f"{depth} 12" for depth in range(20, 90, 10)]
    with pytest.raises(bg.InputError, match="no value"):
        bg.borehole.read(table(tmp_path, "depth temp", [*rows, "95 99.99"]), logged=1990)
    for units in ("(m) (deg F)", "m deg F", "# m degF"):
        with pytest.raises(bg.InputError, match="unit"):
            bg.borehole.read(table(tmp_path, f"depth temp\n{units}", rows), logged=1990)


def test_a_log_cannot_count_twice():
    with pytest.raises(bg.InputError, match="twice"):
        bg.borehole.fit([log(), replace(log(), name="B")])
