"""The CSV files that people write about their footage."""

import csv
from collections.abc import Sequence
from pathlib import Path

from reindrive.config.errors import UserError, reading


def read_table(path: Path, required: Sequence[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and cells, by lower-case heading. Commas, semicolons or tabs divide them."""
    fix = f"Save it as CSV in UTF-8, with {','.join(required)} as its first row."
    with reading(path, fix, csv.Error):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        first = next((line for line in lines if line.strip(" ,;\t")), "")
        reader = csv.reader(lines, delimiter=max(",;\t", key=first.count), skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if "".join(row).strip()]
    headings = [heading.casefold() for heading in rows[0][1]] if rows else []
    if missing := [name for name in required if headings.count(name) != 1]:
        raise UserError(f"{path} needs exactly one column named '{missing[0]}'. {fix}")
    if len(rows) < 2:
        raise UserError(f"{path} has headings and no rows; add some.")
    table = []
    for line, row in rows[1:]:
        cells = dict(zip(headings, row, strict=False))
        if any(row[len(headings) :]):
            raise UserError(f"{path}:{line} has more cells than there are headings; quote any cell with a comma.")
        if empty := [name for name in required if not cells.get(name)]:
            raise UserError(f"{path}:{line}: '{empty[0]}' is empty; fill it in, or remove the row.")
        table.append((line, cells))
    return table
