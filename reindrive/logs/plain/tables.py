"""CSV tables as people and spreadsheets save them. Every mistake names its line."""

import csv
import difflib
import io
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from reindrive.config.errors import UserError, reading, unknown

MAX_TABLE_MB = 200
MAX_TITLES = 50
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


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


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = (), strict: bool = False) -> list[Row]:
    """Unless `strict`, other columns are the user's own, if they do not look like typos."""
    delimiter, lines = _lines(path)
    if not lines:
        raise UserError(f"{path} is empty; its first line names the columns, such as {','.join(required)}.")
    # Titles may stand above the header, and numpy.savetxt writes it as a comment.
    named = [[re.sub(r"[\s-]+", "_", cell.lstrip("# ").lower()) for cell in cells] for _, cells in lines[:MAX_TITLES]]
    start = max(range(len(named)), key=lambda index: len({*required} & {*named[index]}))
    columns = named[start]
    _check_header(lines[start][0], columns, required, optional, strict)
    body = [(place, cells) for place, cells in lines[start + 1 :] if not re.match(r"#(\s|$)", cells[0])]
    commas = delimiter != "," and any(re.fullmatch(r"-?\d*,\d+", cell) for _, cells in body for cell in cells)
    for place, cells in body:
        if cells[0].startswith("#"):
            raise UserError(f"{place}: put a space after the # if this is a comment, or else remove the #.")
        if any(cells[len(columns) :]) or any(columns[len(cells) :]):
            raise UserError(
                f"{place}: this row has {len(cells)} values and the header {len(columns)}; make them agree."
            )
    return [Row(place, dict(zip(columns, cells, strict=False)), "," if commas else ".") for place, cells in body]


def _lines(path: Path) -> tuple[str, list[tuple[str, list[str]]]]:
    """The delimiter, and the place and cells of each line that is not blank."""
    with reading(path, "Save it as CSV in UTF-8.", csv.Error):
        if path.stat().st_size > MAX_TABLE_MB * 2**20:
            raise UserError(f"{path} is over {MAX_TABLE_MB} MB; split the log into shorter ones.")
        text = path.read_text("utf-8-sig")
        # Every header has the column x. A comma elsewhere may be a decimal mark.
        found = re.search(r'(?im)([,;\t]) *"?x"? *(?:\1|$)|^[# "]*x"? *([,;\t])', text)
        delimiter = (found[1] or found[2]) if found else max(",;\t", key=text.count)
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        lines = [(f"{path}:{reader.line_num}", [cell.strip() for cell in cells]) for cells in reader]
    return delimiter, [(place, cells) for place, cells in lines if any(cells)]


def _check_header(
    place: str, columns: list[str], required: Sequence[str], optional: Sequence[str], strict: bool
) -> None:
    known = [*required, *optional]
    absent = [column for column in known if column not in columns]
    for column in filter(None, columns):
        if columns.count(column) > 1:
            raise UserError(f"{place}: there are two columns named '{column}'; remove one.")
        if column not in known and (strict or difflib.get_close_matches(column, absent)):
            raise UserError(f"{place}: {unknown('column', column, absent or known)}")
    if lacking := [column for column in required if column in absent]:
        raise UserError(f"{place}: the header lacks {', '.join(lacking)}; it needs {', '.join(required)}.")
