"""Normalise the numbers of a table that a spreadsheet saved in its own locale."""

import csv
import re
from collections.abc import Sequence

_SPACES = " \u00a0\u202f'\u2019"
"""Thousands separators that are never a decimal mark."""
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}
_NUMBER_PATTERNS = {
    mark: re.compile(
        rf"[-+]?(\d*|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, grouping in _GROUPING.items()
}
_TRANSLATIONS = {mark: str.maketrans(mark, ".", grouping) for mark, grouping in _GROUPING.items()}


def split_cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


class NumberNotation:
    """Infers one file's decimal mark from its cells, over successive batches of rows."""

    def __init__(self, integers_only: bool) -> None:
        """With `integers_only`, an ambiguous cell such as 1,234 has a thousands separator."""
        self._integers_only = integers_only
        self._candidate_marks = set(_GROUPING)

    def normalize_rows(self, lines: Sequence[tuple[int, str]], delimiter: str) -> list[str]:
        """Return numbered lines as comma-separated cells with decimal points and no grouping.

        Raises ValueError, naming the line, if a cell's value is ambiguous.
        """
        rows = [[cell.strip() for cell in split_cells(text, delimiter)] for _, text in lines]
        line_numbers: dict[str, int] = {}
        for (line_number, _), row in zip(lines, rows, strict=True):
            for cell in row:
                line_numbers.setdefault(cell, line_number)
        for cell, line_number in line_numbers.items():
            marks = _find_decimal_marks(cell)
            if marks and not marks & self._candidate_marks:
                raise ValueError(
                    f"line {line_number} has the cell {cell!r:.30}, whose decimal mark differs "
                    "from that of earlier cells. Use one decimal mark throughout."
                )
            self._candidate_marks &= marks or self._candidate_marks
        if delimiter == "," and not any("," in cell for cell in line_numbers):
            self._candidate_marks = self._candidate_marks & {"."} or self._candidate_marks
        plain = {cell: self._normalize_cell(cell, number) for cell, number in line_numbers.items()}
        return [",".join(map(plain.__getitem__, row)).rstrip(",\x1a") for row in rows]

    def _normalize_cell(self, cell: str, line_number: int) -> str:
        marks = _find_decimal_marks(cell) & self._candidate_marks
        candidates = sorted({cell.translate(_TRANSLATIONS[mark]) for mark in marks}, key=len)
        if len(candidates) > 1 and not self._integers_only:
            raise ValueError(
                f"line {line_number} has the cell {cell!r}, which may mean {candidates[0]} or "
                f"{candidates[1]}. Save the file without thousands separators, and with another "
                "number of decimals than three."
            )
        # Replace the commas of a non-numeric cell, so that the caller reports it as one cell.
        return candidates[0] if candidates else cell.replace(",", ";")


def _find_decimal_marks(cell: str) -> set[str]:
    """Return the decimal marks under which `cell` is a valid number."""
    return {mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(cell)}
