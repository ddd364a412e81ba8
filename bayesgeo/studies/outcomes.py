"""How each fit of a batch ended, and the page and table that list them all."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import pandas as pd

from bayesgeo.posterior.storage import atomic
from bayesgeo.studies import report
from bayesgeo.studies.job import Exhibit
from bayesgeo.tables.writing import write_csv

CONVERGED, FAILED, BAD_INPUT, NOT_CONVERGED = range(4)
WORDS = "converged", "failed", "refused", "not converged"
INDEX = "index.html", "index.csv", "index.svg"
FIGURES = "k", "p_k", "r_hat", "ess"


class Outcome(NamedTuple):
    """``status`` is the exit status that this fit alone would give."""

    status: int
    sentences: list[str]
    figures: Mapping[str, float] = {}
    traceback: str = ""

    @classmethod
    def of(cls, summary: Mapping[str, Any]) -> Self:
        p_k, checks = summary["p_k"], pd.DataFrame(summary["diagnostics"]).T
        figures = {"k": int(k := max(p_k, key=p_k.get)), "p_k": p_k[k]} if p_k else {}
        if "r_hat" in checks:
            figures |= {"r_hat": checks["r_hat"].max(), "ess": checks["ess"].min()}
        status = CONVERGED if summary["converged"] else NOT_CONVERGED
        return cls(status, [*summary["warnings"], *summary.get("answer", ())], figures)

    @property
    def saved(self) -> bool:
        return self.status in (CONVERGED, NOT_CONVERGED)


def write_index(
    folder: Path, fits: pd.DataFrame, outcomes: Sequence[Outcome], overview: Exhibit | None = None
) -> pd.DataFrame:
    """``fits`` has each one's name as its index, its ``folder``, and perhaps its ``n_data``."""
    table = fits.rename_axis("name").assign(
        outcome=[WORDS[outcome.status] for outcome in outcomes],
        **{
            name: pd.array([own.figures.get(name) for own in outcomes], "Float64")
            for name in FIGURES
        },
        answer=[" ".join(outcome.sentences) for outcome in outcomes],
    )
    table["k"] = table["k"].astype("Int64")
    images = {overview: report.draw(overview)} if overview else {}
    for image in images.values():
        with atomic(folder / INDEX[2]) as path:
            path.write_bytes(image)
    with atomic(folder / INDEX[0]) as page, atomic(folder / INDEX[1]) as sheet:
        text = report.template("index.html").render(
            rows=table.reset_index().to_dict("records"), title=folder.resolve().name, images=images
        )
        page.write_text(text, "utf-8")
        write_csv(table, sheet)
    return table
