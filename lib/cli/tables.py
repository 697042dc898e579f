"""Tables for the terminal."""

from collections.abc import Collection, Iterable, Sequence
from textwrap import indent


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], *, right: Collection[str] = (), margin: str = ""
) -> None:
    """Prints one line for each row, under the names of the columns. Those named in `right` are aligned right.

    Cells are shown as `str` gives them, so the caller rounds, and a kernel id such as `1e5` stays text.
    """
    from tabulate import tabulate  # type: ignore[import-untyped]  # slow to import, and most runs print no table

    cells = [[_on_one_line(str(cell)) for cell in row] for row in rows]
    alignment = ["right" if column in right else "left" for column in columns]
    table = tabulate(cells, columns, tablefmt="plain", disable_numparse=True, colalign=alignment if cells else None)
    print(indent(table, margin))


def _on_one_line(text: str) -> str:
    """Users' text must neither break a row nor steer the terminal."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)
