"""Reads well logs in the Log ASCII Standard."""

import io
import itertools
import math
import re
from pathlib import Path

from bayesgeo.tables.files import decoded
from bayesgeo.tables.table import Cell, InputError, Table

CURE = "Correct it, or save the log as LAS 2.0 or CSV."
# Wide negative numbers run into their neighbours.
RUN_ON = re.compile(r"(?<=\d)-(?=\d+\.)")


def _cell(word: str, null: object) -> Cell:
    try:
        value = float(word)
    except ValueError:
        return word
    return math.nan if value == null else value


def read_las(path: Path) -> Table:
    """The log's curves, titled as in ``GR (GAPI)``, with NaN for its null value."""
    import lasio  # Only logs need wait for it.

    content = io.StringIO(decoded(path), newline=None).read().rstrip("\x1a\n ")
    head, *section = re.split(r"(?im)^[ \t]*~A.*\n", content, maxsplit=1)
    lines = re.findall(r"(?m)^[ \t]*[^#\s].*", "".join(section).partition("~")[0])
    if not lines:
        raise InputError(f"{path} has no data under a line that starts with ~A. {CURE}")
    try:
        log = lasio.read(io.StringIO(head), ignore_header_errors=True, ignore_data=True)
    except Exception as error:  # lasio raises many kinds.
        raise InputError(f"Cannot read {path} as LAS: {str(error)[:200]}. {CURE}") from error
    header = [f"{c.mnemonic} ({c.unit})" if c.unit else c.mnemonic for c in log.curves]
    null = log.well["NULL"].value if "NULL" in log.well else ""
    notes = (f"The log's null value, {null}, was read as missing.",) if null != "" else ()
    well = str(log.well["WELL"].value) if "WELL" in log.well else ""
    table = Table(f"{path}, section ~A", header, [], None, notes, well)

    # The values are split here, since lasio lets a short line shift all the values that follow.
    records = [[_cell(word, null) for word in RUN_ON.sub(" -", line).split()] for line in lines]
    if header and str(log.version.get("WRAP").value).upper() == "YES":
        cells = itertools.chain(*records)
        records = [list(r) for r in itertools.batched(cells, len(header), strict=False)]
    for number, record in enumerate(records, 1):
        if len(record) != len(header):
            message = f"there are {len(record)} values, but section ~C names {len(header)} curves."
            raise table.error(f"{message} {CURE}", number)
        table.rows.append((number, record))
    return table
