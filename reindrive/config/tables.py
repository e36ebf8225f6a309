"""CSV tables as people and spreadsheets save them. Every mistake names its line."""

import csv
import difflib
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

from reindrive.config.errors import UserError, reading, unknown

MAX_TABLE_MB = 200
MAX_TITLES = 50
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)
Rigour = Literal["loose", "whole", "strict"]
"""loose: a row needs only its required cells, and a cell may begin with #, as a file's name can.
whole: a row has every cell, and other columns are the user's own if they do not look like typos.
strict: there are no other columns."""


@dataclass(frozen=True)
class Row:
    place: str
    """The file and line."""
    cells: dict[str, str]
    decimal_mark: str

    def error(self, message: str) -> UserError:
        return UserError(f"{self.place}: {message}")

    def text(self, column: str) -> str:
        if not (text := self.cells.get(column)):
            raise self.error(f"{column} is empty; give it a value.")
        return text

    def name(self, column: str) -> str:
        """An id. A table that passed through floats has 7.0 for 7."""
        if re.fullmatch(r"\d\.\d{18}e\+\d\d", text := self.text(column)) and float(text).is_integer():
            return str(int(float(text)))  # as numpy.savetxt writes it
        return re.sub(r"^(\d+)[.,]0+$", r"\1", text)

    def word(self, column: str, choices: Iterable[str]) -> str:
        if (word := self.text(column).lower()) not in choices:
            raise self.error(unknown(column, word, choices))
        return word

    def number(self, column: str, default: float | None = None) -> float:
        if default is not None and not self.cells.get(column):
            return default
        text = self.text(column)
        plain = text.translate(str.maketrans(",.", ".,")) if self.decimal_mark == "," else text
        if not NUMBER.fullmatch(plain) or not math.isfinite(float(plain)):
            example = f"-12{self.decimal_mark}5"
            raise self.error(f"{column} is '{text}'; write a number such as {example}, with no unit or separator.")
        return float(plain)

    def positive(self, column: str) -> float:
        if (value := self.number(column)) <= 0:
            raise self.error(f"{column} is {value:g}; it must be above 0.")
        return value

    def whole(self, column: str) -> int:
        if (text := self.name(column)).isdecimal():
            return int(text)  # a frame may be named by its time in nanoseconds, which a float would round
        if (value := self.number(column)) % 1 or not 0 <= value < 2**53:
            raise self.error(f"{column} is '{text}'; write a whole number from 0, with all its digits.")
        return int(value)


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), rigour: Rigour = "whole"
) -> list[Row]:
    """The rows below the header, by lower-case column. Commas, semicolons or tabs divide them."""
    delimiter, lines = _lines(path, required, rigour)
    if not lines:
        raise UserError(f"{path} is empty; its first line names the columns, such as {','.join(required)}.")
    start = max(range(len(lines[:MAX_TITLES])), key=lambda index: _likeness(lines[index][1], required))
    columns = _columns(lines[start][1])
    _check_header(lines[start][0], columns, required, optional, rigour)
    body = [line for line in lines[start + 1 :] if _is_row(*line, columns, required, rigour)]
    commas = delimiter != "," and any(re.fullmatch(r"-?\d*,\d+", cell) for _, cells in body for cell in cells)
    return [Row(place, dict(zip(columns, cells, strict=False)), "," if commas else ".") for place, cells in body]


def _columns(cells: list[str]) -> list[str]:
    """numpy.savetxt writes the header as a comment."""
    return [re.sub(r"[\s-]+", "_", cell.strip().lstrip("# ").lower()) for cell in cells]


def _likeness(cells: list[str], required: Sequence[str]) -> int:
    """How much a line looks like the header, which may stand below titles."""
    return len({*required} & {*_columns(cells)})


def _lines(path: Path, required: Sequence[str], rigour: Rigour) -> tuple[str, list[tuple[str, list[str]]]]:
    """The delimiter, and the place and cells of each line that is not blank."""
    with reading(path, "Save it as CSV in UTF-8.", csv.Error):
        if path.stat().st_size > MAX_TABLE_MB * 2**20:
            raise UserError(f"{path} is over {MAX_TABLE_MB} MB; split it into shorter ones.")
        text = path.read_text("utf-8-sig")
        top = list(islice((line for line in io.StringIO(text) if line.strip(" ,;\t\n")), MAX_TITLES))

        def fit(mark: str) -> tuple[int, int]:
            """The header decides, since a comma elsewhere may be a decimal mark."""
            found = (_likeness(line.replace('"', "").split(mark), required) for line in top)
            return max(found, default=0), text.count(mark)

        delimiter = max(",;\t", key=fit)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=rigour != "loose")
        lines = [(f"{path}:{reader.line_num}", [cell.strip() for cell in cells]) for cells in reader]
    return delimiter, [(place, cells) for place, cells in lines if any(cells)]


def _is_row(place: str, cells: list[str], columns: list[str], required: Sequence[str], rigour: Rigour) -> bool:
    """False for a comment, and an error for a row that does not fit the header."""
    loose, lacking = rigour == "loose", {*columns[len(cells) :]} - {""}
    short = lacking & {*required} if loose else lacking
    if re.match(r"#(\s|$)", cells[0]) and (short or not loose):
        return False
    if cells[0].startswith("#") and not loose:
        raise UserError(f"{place}: put a space after the # if this is a comment, or else remove the #.")
    if short or any(cells[len(columns) :]):
        quote = "" if short else ", and quote any value that holds the delimiter"
        raise UserError(
            f"{place}: this row has {len(cells)} values and the header {len(columns)}; make them agree{quote}."
        )
    return True


def _check_header(
    place: str, columns: list[str], required: Sequence[str], optional: Sequence[str], rigour: Rigour
) -> None:
    known = [*required, *optional]
    absent = [column for column in (required if rigour == "loose" else known) if column not in columns]
    for column in filter(None, columns):
        if columns.count(column) > 1 and (column in known or rigour != "loose"):
            raise UserError(f"{place}: there are two columns named '{column}'; remove one.")
        if column not in known and (rigour == "strict" or difflib.get_close_matches(column, absent)):
            raise UserError(f"{place}: {unknown('column', column, absent or known)}")
    if lacking := [column for column in required if column in absent]:
        raise UserError(f"{place}: the header lacks {', '.join(lacking)}; it needs {', '.join(required)}.")
