"""A progress bar on a terminal and in Jupyter, and plain lines anywhere else."""

import time
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as RichProgress

SECONDS_BETWEEN_LINES = 10


class Progress:
    """Shows the stage of a run on standard error, unless it is not ``enabled``."""

    def __init__(self, enabled: bool) -> None:
        self._console = Console(stderr=True, quiet=not enabled, markup=False, highlight=False)
        self.in_notebook = self._console.is_jupyter
        self._live = enabled and (self._console.is_terminal or self.in_notebook)
        self._bar = RichProgress(
            TextColumn("{task.description}"),
            BarColumn(),
            TextColumn("{task.fields[detail]}", markup=False),
            TimeElapsedColumn(),
            console=self._console,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=None, detail="")
        self._stage, self._printed = "", 0.0

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._live:
            self._bar.stop()

    def show(self, stage: str, detail: str = "", fraction: float | None = None) -> None:
        total = None if fraction is None else 1
        self._bar.update(
            self._task, description=stage, detail=detail, completed=fraction, total=total
        )
        due = stage != self._stage or time.monotonic() - self._printed > SECONDS_BETWEEN_LINES
        if due and not self._live:
            self._console.print(f"{stage}: {detail}" if detail else stage, soft_wrap=True)
            self._stage, self._printed = stage, time.monotonic()
