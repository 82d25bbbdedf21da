"""Parser for Tekscan ASCII exports (.asf, .csv), including those re-saved by a spreadsheet."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import TextIO

import numpy as np

from separation.core.errors import SeparationError
from separation.hardware.signals import Array
from separation.hardware.tactile.number_notation import NumberNotation, split_cells

MAX_EXPORT_BYTES = 256 * 1024**2
MAX_LINE_CHARACTERS, MAX_ROWS, MAX_HEADER_LINES = 65_536, 4096, 1000
BATCH_CHARACTERS = 200_000
"""Characters parsed per batch. Batching bounds memory, since text is far larger than the array."""
PASCALS = {
    "pa": 1.0,
    "kpa": 1e3,
    "mpa": 1e6,
    "bar": 1e5,
    "psi": 6894.757,
    "mmhg": 133.3224,
    "n/cm2": 1e4,
    "kg/cm2": 98066.5,
    "g/cm2": 98.0665,
}
SQUARE_METRES = {"mm2": 1e-6, "cm2": 1e-4, "m2": 1.0, "in2": 0.0254**2}

_PADDING = ' \t,;"\x1a'
_FRAME = re.compile(r"frame\s+(\d+)", re.IGNORECASE)
_CELLS = re.compile(r"b\b|[-+.\d]", re.IGNORECASE)
_HEADER = re.compile(r'([A-Za-z_]+)[\s,;"]+(.+)')
_QUANTITY = re.compile(r"(\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)\s*(\S*)", re.IGNORECASE)
_Line = tuple[int, str]
_Block = list[_Line]
"""The (line number, text) pairs of one frame, starting with its "Frame N" title line."""


class ExportError(SeparationError):
    """A file is not a valid, complete Tekscan export."""


@dataclass(frozen=True)
class TekscanExport:
    frames: Array
    """(frames, rows, cols) in `units`; NaN where the sensor has no cell."""
    units: str | None
    """The header's UNITS value, such as "raw" or "KPa"; None without a header."""
    seconds_per_frame: float | None
    cell_area_m2: float | None
    is_complete: bool
    """Whether the end marker @@ or the header's frame count rules out a truncated file."""

    def compute_frame_sums(self) -> Array:
        return self.frames.sum(axis=(1, 2), where=~np.isnan(self.frames))

    def get_newtons_per_unit(self) -> float | None:
        """Return the force on a cell that reads 1, if the file is calibrated as a pressure."""
        pascals = PASCALS.get(_normalise_unit(self.units or ""))
        return pascals * self.cell_area_m2 if pascals and self.cell_area_m2 else None


def read_export(path: Path) -> TekscanExport:
    try:
        if path.stat().st_size > MAX_EXPORT_BYTES:
            raise ExportError(f"{path} is over {MAX_EXPORT_BYTES >> 20} MB. Export fewer frames.")
        # Replace undecodable bytes: they occur only in comments and paths, which are ignored.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            reader = _ExportReader(path, file)
            parts: list[Array] = []
            notation = NumberNotation(
                integers_only=_normalise_unit(reader.header.get("UNITS", "")) == "raw"
            )
            frame_number = None
            for blocks in reader.iter_batches():
                shape = parts[0].shape[1:] if parts else _get_header_shape(reader.header)
                parts.append(_parse_frames(path, blocks, notation, *shape))
                frame_number = _check_frame_numbers(path, blocks, frame_number)
    except OSError as error:
        raise ExportError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    frames, header, has_end_marker = np.concatenate(parts), reader.header, reader.has_end_marker
    first, last = (_parse_quantity(header, key)[0] for key in ("START_FRAME", "END_FRAME"))
    stated_count = round(last - first + 1) if first is not None and last is not None else None
    if not has_end_marker and stated_count and len(frames) < stated_count:
        raise ExportError(
            f"{path} stops after {len(frames)} of its {stated_count:g} frames. "
            "Copy or export it again."
        )
    if stated_count and len(frames) < stated_count:
        raise ExportError(
            f"{path} has {len(frames)} of the {stated_count:g} frames that its header states. "
            "Export it again, or correct START_FRAME and END_FRAME."
        )
    area, area_unit = _parse_quantity(header, "SENSEL_AREA")
    return TekscanExport(
        frames=frames,
        units=header.get("UNITS"),
        seconds_per_frame=_parse_quantity(header, "SECONDS_PER_FRAME")[0] or None,
        cell_area_m2=(area or 0) * SQUARE_METRES.get(_normalise_unit(area_unit), 0) or None,
        # Require a final newline, because without one the last number may be truncated.
        is_complete=has_end_marker
        or (stated_count is not None and "ROWS" in header and reader.ends_with_newline),
    )


