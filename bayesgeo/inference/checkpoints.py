"""Keeps the blocks that chains have run, so that a run that was cut off can go through them again.

How long chains run depends only on their draws. Handed the same blocks, the driver makes the same
choices, so none of its own state needs saving.
"""

import hashlib
import shutil
import time
import warnings
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from bayesgeo.posterior.storage import atomic
from bayesgeo.tables.table import InputError

FORMAT_VERSION = 1
SECONDS = 5.0  # Of work, between two saves.
UNUSABLE = FileNotFoundError, EOFError, zipfile.BadZipFile  # A power cut can leave a file empty.

Call = tuple[int, bool]  # The thinning of a block, and whether it adapts.
Advance = Callable[[Any, Call], tuple[Any, Any]]


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)


def _arrays(tree: Any) -> list[np.ndarray]:
    leaves = jax.tree.leaves(tree)
    return [np.asarray(jax.random.key_data(leaf) if is_key(leaf) else leaf) for leaf in leaves]


def _like(template: Any, arrays: list[Any]) -> Any:
    leaves, tree = jax.tree.flatten(template)
    restored = [
        jax.random.wrap_key_data(new, impl=jax.random.key_impl(old)) if is_key(old) else new
        for old, new in zip(leaves, arrays, strict=True)
    ]
    return jax.tree.unflatten(tree, restored)


class Piece(NamedTuple):
    """Some blocks, the calls that made them, and the chains' states and CPU time after the last."""

    calls: list[Call]
    blocks: list[Any]
    states: Any
    cpu_time: float


class Journal:
    """One set of chains. Until ``begin``, it only runs them.

    ``fetch`` turns the states that ``advance`` returns into arrays.
    """

    def __init__(self, advance: Advance, states: Any, fetch: Callable[[Any], Any]) -> None:
        self._advance, self._states, self._fetch, self.cpu_time = advance, states, fetch, 0.0
        self._folder: Path | None = None
        # The piece under way: the number of its first block, its blocks, how many the states have
        # been through, and what an earlier run saved of it. Being named by its first block, a piece
        # is in its right place even if a worker that outlived its command wrote it.
        self._number, self._calls, self._blocks, self._done = 0, list[Call](), list[Any](), 0
        self._saved: Piece | None = None
        self._template: Any = None
        self._last_save = time.monotonic()

    def _path(self, number: int) -> Path:
        assert self._folder
        return self._folder / f"{number:09}.npz"

    def _compute(self, call: Call) -> Any:
        began = time.process_time()
        self._states, block = self._advance(self._states, call)
        self.cpu_time += time.process_time() - began
        return block

    def _catch_up(self) -> None:
        for call in self._calls[self._done :]:
            self._compute(call)
            self._done += 1

    def _next_piece(self) -> None:
        self._number += len(self._calls)
        self._calls, self._blocks, self._done = [], [], 0
        self._saved, self._last_save = self._load(), time.monotonic()

    def _load(self) -> Piece | None:
        try:
            with self._path(self._number).open("rb") as file, np.load(file) as stored:
                _, calls, cpu_time, *arrays = stored.values()
        except UNUSABLE:
            return None
        count = len(jax.tree.leaves(self._template))
        blocks = [_like(self._template, [a[n] for a in arrays[:count]]) for n in range(len(calls))]
        states = _like(self._fetch(self._states), arrays[count:])
        return Piece([(int(n), bool(on)) for n, on in calls], blocks, states, float(cpu_time))

    def save(self) -> None:
        if self._saved or not self._calls:
            return
        arrays: dict[str, Any] = {"format_version": FORMAT_VERSION, "calls": self._calls}
        arrays["cpu_time"] = self.cpu_time
        for group, draws in sorted(self._template.items()):
            arrays |= {f"{group}.{n}": [b[group][n] for b in self._blocks] for n in sorted(draws)}
        arrays |= {f"state.{n}": array for n, array in enumerate(_arrays(self.states()))}
        try:
            # Later pieces followed another course, and must go first.
            for path in sorted(self._path(0).parent.glob("[0-9]*.npz"), reverse=True):
                if path > self._path(self._number):
                    path.unlink()
            with atomic(self._path(self._number)) as partial:
                np.savez(partial, allow_pickle=False, **arrays)
        except OSError as error:
            warnings.warn(f"No checkpoint was saved: {error}", stacklevel=2)
            self._last_save = time.monotonic()
        else:
            self._next_piece()

    def begin(self, folder: Path, block: Any) -> None:
        """Keep all that follows the first ``block`` in ``folder``."""
        self._folder, self._template = folder, block
        self._next_piece()

    def run(self, call: Call) -> Any:
        if not self._folder:
            return self._compute(call)
        place, saved = len(self._calls), self._saved
        if saved and saved.calls[place] == call:
            self._calls.append(call)
            if len(self._calls) == len(saved.calls):
                self._states, self.cpu_time = saved.states, saved.cpu_time
                self._next_piece()
            else:
                self._blocks.append(saved.blocks[place])
            return saved.blocks[place]
        self._saved = None
        self._catch_up()
        self._blocks.append(block := self._compute(call))
        self._calls.append(call)
        self._done += 1
        if time.monotonic() - self._last_save > SECONDS:
            self.save()
        return block

    def states(self) -> Any:
        self._catch_up()
        return self._fetch(self._states)


class Checkpoint:
    """A folder for the sets of chains of one fit, which starts anew if it raises a bound.

    An ``owner`` vouches for the data and the model. Its own chains, if they prove to be of another
    machine, are started again and not refused.
    """

    def __init__(self, folder: str | Path, owner: str | None = None) -> None:
        self.folder, self._stage = Path(folder), 0
        self._mark = owner and self.folder / f"owner-{owner}"

    @classmethod
    def of(cls, given: "str | Path | Checkpoint | None") -> "Checkpoint | None":
        return given if given is None or isinstance(given, Checkpoint) else cls(given)

    def cores(self, wanted: int) -> int:
        """The number that its chains were first shared among, as states are saved by group."""
        if earlier := next(self.folder.glob("cores-*"), None):
            return int(earlier.name.removeprefix("cores-"))
        self._note(self.folder / f"cores-{wanted}")
        return wanted

    def _note(self, path: Path) -> None:
        with suppress(OSError):  # The first save will say that the disk is full.
            self.folder.mkdir(parents=True, exist_ok=True)
            path.touch()

    def stage(self, witness: Any) -> Path:
        """The folder of the next set. ``witness`` is its data and its first block, which any change
        to the model, the moves, the seed or the arithmetic would alter."""
        digest = hashlib.sha256()
        for array in _arrays(witness):
            digest.update(array.tobytes())
        prefix = f"chains-v{FORMAT_VERSION}-{self._stage}-"
        own = self.folder / f"{prefix}{digest.hexdigest()[:32]}"
        for other in set(self.folder.glob(f"chains-v*-{self._stage}-*")) - {own}:
            if not (self._stage or (self._mark and self._mark.exists())):
                raise InputError(
                    f"The checkpoint in {self.folder} is of other data, or another model, seed, "
                    "number of chains or machine. Delete it to start again."
                )
            shutil.rmtree(other)
        if self._mark:
            self._note(self._mark)
        self._stage += 1
        return own
