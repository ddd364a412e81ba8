"""The time to read the largest published tables of ages, and copies with ten times their rows."""

import tempfile
import timeit
from pathlib import Path

import openpyxl

import bayesgeo as bg

AGES = Path(__file__).resolve().parents[2] / "shared/data/ages"


def enlarged(name, times, folder):
    """Book Cliffs gains samples, as ten times its grains would pass the limit for one."""
    if name.endswith(".csv"):
        header, *rows = (AGES / name).read_text().splitlines(keepends=True)
        (path := folder / name).write_text(header + "".join(rows) * times)
        return path
    header, *rows = openpyxl.load_workbook(AGES / name, data_only=True).worksheets[-1].values
    if "cliffs" in name:
        header = [
            f"{n} {title}" if i % 2 == 0 else title
            for n in range(times)
            for i, title in enumerate(header)
        ]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [header, *([row * times for row in rows] if "cliffs" in name else rows * times)]:
        sheet.append(row)
    book.save(path := folder / name)
    return path


print("| File | Grains | s | Ten times the grains, s |\n|---|---|---|---|")
for name in ("book_cliffs_large_n.xlsx", "detritalpy_example1.xlsx", "natal_group.csv"):
    with tempfile.TemporaryDirectory() as folder:
        seconds = []
        for times in (1, 10):
            path = enlarged(name, times, Path(folder))
            grains = sum(len(own.age) for own in bg.ages.read(path, sigma=1).values()) // times
            seconds.append(min(timeit.repeat(lambda p=path: bg.ages.read(p, sigma=1), number=1)))
    print(f"| {name} | {grains:,} | {seconds[0]:.2f} | {seconds[1]:.2f} |")
