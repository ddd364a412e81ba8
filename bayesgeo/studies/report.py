"""The frame of every report, and the wording of its numbers."""

import base64
import io
import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import jinja2
import pandas as pd
import xarray as xr

from bayesgeo.studies.job import Exhibit, Findings

MOST_FAULTS = 8


def with_interval(median: float, low: float, high: float) -> str:
    """Rounded to two digits of the interval's width."""
    width = high - low
    digits = max(1 - math.floor(math.log10(width)), 0) if 0 < width < math.inf else 3
    return f"{median:z.{digits}f} ({low:z.{digits}f} to {high:z.{digits}f})"


def credible_range(counts: pd.DataFrame) -> str:
    """The central range of a count that holds at least 95% of its posterior."""
    cumulative = counts["probability"].cumsum()
    low, high = (cumulative > 0.025).idxmax(), (cumulative >= 0.975).idxmax()
    span = f"{low}" if low == high else f"{low} to {high}"
    return f"{span} with probability {counts['probability'].loc[low:high].sum():.2f}"


def most_probable(counts: pd.DataFrame, parts: str, name: str = "k") -> str:
    """The sentence that opens an answer: how many ``parts`` there are."""
    best = counts["probability"].idxmax()
    probability, error = counts.loc[best]
    return (
        f"The most probable number of {parts} is {best}, with probability {probability:.2f} "
        f"(Monte Carlo error {error:.3f}), and {name} is {credible_range(counts)}."
    )


def verdict(faults: Sequence[str], good: str = "no datum is in conflict") -> tuple[bool, str]:
    """Whether a fit is good, and a sentence that says so or names its ``faults``."""
    if not faults:
        return True, f"The fit is good: {good}."
    more = f"; and {len(faults) - MOST_FAULTS} more" * (len(faults) > MOST_FAULTS)
    named = "; ".join(faults[:MOST_FAULTS])
    return False, f"The fit is poor, so treat the history with caution: {named}{more}."


def beside_known(found: dict[str, float], unit: str) -> str:
    """The sentence for what ``bands.against`` has found."""
    return (
        f"It differs from the known history by {found['error']:.2g} {unit} (root mean square), "
        f"which lies within the band for {found['covered']:.0%} of the time."
    )


def draw(exhibit: Exhibit) -> bytes:
    """The figure as SVG."""
    from matplotlib.figure import Figure  # Slow to import, and bad input never gets this far.

    figure, image = Figure((7.5, exhibit.height), dpi=200), io.BytesIO()
    ax = figure.add_axes((0.11, 0.15, 0.87, 0.77))
    exhibit.draw(ax=ax)
    figure.savefig(image, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return image.getvalue()


@cache
def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bayesgeo.studies", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda image: base64.b64encode(image).decode()
    return environment.get_template(name)


def render(
    summary: dict[str, Any], result: xr.DataTree, findings: Findings, images: dict[Exhibit, bytes]
) -> str:
    """One page of HTML that needs no other file."""
    return template("report.html").render(
        summary=summary,
        findings=findings,
        images=images,
        diagnostics=result["diagnostics"].to_dataset().to_dataframe(),
        moves=result["moves"].to_dataset().to_dataframe() if "moves" in result else None,
        run=result.attrs,
        sizes=result["posterior"].sizes,
    )
