"""The answers in a posterior of thermal histories, and how well they fit."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from numpy.typing import ArrayLike
from scipy import stats

from bayesgeo.posterior.diagnostics import PROBABILITY, interval, mean_error
from bayesgeo.posterior.draws import flat
from bayesgeo.tables.table import listed

TIMES, MOST_DRAWS, MODE_BINS = 301, 20_000, 80
# A fit is poor beyond this many errors, under this p-value, or over this dispersion in log age.
FAR, UNLIKELY, SCATTERED = 3.0, 0.01, 0.2
AGE, LENGTH = "fission-track age", "mean length"


def table(result: xr.DataTree, dimension: str) -> pd.DataFrame:
    """The observed rows of each ``population``, ``grain``, ``track`` or ``helium`` age."""
    observed = result["observed_data"].data_vars.items()
    own = {str(name): values for name, values in observed if values.dims == (dimension,)}
    return pd.DataFrame(
        {name.removeprefix(f"{dimension}_"): v.to_numpy() for name, v in own.items()}
    )


def nodes(result: xr.DataTree, sample: str | None) -> tuple[np.ndarray, np.ndarray]:
    """The times and temperatures in each draw, of a sample or else of the top one."""
    posterior = result["posterior"]
    names = posterior["sample"].to_numpy().tolist()
    if sample is not None and sample not in names:
        raise ValueError(f"The result has no sample {sample!r}. It has {listed(names)}.")
    row = 0 if sample is None else names.index(sample)
    return flat(posterior["node_time"])[:, row], flat(posterior["node_temperature"])[:, row]


def _at(at: np.ndarray, time: np.ndarray, temperature: np.ndarray) -> np.ndarray:
    return np.array([np.interp(at, *pair) for pair in zip(time, temperature, strict=True)])


def times(result: xr.DataTree, time: ArrayLike | None = None) -> np.ndarray:
    at = np.linspace(0, result.attrs["start"], TIMES) if time is None else np.ravel(time)
    if not np.all((at >= 0) & (at <= result.attrs["start"])):
        raise ValueError(f"Times must be from 0 to the start, {result.attrs['start']:g} Ma.")
    return at


def paths(
    result: xr.DataTree, time: ArrayLike | None = None, *, sample: str | None = None
) -> Float[np.ndarray, "draw time"]:
    """The temperature at each ``time``, in evenly spaced draws."""
    both = nodes(result, sample)
    stride = -(-len(both[0]) // MOST_DRAWS)
    return _at(times(result, time), *(array[::stride] for array in both))


def best_draws(result: xr.DataTree) -> dict[str, int]:
    """The draw that fits best, and the most probable of those with the most probable k."""
    if "sample_stats" not in result:
        return {}
    k, statistics = flat(result["posterior"]["k"]), result["sample_stats"]
    best = {"maximum_likelihood": int(flat(statistics["log_likelihood"]).argmax())}
    if "lp" in statistics:  # Densities in different dimensions cannot be compared.
        density = np.where(k == np.bincount(k).argmax(), flat(statistics["lp"]), -np.inf)
        best["maximum_posterior"] = int(density.argmax())
    return best


def history(
    result: xr.DataTree,
    time: ArrayLike | None = None,
    *,
    sample: str | None = None,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """The expected history (``mean``) with its credible band, the ``mode`` and the best paths."""
    at, curves = times(result, time), paths(result, time, sample=sample)
    low, median, high = np.quantile(curves, np.insert(interval(probability), 1, 0.5), axis=0)
    histograms = (np.histogram(column, MODE_BINS) for column in curves.T)
    mode = [edges[counts.argmax() :][:2].mean() for counts, edges in histograms]
    columns = {"mean": curves.mean(0), "low": low, "high": high, "median": median, "mode": mode}
    both = nodes(result, sample)
    for name, draw in best_draws(result).items():
        columns[name] = np.interp(at, both[0][draw], both[1][draw])
    return pd.DataFrame(columns, pd.Index(at, name="time"))


def cooling_times(
    result: xr.DataTree, temperature: float, sample: str | None = None
) -> Float[np.ndarray, " draw"]:
    """When each draw last cooled through ``temperature``; NaN if it is hotter now, or never was."""
    time, value = nodes(result, sample)
    old = (value >= temperature).argmax(1)
    young: Any = np.maximum(old - 1, 0)
    draws: Any = np.arange(len(old))
    change = value[draws, old] - value[draws, young]
    rise = np.where(old > 0, change, np.nan)
    share = (temperature - value[draws, young]) / rise
    return time[draws, young] + share * (time[draws, old] - time[draws, young])


def cooling(
    result: xr.DataTree,
    temperature: ArrayLike,
    *,
    sample: str | None = None,
    probability: float = PROBABILITY,
) -> pd.DataFrame:
    """For each temperature, the probability that the sample has cooled through it since the start.

    With it come its Monte Carlo ``error`` and, given that it did, the ``time`` when it last did so.
    """
    rows, levels = {}, [0.5, *interval(probability)]
    for value in np.ravel(temperature).astype(float):
        when = cooling_times(result, value, sample)
        did = np.isfinite(when).reshape(result["posterior"].sizes["chain"], -1).astype(float)
        ends = np.nanquantile(when, levels) if did.any() else np.full(3, np.nan)
        rows[value] = did.mean(), mean_error(did), *ends
    columns = ["probability", "error", "time", "low", "high"]
    return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis("temperature")


def _length_tests(result: xr.DataTree) -> list[float]:
    """For each population, the p-value of Kolmogorov and Smirnov's test on its lengths."""
    density = result["predicted"]["length_density"].sel(statistic="mean")
    tracks = table(result, "track")
    edges, values = np.linspace(0, 20, density.sizes["length"] + 1), []
    for number, own in enumerate(density.to_numpy()):
        lengths = tracks["length"][tracks["population"] == number] if len(tracks) else []
        levels = np.interp(lengths, edges, np.append(0, own.cumsum() / own.sum()))
        values.append(stats.kstest(levels, "uniform").pvalue if len(lengths) else np.nan)
    return values


