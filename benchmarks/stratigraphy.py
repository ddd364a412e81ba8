"""Sea level and supply from a section. Name one or more of the parts at the foot of this file."""

import sys
import timeit
import warnings
from functools import partial
from pathlib import Path
from unittest import mock

import barsim
import jax
import numpy as np
import pandas as pd
import peer
import pybarsim
from barsim import AGES, BASIN, KNOWN, NAMES, STUDY

import bayesgeo as bg
from bayesgeo import stratigraphy
from bayesgeo.inference.prior import numbered_key, prior_draw
from bayesgeo.inference.program import bind
from bayesgeo.posterior.bands import against
from bayesgeo.posterior.diagnostics import r_hat_and_ess
from bayesgeo.stratigraphy import Diffusion, Waves, fitting

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import stratigraphy_calibration as small

BATCH, PROPOSALS, TRUTHS, SWEEPS = 4, 20_000, 80, 1000
fit = partial(stratigraphy.fit, progress_bar=False)


def milliseconds(run):
    run()
    return 1000 * np.median(timeit.repeat(run, number=5, repeat=15)) / 5


def forward():
    """On one core. pyBarSim's compiled loop is timed without the xarray that it is wrapped in."""
    with mock.patch("pybarsim.barsim._run", wraps=pybarsim.barsim._run) as spy:
        barsim.layers(KNOWN)
    theirs = milliseconds(partial(pybarsim.barsim._run, *spy.call_args.args))
    print(f"| Model | ms a run | Times as fast |\n|---|---|---|\n| pyBarSim | {theirs:.2f} | |")
    curves = np.array([np.interp(AGES, *curve.T) for curve in KNOWN])
    curves = curves + np.random.default_rng(0).normal(0, 1, (BATCH, 2, 1))
    processes = {"Soft": Waves(), "Exact": Waves(switches="exact")}
    for name, process in (processes | {"Diffusion": Diffusion(land=2000, sea=200)}).items():

        def one(curves, process=process):
            made = process.layers(BASIN, *curves)
            return made.floor, made.thickness, made.grain_size

        with jax.enable_x64():
            run = partial(jax.jit(jax.vmap(one)), curves)
            ours = milliseconds(lambda run=run: jax.block_until_ready(run())) / BATCH
        print(f"| {name} | {ours:.2f} | {theirs / ours:.1f} |")


def fit_example(data, **options):
    return fit(data, BASIN, **{name: STUDY[name] for name in NAMES}, **options)


def scores(result, name, known):
    table = stratigraphy.history(result, name)
    found = against(table, known)
    return found["error"], (table["high"] - table["low"]).mean(), found["covered"]


def compared(*arguments):
    return "error {:.3g}, band {:.3g}, covered {:.0%}".format(*scores(*arguments))


def describe(result):
    checks, run = result["diagnostics"], result.attrs
    sizes = "_noise", "_model_error"
    noise = {n: float(v.median()) for n, v in result["posterior"].items() if n.endswith(sizes)}
    return (
        f"R-hat {float(checks['r_hat'].max()):.3f}, ESS {float(checks['ess'].min()):.0f}, "
        f"{run['sampling_time']:.0f} s, mean k {float(result['posterior']['k'].mean()):.1f}, "
        + ", ".join(f"{name} {value:.2g}" for name, value in noise.items())
    )


def foreign():
    """The example's histories and wells, but pyBarSim's section, with other storms."""
    for allowed in (True, False):
        result = fit_example(barsim.observe(barsim.section(seed=7)), model_error=allowed)
        print(f"With model_error={allowed}:", describe(result))
        for name, known in zip(NAMES, KNOWN, strict=True):
            print(name, compared(result, name, known), flush=True)


def widening(truths=12):
    """Short runs on precise wells through exact sections, each with its own history and storms."""
    warnings.simplefilter("ignore", bg.ConvergenceWarning)
    basin = stratigraphy.Basin(profile=[(0, 15), (9000, -35)], start=4000, cells=48, steps=60)
    rows = []
    for seed in range(truths):
        random = np.random.default_rng(seed)
        ages = basin.start * np.append(0, random.dirichlet([5] * 3).cumsum())
        sea_level, supply = np.c_[ages, random.uniform(-4, 4, 4)], random.uniform(12, 28, 2)
        exact = Waves(switches="exact", storm_seed=seed + 1)
        section = stratigraphy.simulate(basin, exact, sea_level, np.c_[ages[::3], supply])
        noise = {"log_noise": 0.1, "thickness_noise": 0.15, "seed": random}
        wells, horizons = np.linspace(2400, 5400, 6), np.arange(500, 4000, 500)
        data = stratigraphy.drill(section, wells, horizons=horizons, **noise)
        for allowed in (False, True):
            brief = {"num_warmup": 200, "max_sweeps": 600, "realizations": 1}
            result = fit(data, basin, sea_level=(-10, 10), model_error=allowed, **brief)
            r_hat = float(result["diagnostics"]["r_hat"].max())
            rows.append([allowed, *scores(result, "sea_level", sea_level), r_hat])
    table = pd.DataFrame(rows, columns=["model_error", "error", "band", "covered", "r_hat"])
    print(table.groupby("model_error").agg(["mean", "sem", "median"]).round(3).to_string())


