"""The options that all commands share, and the one path from a command's studies to results."""

import inspect
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

import bayesgeo as bg
from bayesgeo.studies.drafts import Draft
from bayesgeo.tables.table import InputError

SECONDS_TO_CONNECT = 10
Drafts = Callable[..., list[Draft]]


def option(description: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=description, show_default=False, **settings)


def given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _common(description: str, *names: str, **settings: Any) -> Any:
    return option(description, *names, rich_help_panel="For every command", **settings)


def _connect(address: str | None) -> AbstractContextManager[Any]:
    if address is None:
        return nullcontext()
    try:
        from distributed import Client  # An extra.

        return Client(address, timeout=SECONDS_TO_CONNECT, set_as_default=False)
    except ImportError as error:
        raise InputError('--scheduler needs dask: pip install ".[cluster]".') from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a dask scheduler at {address!r}: {error}") from error


def _execute(
    drafts: Drafts,
    *,
    out: Annotated[
        Path | None, _common("Folder for the results; by default a new one in results/.")
    ] = None,
    seed: Annotated[int | None, _common("The same seed gives the same draws. Default: 0.")] = None,
    ess: Annotated[float | None, _common("Effective sample size to reach. Default: 400.")] = None,
    max_minutes: Annotated[
        float | None, _common("Give up on a fit after this long. Default: 15, or 60 for a section.")
    ] = None,
    overwrite: Annotated[bool, _common("Replace earlier results.", "--overwrite")] = False,
    check: Annotated[
        bool, _common("Say what the input holds, and fit nothing.", "--check")
    ] = False,
    cores: Annotated[int | None, _common("How many cores to use. Default: all.", min=1)] = None,
    lanes: Annotated[
        int | None, _common("Fits that a process vectorises, for a GPU.", min=1)
    ] = None,
    scheduler: Annotated[
        str | None, _common("Run on this dask cluster.", metavar="ADDRESS")
    ] = None,
    **own: Any,
) -> int:
    from bayesgeo.studies import planning  # `--help` need not wait for these.
    from bayesgeo.studies.outcomes import BAD_INPUT, CONVERGED

    studies = [
        draft.checked(given(seed=seed, ess=ess, max_minutes=max_minutes)) for draft in drafts(**own)
    ]
    jobs = [planning.jobs_of(study) for _, study in studies]
    for line in planning.what_was_read([job for each in jobs for job in each]):
        typer.echo(line, err=not check)
    if check:
        return BAD_INPUT if any(job.refusal for each in jobs for job in each) else CONVERGED
    with _connect(scheduler) as client:
        tasks = planning.plan(studies, jobs, out, overwrite)
        from bayesgeo.studies import batch, workers  # JAX, only once the input is known to be good.

        if client and not client.nthreads():
            typer.echo("Waiting for the cluster's first worker.", err=True)
        return batch.run(tasks, workers.Resources(client, cores, lanes), typer.echo)


def _refuse(error: Exception) -> NoReturn:
    from bayesgeo.studies.outcomes import BAD_INPUT

    typer.echo(f"Error: {error}", err=True)
    raise typer.Exit(BAD_INPUT) from error


def with_common_options(drafts: Drafts, without: Collection[str] = ()) -> Callable[..., None]:
    """The command that runs the studies which ``drafts`` makes of its own options."""

    def command(**options: Any) -> None:
        # Worker processes share a GPU with this one.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        try:
            status = _execute(drafts, **options)
        except InputError as error:
            _refuse(error)
        except bg.ModelError as error:  # Apart, as naming it loads JAX.
            _refuse(error)
        raise typer.Exit(status)

    common = inspect.signature(_execute).parameters.values()
    parameters = [
        *inspect.signature(drafts).parameters.values(),
        *(own for own in common if own.kind is own.KEYWORD_ONLY and own.name not in without),
    ]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__name__, command.__doc__ = drafts.__name__, drafts.__doc__
    return command
