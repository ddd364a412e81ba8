"""`bg.batch`: one model over many data sets, from Python."""

import inspect
import uuid
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr

from bayesgeo.inference.arguments import Arguments, padding
from bayesgeo.inference.checkpoints import Checkpoint
from bayesgeo.inference.driver import choose_kernel, require, sample
from bayesgeo.inference.progress import Progress
from bayesgeo.posterior.diagnostics import collected_doubts, doubt
from bayesgeo.posterior.storage import save_posterior
from bayesgeo.studies.outcomes import INDEX, Outcome, write_index
from bayesgeo.studies.outputs import POSTERIOR, SUMMARY, convergence, require_seen
from bayesgeo.studies.planning import folder_names
from bayesgeo.studies.workers import Resources, run_all
from bayesgeo.tables.table import InputError, listed

CHECKPOINT = "checkpoint"
# What is for `bg.sample`, and not for a model.
SETTINGS = set(inspect.signature(sample).parameters)


class Batch(Mapping[str, xr.DataTree]):
    """Each saved result by name, read from disk when it is asked for.

    ``table`` has every data set's ``outcome``, most probable ``k`` and diagnostics.
    """

    def __init__(self, folder: Path, table: pd.DataFrame) -> None:
        self.folder, self.table = folder, table
        self._saved = table.loc[table["outcome"].str.endswith("converged"), "folder"].to_dict()

    def __getitem__(self, name: str) -> xr.DataTree:
        return xr.load_datatree(self.folder / self._saved[name] / POSTERIOR, engine="h5netcdf")

    def __contains__(self, name: object) -> bool:
        return name in self._saved

    def __iter__(self) -> Iterator[str]:
        return iter(self._saved)

    def __len__(self) -> int:
        return len(self._saved)

    def __repr__(self) -> str:
        return f"Results in {self.folder}\n{self.table.drop(columns=['folder', 'answer'])}"