def fit_table(result: xr.DataTree) -> pd.DataFrame:
    """Each observation beside its prediction: the median, with its 95% interval.

    Fission tracks give each kinetic population's central age and mean length. ``misfit`` is
    observed less predicted, in errors, and ``p_value`` tests the whole distribution of lengths.
    """
    populations, helium, parts = table(result, "population"), table(result, "helium"), []

    def add(rows: pd.DataFrame, observed: str, error: str, variable: str, **more: object) -> None:
        bands = np.quantile(result["predicted"][variable], [0.5, *interval()], axis=0)
        columns = {"sample": rows["sample"], "observed": rows[observed], "error": rows[error]}
        columns |= dict(zip(["predicted", "low", "high"], bands, strict=True))
        parts.append(pd.DataFrame(columns).assign(**more).dropna(subset="observed"))

    if len(populations):
        kinetic = populations["kinetic"]
        add(populations, "central_age", "central_error", "track_age", kind=AGE, kinetic=kinetic)
        tests = {"kind": LENGTH, "kinetic": kinetic, "p_value": _length_tests(result)}
        add(populations, "mean_length", "mean_length_error", "mean_length", **tests)
    if len(helium):
        add(helium, "age", "error", "helium_age", kind=helium["mineral"] + " helium age")
    rows = pd.concat(parts, ignore_index=True)
    rows["misfit"] = (rows["observed"] - rows["predicted"]) / rows["error"]
    names = ["sample", "kind", "kinetic", "observed", "error", "predicted", "low", "high"]
    return rows.reindex(columns=[*names, "misfit", "p_value"]).rename_axis("row")


def misfits(result: xr.DataTree) -> Iterator[str]:
    """A phrase for each way in which the fit is poor."""
    rows = fit_table(result)
    # Many samples together get the chance of a false alarm that one has.
    several, unlikely = (count := rows["sample"].nunique()) > 1, UNLIKELY / count
    far = stats.norm.isf(stats.norm.sf(FAR) / count)
    for row in rows[rows["kind"].isin([AGE, LENGTH])].itertuples():
        own = rows[(rows["sample"] == row.sample) & (rows["kind"] == row.kind)]
        where = f" of {row.sample}" * several
        where += f" at {result.attrs['kinetic']} {row.kinetic:.2f}" * (len(own) > 1)
        unit = "Ma" if row.kind == AGE else "µm"
        if abs(row.misfit) > far:
            yield (
                f"the {row.kind}{where} is {row.observed:.4g} ± {row.error:.2g} {unit}, but "
                f"{row.predicted:.4g} is predicted"
            )
        elif row.p_value < unlikely:
            yield f"the lengths{where} are not distributed as predicted (p = {row.p_value:.1g})"
    for row in table(result, "population").itertuples():
        if row.p_value < unlikely and row.dispersion > SCATTERED:
            yield (
                f"no one history explains the grains{f' of {row.sample}' * several} at "
                f"{result.attrs['kinetic']} {row.kinetic:.2f}, whose fission-track ages scatter by "
                f"{100 * row.dispersion:.0f}% beyond their errors"
            )
    for mineral in ("apatite", "zircon"):
        own, name = rows[rows["kind"] == f"{mineral} helium age"], f"{mineral}_dispersion"
        # A few grains leave the dispersion near its prior, so it is no evidence by itself.
        gap = np.maximum(own["low"] - own["observed"], own["observed"] - own["high"])
        beyond = int(((own["misfit"].abs() > FAR) & (gap > 2 * own["error"])).sum())
        spread = float(result["posterior"][name].median()) if name in result["posterior"] else None
        if beyond and (spread is None or spread > SCATTERED or 2 * beyond >= len(own)):
            phrase = f"{beyond} of the {len(own)} {mineral} helium ages lie far from the prediction"
            yield phrase + (
                f", which takes a dispersion of {spread:.2f} in log age" if spread else ""
            )
