"""The command line. Each command builds studies, and all of them run by one path."""

import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NoReturn

import platformdirs
import typer
from typer.core import TyperCommand

import bayesgeo as bg
from bayesgeo.ages.options import Family
from bayesgeo.changepoints.options import Prior, Shape
from bayesgeo.facies.options import MethodName
from bayesgeo.facies.options import Settings as Facies
from bayesgeo.studies.study import Study, load, validate
from bayesgeo.tables.table import InputError
from bayesgeo.thermochron.options import Unsupported

VECTORS = "--shape", "--spacing", "--origin", "--proportions"

app = typer.Typer(
    help="Bayesian inference for Earth science, where the number of unknowns is itself unknown.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _option(description: str, *names: str) -> Any:
    return typer.Option(*names, help=description, show_default=False)


Ends = tuple[float, float] | None
Samples = Annotated[list[str] | None, _option("Fit this sample only; may be repeated.")]
Sheet = Annotated[str | None, _option("The workbook's sheet to read.")]
Out = Annotated[Path | None, _option("Folder for the results; by default a new one in results/.")]
Seed = Annotated[int | None, _option("The same seed gives the same draws. Default: 0.")]
Ess = Annotated[float | None, _option("Effective sample size to reach. Default: 400.")]
Minutes = Annotated[float | None, _option("Give up on a fit after this long. Default: 15.")]
Overwrite = Annotated[bool, _option("Replace earlier results.", "--overwrite")]


def _keep_compiled_code() -> None:
    import jax  # Only once the input is known to be good.

    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("bayesgeo"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _execute(
    studies: Callable[[], list[tuple[str, Study]]], out: Path | None, overwrite: bool
) -> None:
    from bayesgeo.studies import batch, planning  # `--help` need not wait for these.

    def refuse(error: Exception) -> NoReturn:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(batch.BAD_INPUT) from error

    try:
        tasks = planning.plan(studies(), out, overwrite)
    except InputError as error:
        refuse(error)
    except bg.ModelError as error:  # Apart, as naming it loads JAX.
        refuse(error)
    _keep_compiled_code()
    raise typer.Exit(batch.run(tasks, typer.echo))


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


@app.command()
def ages(
    file: Annotated[Path, typer.Argument(help="CSV or Excel, with a row for each grain.")],
    sample: Samples = None,
    family: Annotated[Family, typer.Option(help="The shape of a component.")] = "skew-t",
    sigma: Annotated[int | None, _option("Whether the errors are 1 or 2 sigma.")] = None,
    k: Annotated[int | None, _option("Tabulate this many components, not the likeliest.")] = None,
    sheet: Sheet = None,
    age_column: Annotated[str | None, _option("The name of the column of ages.")] = None,
    error_column: Annotated[str | None, _option("The name of the column of errors.")] = None,
    out: Out = None,
    seed: Seed = None,
    ess: Ess = None,
    max_minutes: Minutes = None,
    overwrite: Overwrite = False,
) -> None:
    """Find how many age components a sample holds, what they are, and which grains are theirs."""
    settings = _given(
        model="ages",
        data=file,
        samples=sample,
        family=family,
        sigma=sigma,
        k=k,
        sheet=sheet,
        age_column=age_column,
        error_column=error_column,
        sampler=_given(seed=seed, ess=ess, max_minutes=max_minutes),
    )
    _execute(lambda: [(file.stem, validate(settings, "options"))], out, overwrite)


@app.command()
def changepoints(
    file: Annotated[Path, typer.Argument(help="CSV, Excel or LAS, with a row for each position.")],
    x_column: Annotated[str | None, _option("The name of the column of depths or times.")] = None,
    curve: Annotated[list[str] | None, _option("Fit this column; may be repeated.")] = None,
    null: Annotated[list[float] | None, _option("A code for no value; may be repeated.")] = None,
    shape: Annotated[Shape, typer.Option(help="A level or a line in each segment.")] = "steps",
    prior: Annotated[Prior, typer.Option(help="How the changes are placed.")] = "boundaries",
    max_segments: Annotated[int | None, _option("The bound on k. Default: as needed.")] = None,
    sheet: Sheet = None,
    out: Out = None,
    seed: Seed = None,
    ess: Ess = None,
    max_minutes: Minutes = None,
    overwrite: Overwrite = False,
) -> None:
    """Find how many times a log or a time series changes, where, and by how much."""
    settings = _given(
        model="changepoints",
        data=file,
        x_column=x_column,
        curves=curve,
        nulls=null,
        shape=shape,
        prior=prior,
        max_segments=max_segments,
        sheet=sheet,
        sampler=_given(seed=seed, ess=ess, max_minutes=max_minutes),
    )
    _execute(lambda: [(file.stem, validate(settings, "options"))], out, overwrite)


def _pairs(option: str, pairs: list[str] | None) -> dict[str, str]:
    if wrong := [pair for pair in pairs or () if "=" not in pair]:
        raise typer.BadParameter(f"write it as name=value; got {wrong[0]!r}.", param_hint=option)
    return {name.strip(): value for name, _, value in (p.partition("=") for p in pairs or ())}


def _box(corners: str) -> dict[str, list[str]]:
    if len(numbers := corners.split(",")) != 4:
        raise typer.BadParameter(
            f"give four numbers, as in 90,110,0,30; got {corners!r}.", param_hint="--box"
        )
    return {"time": numbers[:2], "temperature": numbers[2:]}


@app.command()
def thermal(
    file: Annotated[list[Path], typer.Argument(help="QTQt, HeFTy or IsoplotR files, or tables.")],
    start: Annotated[float | None, _option("When the history begins, in Ma.")] = None,
    temperature: Annotated[Ends, _option("The range of the nodes, in °C.")] = None,
    present: Annotated[Ends, _option("The range of today's temperature. Default: 0 20.")] = None,
    deposition: Annotated[Ends, _option("The range of the depositional age, in Ma.")] = None,
    box: Annotated[list[str] | None, _option("A constraint: Ma,Ma,°C,°C; may be repeated.")] = None,
    max_rate: Annotated[float | None, _option("The limit on rates, in °C/Myr.")] = None,
    cooling_only: Annotated[bool, _option("Allow no reheating.", "--cooling-only")] = False,
    through: Annotated[list[float] | None, _option("Time the cooling through this °C.")] = None,
    sample: Samples = None,
    separate: Annotated[
        bool, _option("Fit each sample alone, not as a profile.", "--separate")
    ] = False,
    column: Annotated[list[str] | None, _option("Name a column, as in ahe_age=Age.")] = None,
    value: Annotated[list[str] | None, _option("Assume a value, as in radius=60.")] = None,
    unsupported: Annotated[
        Unsupported, typer.Option(help="For data whose model is lacking.")
    ] = "omit",
    sheet: Sheet = None,
    out: Out = None,
    seed: Seed = None,
    ess: Ess = None,
    max_minutes: Minutes = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the thermal history of a sample or a profile, from fission tracks and helium ages."""
    settings = _given(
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
        sampler=_given(seed=seed, ess=ess, max_minutes=max_minutes),
    )
    _execute(lambda: [(file[0].stem, validate(settings, "options"))], out, overwrite)


@app.command()
def borehole(
    file: Annotated[list[Path], typer.Argument(help="NOAA's files, or tables of depth and °C.")],
    logged: Annotated[float | None, _option("The year of logging, if no file gives it.")] = None,
    conductivity: Annotated[float | None, _option("In W/(m K), for the heat flow.")] = None,
    diffusivity: Annotated[float | None, _option("In m²/s. Default: 1e-6.")] = None,
    years: Annotated[float | None, _option("The length of the history. Default: 600.")] = None,
    separate: Annotated[bool, _option("Fit each log alone.", "--separate")] = False,
    sheet: Sheet = None,
    out: Out = None,
    seed: Seed = None,
    ess: Ess = None,
    max_minutes: Minutes = None,
    overwrite: Overwrite = False,
) -> None:
    """Find how the ground's surface has warmed or cooled, from one temperature log or several."""
    settings = _given(
        model="borehole",
        data=file,
        logged=logged,
        conductivity=conductivity,
        diffusivity=diffusivity,
        years=years,
        separate=separate,
        sheet=sheet,
        sampler=_given(seed=seed, ess=ess, max_minutes=max_minutes),
    )
    _execute(lambda: [(file[0].stem, validate(settings, "options"))], out, overwrite)


class _Vectors(TyperCommand):
    """Options that take any number of values, which Click cannot count."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread, option = list[str](), None
        for word in args:
            if option and re.fullmatch(r"[-+]?[\d.]+([eE][-+]?\d+)?", word):
                spread += [word] if spread[-1] == option else [option, word]
            else:
                spread.append(word)
                option = next((name for name in VECTORS if name == word.partition("=")[0]), None)
        return super().parse_args(ctx, spread)


@app.command(cls=_Vectors)
def facies(
    shape: Annotated[list[int], _option("The numbers of cells: NX NY [NZ].")],
    training_image: Annotated[
        Path | None, _option("A GSLIB or CSV grid, or a network.npz.")
    ] = None,
    variogram: Annotated[
        Path | None, _option("TOML or GSLIB; by default, fitted to --hard.")
    ] = None,
    hard: Annotated[Path | None, _option("Points of known facies, as GSLIB or CSV.")] = None,
    realizations: Annotated[int | None, _option("How many to draw. Default: 20.")] = None,
    proportions: Annotated[list[float] | None, _option("One for each code, in order.")] = None,
    spacing: Annotated[list[float] | None, _option("The sides of a cell. Default: 1.")] = None,
    origin: Annotated[list[float] | None, _option("The centre of the first cell.")] = None,
    soft: Annotated[Path | None, _option("Points with a probability for each facies.")] = None,
    trend: Annotated[Path | None, _option("A grid or map of proportions.")] = None,
    vertical: Annotated[Path | None, _option("Proportions by z.")] = None,
    secondary: Annotated[Path | None, _option("A grid that the hard data calibrate.")] = None,
    mask: Annotated[Path | None, _option("A grid of 1 and 0, or the cells wanted.")] = None,
    method: Annotated[MethodName | None, _option("Default: network, or gaussian.")] = None,
    out: Out = None,
    seed: Seed = None,
    overwrite: Overwrite = False,
) -> None:
    """Simulate facies on a grid, from a training image or a variogram, honouring the data."""
    settings = _given(
        **{name: value for name, value in locals().items() if name in Facies.model_fields}
    )
    settings |= {"model": "facies", "sampler": _given(seed=seed)}
    name = (training_image or variogram or hard or Path("facies")).stem
    _execute(lambda: [(name, validate(settings, "options"))], out, overwrite)


@app.command()
def run(
    study: Annotated[list[Path], typer.Argument(help="A folder with a study.toml, or that file.")],
    out: Out = None,
    seed: Seed = None,
    ess: Ess = None,
    max_minutes: Minutes = None,
    overwrite: Overwrite = False,
) -> None:
    """Run studies: any model, with every setting. Options take the place of the study's own."""
    sampler = _given(seed=seed, ess=ess, max_minutes=max_minutes)
    _execute(lambda: [load(path, sampler) for path in study], out, overwrite)


def main() -> None:
    # Importing and tracing make millions of lasting objects, which need not be searched for cycles
    # as often as Python would, nor again on the way out.
    gc.set_threshold(200_000)
    try:
        app()
    finally:
        gc.freeze()