def _padded(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
    """The rows repeat up to the size of a bucket, and ``mask`` is False on the repeats."""
    arguments = Arguments.split(args, kwargs)
    if len(lengths := {len(array) for array in arguments.data if array.ndim}) != 1:
        raise InputError(
            f"A model with a mask needs arrays of one length in a data set; got {sorted(lengths)}. "
            "Give bg.batch any other array as a keyword."
        )
    [count] = lengths
    if "mask" not in kwargs and all(array.ndim > 1 for array in arguments.data if array.ndim):
        raise InputError("Give this data set its own mask, in the shape of the observations.")
    rows = np.arange(count + padding(count))
    args, kwargs = arguments.join([a[rows % count] if a.ndim else a for a in arguments.data])
    return args, kwargs | {"mask": (np.transpose(kwargs.get("mask", True)) & (rows < count)).T}


class _Fitter:
    """A process keeps one of these for a batch, and with it the compiled code."""

    latest: "_Fitter | None" = None

    def __init__(self, token: str, model: Any, options: dict[str, Any]) -> None:
        self.token, self._model, self._options = token, model, options
        self._kernel: Any = None

    @classmethod
    def kept(cls, token: str, *rest: Any) -> "_Fitter":
        if cls.latest is None or cls.latest.token != token:
            cls.latest = cls(token, *rest)
        return cls.latest

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fitter.kept, (self.token, self._model, self._options)

    def __call__(self, data: Any, **driver: Any) -> xr.DataTree:
        args, kwargs = (data if isinstance(data, tuple) else (data,)), dict[str, Any]()
        if isinstance(data, Mapping | pd.DataFrame):
            args, kwargs = (), dict(data)
        function = getattr(self._model, "model", self._model)
        parameters = inspect.signature(function).parameters
        if "options" in parameters or "seed" in parameters:
            return function(*args, **kwargs, **self._options, **driver)
        if "mask" in parameters:
            args, kwargs = _padded(args, kwargs)
        if self._kernel is None:
            shared = {name: v for name, v in self._options.items() if name not in SETTINGS}
            with jax.enable_x64():
                arguments = Arguments.split(args, kwargs | shared)
                self._kernel = choose_kernel(
                    self._model, arguments, self._options.get("num_warmup")
                )
        return sample(self._kernel, *args, **kwargs, **self._options, **driver)


def _work(fitter: _Fitter, name: str, data: Any, folder: Path, **driver: Any) -> Outcome:
    require_seen(folder)
    with collected_doubts() as doubts:
        result = fitter(data, checkpoint=Checkpoint(folder / CHECKPOINT, fitter.token), **driver)
    result.attrs["name"] = str(name)
    if "interrupted" in result.attrs:  # In a notebook. Its draws are in its checkpoint.
        raise KeyboardInterrupt
    save_posterior(result, folder / POSTERIOR)
    return Outcome.of(convergence(result, doubts))


def _size(data: Any) -> int:
    return sum(np.size(leaf) for leaf in jax.tree.leaves(data))


def batch(
    model: Callable[..., Any] | Any,
    data_sets: Mapping[str, Any],
    out: str | PathLike[str],
    *,
    client: Any = None,
    cores: int | None = None,
    lanes: int | None = None,
    progress_bar: bool = True,
    **options: Any,
) -> Batch:
    """Fit one model to each of many data sets, on all cores, a GPU or a cluster.

    Each converges or fails by itself, and is saved as it ends. The same call carries on after
    an interruption.

    Args:
        model: A NumPyro model or a kernel, or a function such as ``bg.ages.fit`` that takes the
            settings of ``bg.sample`` as ``**options``. A model with an argument ``mask`` has its
            data padded to a few sizes, and must leave out the rows where that is False.
        data_sets: Each one's arguments by its name: a tuple, a dictionary or table, or one value.
        out: The folder for the results, their checkpoints and an index.
        client: A ``distributed.Client``, whose workers must see ``out``.
        cores: How many cores of this machine to use. By default, all.
        lanes: How many fits a process vectorises. By default 1 on a CPU, and up to 128 on a GPU.
        options: ``seed``, ``ess``, other settings, and arguments that all data sets share.
    """
    require(cores=(cores, 1), lanes=(lanes, 1))
    if not isinstance(data_sets, Mapping) or not data_sets:
        raise InputError("Give the data sets as a dictionary from each name to its arguments.")
    out, names = Path(out).absolute(), list(data_sets)
    # In order of name, so that names which differ only in case get the same folders in any order.
    ordered = sorted(names, key=str)
    folders = dict(zip(ordered, folder_names(map(str, ordered), INDEX), strict=True))
    for folder in (out / own for own in folders.values()):
        foreign = (folder / POSTERIOR).exists() and not (folder / CHECKPOINT).exists()
        if foreign or (folder / SUMMARY).exists():
            raise InputError(f"{folder} holds a result that is not this batch's. Choose another.")
    for own in folders.values():
        (out / own).mkdir(parents=True, exist_ok=True)
    fitter = _Fitter(uuid.uuid4().hex, model, options)
    works = [partial(_work, fitter, n, data_sets[n], out / folders[n]) for n in names]
    sizes, outcomes = [_size(data_sets[name]) for name in names], dict[int, Outcome]()
    with Progress(progress_bar) as progress:
        progress.show("Fitting", f"0 of {len(names):,}", 0)
        for index, outcome in run_all(works, sizes, Resources(client, cores, lanes), False):
            outcomes[index], done = outcome, len(outcomes) + 1
            progress.show("Fitting", f"{done:,} of {len(names):,}", done / len(names))
    fits = pd.DataFrame({"folder": [folders[name] for name in names]}, names)
    table = write_index(out, fits, [outcomes[index] for index in range(len(names))])
    if len(doubtful := table[table["answer"] != ""]):
        named, first = listed(list(doubtful.index)), doubtful["answer"].iloc[0]
        doubt(f"The table has warnings or errors for {named}. The first: {first}")
    return Batch(out, table)