class _ExportReader:
    """Splits the lines of an export into a header dictionary and batches of frames."""

    def __init__(self, path: Path, file: TextIO) -> None:
        self.has_end_marker = self.ends_with_newline = False
        self._path = path
        lines = self._iter_numbered_lines(file)
        top = list(islice(lines, MAX_HEADER_LINES))
        texts = [line.strip(_PADDING) for _, line in top]
        # A comment may itself start with "Frame", so search from the ASCII_DATA line, if any.
        end = next((i for i, text in enumerate(texts) if "ASCII_DATA" in text[:12].upper()), 0)
        start = next((i for i in range(end, len(texts)) if _FRAME.match(texts[i])), None)
        if start is None:
            raise ExportError(
                f'{path} has no line that starts with "Frame" and a number among its first '
                f"{MAX_HEADER_LINES}. Save the recording as ASCII frame data from Tekscan's "
                "software, and keep it as ASCII or UTF-8 text."
            )
        # Prefer a key's first upper-case occurrence, since a comment may start with that word.
        matches = filter(None, map(_HEADER.fullmatch, texts[:start]))
        ranked = sorted(matches, key=lambda match: not match[1].isupper())
        self.header = {match[1].upper(): match[2] for match in reversed(ranked)}
        self._body = chain(top[start:], lines)

    def iter_batches(self) -> Iterator[list[_Block]]:
        blocks: list[_Block] = []
        size = 0
        for number, line, text in self._iter_non_empty_lines():
            if _CELLS.match(text) and not self.has_end_marker:
                blocks[-1].append((number, line))
                size += len(line)
                if len(blocks[-1]) > MAX_ROWS + 1:
                    raise self._create_error(
                        number, f"gives a frame over {MAX_ROWS} rows. Export less"
                    )
            elif _FRAME.match(text):
                if self.has_end_marker:
                    raise self._create_error(
                        number, "starts a second export. Keep one in each file"
                    )
                if size > BATCH_CHARACTERS:
                    yield blocks
                    blocks, size = [], 0
                blocks.append([(number, line.lstrip(_PADDING))])
                size += len(text)
            elif text.lstrip("'") == "@@":
                self.has_end_marker = True
            elif not self.has_end_marker:
                raise self._create_error(
                    number,
                    f"starts with {text!r:.30}, which is neither a cell nor a frame's title. "
                    "Delete or correct that line",
                )
        yield blocks

    def _iter_non_empty_lines(self) -> Iterator[tuple[int, str, str]]:
        """Yield (line number, line, line without padding), skipping lines of empty cells.

        A spreadsheet pads the blank line before a frame title with delimiters. Any other line of
        empty cells may be a sensor row, so it is an error unless the header states ROWS.
        """
        empty_number = 0
        for number, line in self._body:
            if not (text := line.strip(_PADDING)):
                empty_number = empty_number or number
                continue
            if empty_number and not (number == empty_number + 1 and _FRAME.match(text)):
                self._check_empty_row(empty_number)
            empty_number = 0
            yield number, line, text
        if empty_number:
            self._check_empty_row(empty_number)

    def _check_empty_row(self, number: int) -> None:
        if not self.has_end_marker and not _get_header_shape(self.header)[0]:
            raise self._create_error(
                number,
                "is a row of empty cells, and no header gives the row count. Fill it with B, or "
                "start the file with the line ROWS N if the sensor has no such row",
            )

    def _iter_numbered_lines(self, file: TextIO) -> Iterator[_Line]:
        for number in count(1):
            if not (line := file.readline(MAX_LINE_CHARACTERS + 1)):
                return
            if len(line) > MAX_LINE_CHARACTERS:
                raise self._create_error(
                    number, f"has over {MAX_LINE_CHARACTERS} characters. Give an ASCII export"
                )
            self.ends_with_newline = line[-1] == "\n"
            if (line := line.removesuffix("\n")).strip(" \x1a"):
                yield number, line

    def _create_error(self, number: int, problem: str) -> ExportError:
        return ExportError(f"{self._path}, line {number} {problem}.")


