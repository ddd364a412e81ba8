"""The command line. Each command builds studies, and all of them run by one path."""

import gc
import re
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bayesgeo.ages.choices import Family, Priors
from bayesgeo.changepoints.choices import Prior, Shape
from bayesgeo.facies.choices import MethodName
from bayesgeo.studies.command import given, option, with_common_options
from bayesgeo.studies.drafts import Draft, read_study
from bayesgeo.thermochron.choices import Unsupported

VECTORS = "--shape", "--spacing", "--origin", "--proportions"

app = typer.Typer(
    help="Bayesian inference for Earth science, where the number of unknowns is itself unknown.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


Ends = tuple[float, float] | None
Samples = Annotated[list[str] | None, option("Fit this sample only; may be repeated.")]
K = Annotated[int | None, option("Tabulate this many components, not the likeliest.")]
Columns = Annotated[list[str] | None, option("Name a column, as in ns=Tracks.")]
Values = Annotated[list[str] | None, option("Assume a value, as in zeta=350.")]
Sheet = Annotated[str | None, option("The workbook's sheet to read.")]


@app.command()
@with_common_options
def ages(
    file: Annotated[Path, typer.Argument(help="CSV or Excel, as the laboratory saved it.")],
    sample: Samples = None,
    minimum_age: Annotated[
        bool, option("Find the maximum age of deposition instead.", "--minimum-age")
    ] = False,
    shared: Annotated[bool, option("Let the samples share their components.", "--shared")] = False,
    family: Annotated[Family | None, option("The shape of a component. Default: skew-t.")] = None,
    priors: Annotated[Priors | None, option("Default: geological.")] = None,
    sigma: Annotated[int | None, option("Whether the errors are 1 or 2 sigma.")] = None,
    k: K = None,
    sheet: Sheet = None,
    age_column: Annotated[str | None, option("The name of the column of ages.")] = None,
    error_column: Annotated[str | None, option("The name of the column of errors.")] = None,
    sample_column: Annotated[str | None, option("The name of the column of samples.")] = None,
    errors: Annotated[Path | None, option("A second file, which holds the errors.")] = None,
    one_sample: Annotated[bool, option("Take all grains as one sample.", "--one-sample")] = False,
    cutoff: Annotated[
        float | None, option("With no best age, use 207Pb/206Pb from this Ma. Default: 1000.")
    ] = None,
    discordance: Annotated[Ends, option("Keep this range, in %. With no best age: -5 20.")] = None,
) -> list[Draft]:
    """Find how many age components a sample holds, what they are, and which grains are theirs."""
    settings = given(
        model="minimum_age" if minimum_age else "ages",
        shared=shared or None,
        priors=priors,
        sample_column=sample_column,
        errors=errors,
        one_sample=one_sample,
        cutoff=cutoff,
        discordance=discordance,
        data=file,
        samples=sample,
        family=family,
        sigma=sigma,
        k=k,
        sheet=sheet,
        age_column=age_column,
        error_column=error_column,
    )
    return [Draft(file.stem, settings)]


@app.command()
@with_common_options
def changepoints(
    file: Annotated[Path, typer.Argument(help="CSV, Excel or LAS, with a row for each position.")],
    x_column: Annotated[str | None, option("The name of the column of depths or times.")] = None,
    curve: Annotated[list[str] | None, option("Fit this column; may be repeated.")] = None,
    null: Annotated[list[float] | None, option("A code for no value; may be repeated.")] = None,
    shape: Annotated[Shape, typer.Option(help="A level or a line in each segment.")] = "steps",
    prior: Annotated[Prior, typer.Option(help="How the changes are placed.")] = "boundaries",
    max_segments: Annotated[int | None, option("The bound on k. Default: as needed.")] = None,
    sheet: Sheet = None,
) -> list[Draft]:
    """Find how many times a log or a time series changes, where, and by how much."""
    settings = given(
        model="changepoints",
        data=file,
        x_column=x_column,
        curves=curve,
        nulls=null,
        shape=shape,
        prior=prior,
        max_segments=max_segments,
        sheet=sheet,
    )
    return [Draft(file.stem, settings)]


def _pairs(flag: str, pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise typer.BadParameter(f"write it as name=value; got {wrong[0]!r}.", param_hint=flag)
    return {name.strip(): value for name, _, value in (p.partition("=") for p in pairs or ())}


@app.command()
@with_common_options
def track_peaks(
    file: Annotated[list[Path], typer.Argument(help="QTQt, HeFTy or IsoplotR files, or tables.")],
    sample: Samples = None,
    k: K = None,
    column: Columns = None,
    value: Values = None,
    sheet: Sheet = None,
) -> list[Draft]:
    """Find how many peaks in age the fission-track counts of a sample hold, and what they are."""
    settings = given(
        model="track_peaks",
        data=file,
        samples=sample,
        k=k,
        columns=_pairs("--column", column),
        values=_pairs("--value", value),
        sheet=sheet,
    )
    return [Draft(file[0].stem, settings)]


def _box(corners: str) -> dict[str, list[str]]:
    if len(numbers := corners.split(",")) != 4:
        raise typer.BadParameter(
            f"give four numbers, as in 90,110,0,30; got {corners!r}.", param_hint="--box"
        )
    return {"time": numbers[:2], "temperature": numbers[2:]}


@app.command()
@with_common_options
def thermal(
    file: Annotated[list[Path], typer.Argument(help="QTQt, HeFTy or IsoplotR files, or tables.")],
    start: Annotated[float | None, option("When the history begins, in Ma.")] = None,
    temperature: Annotated[Ends, option("The range of the nodes, in °C.")] = None,
    present: Annotated[Ends, option("The range of today's temperature. Default: 0 20.")] = None,
    deposition: Annotated[Ends, option("The range of the depositional age, in Ma.")] = None,
    box: Annotated[list[str] | None, option("A constraint: Ma,Ma,°C,°C; may be repeated.")] = None,
    max_rate: Annotated[float | None, option("The limit on rates, in °C/Myr.")] = None,
    cooling_only: Annotated[bool, option("Allow no reheating.", "--cooling-only")] = False,
    through: Annotated[list[float] | None, option("Time the cooling through this °C.")] = None,
    sample: Samples = None,
    separate: Annotated[
        bool, option("Fit each sample alone, not as a profile.", "--separate")
    ] = False,
    column: Columns = None,
    value: Values = None,
    unsupported: Annotated[
        Unsupported, typer.Option(help="For data whose model is lacking.")
    ] = "omit",
    sheet: Sheet = None,
) -> list[Draft]:
    """Find the thermal history of a sample or a profile, from fission tracks and helium ages."""
    settings = given(
        model="thermal",
        data=file,
        start=start,
        temperature=temperature,
        present=present,
        deposition=deposition,
        boxes=[_box(corners) for corners in box or ()],
        max_rate=max_rate,
        cooling_only=cooling_only,
        through=through,
        samples=sample,
        separate=separate,
        columns=_pairs("--column", column),
        values=_pairs("--value", value),
        unsupported=unsupported,
        sheet=sheet,
    )
    return [Draft(file[0].stem, settings)]


@app.command()
@with_common_options
def borehole(
    file: Annotated[list[Path], typer.Argument(help="NOAA's files, or tables of depth and °C.")],
    logged: Annotated[float | None, option("The year of logging, if no file gives it.")] = None,
    conductivity: Annotated[float | None, option("In W/(m K), for the heat flow.")] = None,
    diffusivity: Annotated[float | None, option("In m²/s. Default: 1e-6.")] = None,
    years: Annotated[float | None, option("The length of the history. Default: 600.")] = None,
    separate: Annotated[bool, option("Fit each log alone.", "--separate")] = False,
    sheet: Sheet = None,
) -> list[Draft]:
    """Find how the ground's surface has warmed or cooled, from one temperature log or several."""
    settings = given(
        model="borehole",
        data=file,
        logged=logged,
        conductivity=conductivity,
        diffusivity=diffusivity,
        years=years,
        separate=separate,
        sheet=sheet,
    )
    return [Draft(file[0].stem, settings)]


class _Vectors(TyperCommand):
    """Options that take any number of values, which Click cannot count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread, flag = list[str](), None
        for word in args:
            if flag and re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", word):
                spread += [word] if spread[-1] == flag else [flag, word]
            else:
                spread.append(word)
                flag = next((name for name in VECTORS if name == word.partition("=")[0]), None)
        return super().parse_args(ctx, spread)


@app.command(cls=_Vectors)
@partial(with_common_options, without={"ess", "max_minutes", "cores", "lanes"})
def facies(
    shape: Annotated[list[int], option("The numbers of cells: NX NY [NZ].")],
    training_image: Annotated[Path | None, option("A GSLIB or CSV grid, or a network.npz.")] = None,
    variogram: Annotated[
        Path | None, option("TOML or GSLIB; by default, fitted to --hard.")
    ] = None,
    hard: Annotated[Path | None, option("Points of known facies, as GSLIB or CSV.")] = None,
    realizations: Annotated[int | None, option("How many to draw. Default: 20.")] = None,
    proportions: Annotated[list[float] | None, option("One for each code, in order.")] = None,
    spacing: Annotated[list[float] | None, option("The sides of a cell. Default: 1.")] = None,
    origin: Annotated[list[float] | None, option("The centre of the first cell.")] = None,
    soft: Annotated[Path | None, option("Points with a probability for each facies.")] = None,
    trend: Annotated[Path | None, option("A grid or map of proportions.")] = None,
    vertical: Annotated[Path | None, option("Proportions by z.")] = None,
    secondary: Annotated[Path | None, option("A grid that the hard data calibrate.")] = None,
    mask: Annotated[Path | None, option("A grid of 1 and 0, or the cells wanted.")] = None,
    method: Annotated[MethodName | None, option("Default: network, or gaussian.")] = None,
) -> list[Draft]:
    """Simulate facies on a grid, from a training image or a variogram, honouring the data."""
    settings = given(**locals(), model="facies")
    name = (training_image or variogram or hard or Path("facies")).stem
    return [Draft(name, settings)]


@app.command()
@with_common_options
def run(
    study: Annotated[list[Path], typer.Argument(help="A folder with a study.toml, or that file.")],
) -> list[Draft]:
    """Run studies: any model, with every setting. Options take the place of the study's own."""
    return [read_study(path) for path in study]


def main() -> None:
    # Importing and tracing make millions of lasting objects, which need not be searched for cycles
    # as often as Python would, nor again on the way out.
    gc.set_threshold(200_000)
    try:
        app()
    finally:
        gc.freeze()
