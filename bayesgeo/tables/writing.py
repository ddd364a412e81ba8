"""Writes tables for spreadsheets."""

from pathlib import Path

import pandas as pd


def _as_text(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula, unless a quote comes first."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula else cell


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table with its index. The byte-order mark tells Excel that it is UTF-8."""
    cells = table.reset_index().map(_as_text)
    cells.to_csv(path, index=False, float_format="%.10g", encoding="utf-8-sig")