def _get_header_shape(header: dict[str, str]) -> tuple[int, ...]:
    return tuple(round(_parse_quantity(header, key)[0] or 0) for key in ("ROWS", "COLS"))


def _check_frame_numbers(path: Path, blocks: list[_Block], previous: int | None) -> int | None:
    """Return the last frame number. Rejects a gap or repeat, which would shift later timestamps."""
    for (line_number, title), *_ in blocks:
        frame_number = int(_FRAME.findall(title)[0][:18])
        if previous is not None and frame_number != previous + 1:
            raise ExportError(
                f"{path}, line {line_number}: frame {frame_number} follows frame {previous}, so a "
                "frame is missing or repeated. Export a range of consecutive frames."
            )
        previous = frame_number
    return previous


def _check_last_column(path: Path, block: _Block, delimiter: str, column_count: int) -> None:
    """Reject empty trailing cells, unless the frame's title shows that they are padding."""
    (_, title), *rows = block
    field_count = min(len(split_cells(text, delimiter)) for _, text in rows)
    title_cells = split_cells(title, delimiter)
    if not title_cells[-1] and len(title_cells) < field_count:
        field_count -= 1  # The writer ends every line with a delimiter.
    if field_count > max(column_count, len(split_cells(title.rstrip(_PADDING), delimiter))):
        raise ExportError(
            f"{path}, line {rows[0][0]}: column {column_count + 1} is empty in every row, and no "
            f"header gives the width. Fill it with B, or put the line COLS {column_count} first "
            "if the sensor has no such column."
        )


def _parse_frames(
    path: Path, blocks: list[_Block], notation: NumberNotation, rows: int, cols: int
) -> Array:
    """Return cells (frames, rows, cols).

    If `rows` or `cols` is 0, the most common count is used.
    """
    rows = rows or Counter(len(block) - 1 for block in blocks).most_common(1)[0][0] or 1
    for (number, title), *body in blocks:
        if len(body) != rows:
            name = title.rstrip(_PADDING).split(",")[0]
            raise ExportError(
                f"{path}, line {number}: {name:.20} has {len(body)} rows, "
                f"not {rows:g}. Export it again."
            )
    lines = [line for block in blocks for line in block[1:]]
    # Semicolons and tabs take precedence, since in such files a comma is part of a number.
    delimiter = next((mark for mark in ";\t" if mark in lines[0][1].strip()), ",")
    texts = [text.rstrip(_PADDING) for _, text in lines]
    if delimiter != "," or any('"' in text for _, text in lines):
        try:
            texts = notation.normalize_rows(lines, delimiter)
        except ValueError as error:
            raise ExportError(f"{path}, {error}") from None
    widths = [text.count(",") + 1 for text in texts]
    if not cols:
        cols = Counter(widths).most_common(1)[0][0]
        _check_last_column(path, blocks[0], delimiter, cols)
    for (number, _), width in zip(lines, widths, strict=True):
        if width != cols:
            raise ExportError(
                f"{path}, line {number} has {width} cells, not {cols:g}. Export it again, "
                "or correct that line."
            )
    if (cells := _parse_cells(texts)) is None:
        invalid_index = next(i for i, text in enumerate(texts) if _parse_cells([text]) is None)
        cell = next(
            c for c in texts[invalid_index].split(",") if not c.strip() or _parse_cells([c]) is None
        )
        raise ExportError(
            f"{path}, line {lines[invalid_index][0]} has the cell {cell.strip()!r:.30}, "
            "which is neither a number nor B. Export it again, or correct that line."
        )
    return cells.reshape(len(blocks), rows, cols)


def _parse_cells(texts: list[str]) -> Array | None:
    """Parse lines of cells, or return None if a cell is anything but a finite number or B."""
    upper = [text.upper() for text in texts]
    try:
        marked = [text.replace("B", "nan") for text in upper]
        cells = np.loadtxt(marked, delimiter=",", comments=None, ndmin=2)
    except ValueError:
        return None
    blanks = sum(text.count("B") for text in upper)
    return cells if np.count_nonzero(~np.isfinite(cells)) == blanks else None


def _parse_quantity(header: dict[str, str], key: str) -> tuple[float | None, str]:
    match = _QUANTITY.match(header.get(key, ""))
    if not match or not np.isfinite(value := float(match[1].replace(",", "."))):
        return None, ""
    return value, match[2]


def _normalise_unit(text: str) -> str:
    return text.lower().replace("^", "").replace("²", "2")
