"""Results on stdout. Users' names stay text."""

from rich.console import Console
from rich.table import Table


def print_table(table: Table, *lines: str) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 10_000  # so that no path is folded in a log or a pipe
    for column in table.columns:
        column.overflow = "fold"
    console.print(table)
    for line in lines:
        console.print(line, soft_wrap=True)