def rate():
    def show(sampler, draws, cpu_time):
        r_hat, ess = np.transpose([r_hat_and_ess(own) for own in np.moveaxis(draws, -1, 0)])
        rates = " | ".join(f"{n / cpu_time:.3g}" for n in (ess[0], np.median(ess), ess.min()))
        print(f"| {sampler} | {rates} | {r_hat.max():.3f} | {cpu_time:.0f} |", flush=True)

    print("| Sampler | ESS(k)/CPU-s | Median | Least | R-hat | CPU, s |\n" + "|---" * 6 + "|")
    data = barsim.observe(stratigraphy.simulate(BASIN, Waves(), **STUDY["known"]))
    theirs = peer.run(partial(barsim.problem, data), PROPOSALS, 4, barsim.watch)
    show("BayesBay", theirs.draws, theirs.cpu_time)
    result = fit_example(data, model_error=False)  # The likelihood that BayesBay is given.
    own = result["posterior"].to_dataset().interp(age=barsim.WATCHED)
    draws = np.dstack([own[name] for name in ("k", "sea_level", "supply_k", "supply")])
    show("bayesgeo", draws, result.attrs["cpu_time"])
    for name, known in zip(NAMES, KNOWN, strict=True):
        print(name, compared(result, name, known))


def coverage():
    """The bands of eight chains on a small grid, converged or not, for truths from the prior."""
    warnings.simplefilter("ignore", bg.ConvergenceWarning)
    model, layout, covered, r_hats = small.MODEL, small.design(Waves()), [], []
    ages = barsim.WATCHED * small.BASIN.start / BASIN.start

    @jax.jit
    def synthetic(seed):
        truth = prior_draw(bind(model, (layout,), {}), numbered_key(seed, 0))
        return model.curves(truth, ages), *small.observe(
            model, layout, numbered_key(seed, 1), truth
        )

    for seed in range(TRUTHS):
        with jax.enable_x64():
            truth, data = jax.device_get(synthetic(seed))
        options = {"max_sweeps": SWEEPS, "seed": seed, "progress_bar": False, "annotate": False}
        result = bg.sample(fitting.kernel(model), data, **options)
        draws = np.stack([result["posterior"][name] for name in NAMES], -2)
        low, high = np.quantile(draws, [0.025, 0.975], axis=(0, 1))
        covered.append(((low <= truth) & (truth <= high)).mean(1))
        r_hats.append(float(result["diagnostics"]["r_hat"].max()))
    for name, own in zip(NAMES, np.transpose(covered), strict=True):
        print(f"{name}: {own.mean():.1%} ± {own.std() / TRUTHS**0.5:.1%}")
    print("Quartiles of R-hat:", np.quantile(r_hats, [0.25, 0.5, 0.75]).round(3))


def flume(count=6, units=8):
    """XES-02: wells with units of about equal duration, and the thickness between them."""
    folder = peer.SHARED / "data/stratigraphy/xes02"
    scans = pd.read_csv(folder / "XES_02_sealevel_and_scantimes.csv", index_col=0)
    hours = scans.iloc[:, 1].str.split(":", expand=True).astype(float) @ [1, 1 / 60, 1 / 3600]
    age = hours.max() - hours
    top, basement = (
        pd.read_csv(folder / f"centreline_{name}_mm.csv", index_col=0).iloc[:, 2:] / 1000
        for name in ("topography", "basement")  # The first two columns are the inlet's structure.
    )
    top, x, sunk = top.dropna(), top.columns.astype(float) / 1000, basement - basement.iloc[-1]
    surfaces = (top - sunk.loc[top.index])[::-1].cummin()[::-1]
    nearest = [
        (age[top.index] - own).abs().idxmin() for own in np.linspace(age.max(), 0, units + 1)
    ]
    thickness, total = surfaces.loc[nearest].diff()[1:], surfaces.iloc[-1] - surfaces.iloc[0]
    places = np.linspace(10, 90, count).astype(int)
    wells, ends = top.columns[places], age[nearest].to_numpy()
    table = thickness[wells].assign(base_age=ends[:-1], top_age=ends[1:])
    data = stratigraphy.Observations(
        pd.DataFrame({"well": wells, "x": x[places], "top": 0, "base": total[wells].to_numpy()}),
        units=table.melt(["top_age", "base_age"], var_name="well", value_name="thickness"),
        thickness=pd.DataFrame({"x": x[10:91], "thickness": total.to_numpy()[10:91]}),
        time_unit="h",
    )
    basin = stratigraphy.Basin(
        profile=np.c_[x, top.iloc[0]].tolist(),
        subsidence=np.c_[x, sunk.iloc[0] / age.max()].tolist(),
        start=age.max(),
        time_unit="h",
        cells=55,
        steps=100,
        grain_sizes=[110],
    )
    result = fit(
        data,
        basin,
        Diffusion(land=0.2, sea=0.01, transition=0.02),
        sea_level=(-0.5, 0.05),
        unknown={"land": (0.02, 5), "sea": (0.001, 0.1)},
    )
    known = np.c_[age, scans.iloc[:, 0] / 1000][np.argsort(age)]
    print(describe(result), compared(result, "sea_level", known), sep="\n")
    table = stratigraphy.history(result)
    truth = np.interp(table.index, *known.T)
    error, correlation = table["mean"] - truth, np.corrcoef(table["mean"], truth)[0, 1]
    print(f"offset {error.mean():.3g}, scatter {error.std():.3g}, correlation {correlation:.2f}")
    print(f"The true sea level's own standard deviation is {truth.std():.3g}.")
    return result, known


if __name__ == "__main__":
    parts = {part.__name__: part for part in (forward, rate, foreign, widening, coverage, flume)}
    for chosen in sys.argv[1:]:
        parts[chosen]()
