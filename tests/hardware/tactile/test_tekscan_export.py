import numpy as np
import pytest

from separation.hardware.tactile import tekscan_export
from separation.hardware.tactile.tekscan_export import ExportError, read_export
from tests.hardware.tactile.samples import get_sample_path

EXPORT = """\
DATA_TYPE MOVIE
ROWS 2
COLS 3
SENSEL_AREA 0.16 cm2
SECONDS_PER_FRAME 0.01
COMMENTS:
Frame 7 is the first touch, by Jürgen
START_FRAME 7
END_FRAME 8
UNITS KPa
ASCII_DATA @@

Frame 7
B,1.5,2
3,4,B

Frame 8
B,10,20
30,40,B
@@
"""


def read(tmp_path, content):
    path = tmp_path / "export.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_export(path)


@pytest.mark.parametrize(
    "content",
    [
        EXPORT,
        EXPORT.replace("\n", "\r\n").encode("cp1252"),
        EXPORT.replace("\n", "\r").encode("utf-8-sig"),
        EXPORT.replace("\n", ",,,\n"),
        EXPORT.replace(",", ";").replace(".", ",").replace("\n", ";;\n"),
        EXPORT.replace(",", "\t"),
        EXPORT.replace(",", ", "),
        EXPORT.removesuffix("@@\n"),
        EXPORT.lower().replace("kpa", "KPa"),
        "Units of pressure, trial 3\n\n" + EXPORT,
        "\n".join('"' + line.replace(",", '","') + '"' for line in EXPORT.splitlines()),
    ],
    ids=[
        *("plain", "windows", "bom", "padded", "european", "tabs", "spaces", "no-end"),
        *("lower-case", "title", "quoted"),
    ],
)
def test_read_export_any_encoding_or_delimiter_gives_same_frames(tmp_path, content):
    export = read(tmp_path, content)
    np.testing.assert_array_equal(export.frames[0], [[np.nan, 1.5, 2], [3, 4, np.nan]])
    assert export.compute_frame_sums().tolist() == [10.5, 100]
    assert (export.units, export.seconds_per_frame, export.is_complete) == ("KPa", 0.01, True)
    assert export.get_newtons_per_unit() == pytest.approx(1000 * 16e-6)


def test_read_export_without_header_is_complete_only_with_end_marker(tmp_path):
    bare = "Frame 1, 0,, 12/07/2013,,,Raw Sum=,,99\n1,2\n3,4\n"
    assert read(tmp_path, bare + "@@").is_complete
    export = read(tmp_path, bare)
    assert (export.is_complete, export.units, export.compute_frame_sums().tolist()) == (
        False,
        None,
        [10],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no line that starts"),
        (EXPORT.encode("utf-16"), "UTF-8"),
        (EXPORT.partition("Frame 8")[0], "1 of its 2 frames"),
        (EXPORT.partition("30,40")[0], "line 17: Frame 8 has 1 rows, not 2"),
        (EXPORT.replace("3,4,B", "3,4"), "line 15 has 2 cells, not 3"),
        (EXPORT.replace("3,4,B", "3,,B"), "line 15 has the cell ''"),
        (EXPORT.replace("3,4,B", "3,nan,B"), "line 15 has the cell 'nan'"),
        (EXPORT.replace("3,4,B", "3,1e999,B"), "line 15 has the cell '1e999'"),
        (EXPORT.replace("Frame 8", "Frame 9"), "line 17: frame 9 follows frame 7"),
        (EXPORT.replace("Frame 8", "Frame 7"), "line 17: frame 7 follows frame 7"),
        (EXPORT.partition("Frame 8")[0] + "@@", "has 1 of the 2 frames"),
        ("Frame 1\n1,2,\n3,4,\n@@", "line 2: column 3 is empty in every row"),
        ("Frame 1,,\n1,2,\n3,4,\n@@,,", "line 2: column 3 is empty in every row"),
        ("Frame 1\n1;2\n1,234;4\n", "line 3 has the cell '1,234', which may mean 1234 or 1.234"),
        ("Frame 1\n1\t2\n1.234\t4\n", "line 3 has the cell '1.234', which may mean"),
        ('Frame 1\n"1,234",2\n', "line 2 has the cell '1,234', which may mean"),
        ("Frame 1\n1,5;2\n2.5;4\n", "line 3 has the cell '2.5', whose decimal mark differs"),
        ("Frame 1\n1,2\n,\n@@", "line 3 is a row of empty cells"),
        ("Frame 1\n1\t2\n\t\n", "line 3 is a row of empty cells"),
        ("Frame 1\n,\n1,2\n@@", "line 2 is a row of empty cells"),
        ("Frame 1,\n1,2\n,\n,\nFrame 2,\n3,4\n,\n@@,", "line 3 is a row of empty cells"),
        (EXPORT + EXPORT, "second export"),
        (EXPORT.replace("3,4,B", "Best so far\n3,4,B"), "line 15 starts with 'Best so far'"),
    ],
    ids=[
        *("empty", "utf16", "cut", "short", "narrow", "gap", "nan", "huge", "missing-frame"),
        *("repeated-frame", "missing-last-frame", "blank-column", "padded-blank-column"),
        *("ambiguous-comma", "ambiguous-point", "ambiguous-quoted", "mixed-marks"),
        *("blank-last-row", "blank-row-at-end", "blank-first-row", "padded-blank-row"),
        *("twice", "note"),
    ],
)
def test_read_export_invalid_file_error_names_cause(tmp_path, content, message):
    with pytest.raises(ExportError, match=message):
        read(tmp_path, content)


def test_read_export_oversized_file_raises(tmp_path, monkeypatch):
    monkeypatch.setattr(tekscan_export, "MAX_EXPORT_BYTES", 100)
    with pytest.raises(ExportError, match="fewer frames"):
        read(tmp_path, EXPORT)


def test_read_export_batches_must_have_same_shape(tmp_path, monkeypatch):
    monkeypatch.setattr(tekscan_export, "BATCH_CHARACTERS", 40)
    frames = "".join(f"Frame {n}\n{n},1\n2,B\n" for n in range(50))
    assert read(tmp_path, frames).compute_frame_sums().tolist() == [n + 3 for n in range(50)]
    with pytest.raises(ExportError, match="line 152 has 3 cells, not 2"):
        read(tmp_path, frames + "Frame 50\n1,2,3\n4,5,6\n" * 9)


def test_read_export_real_files_give_known_sums():
    walk = read_export(get_sample_path("tekscan/fscan_walk_left.asf"))
    assert walk.frames.shape == (48, 60, 21)
    assert walk.compute_frame_sums()[[0, -1]].tolist() == [32767, 33344]
    grips = [read_export(path) for path in sorted(get_sample_path("tekscan/grip").glob("*.csv"))]
    assert [g.compute_frame_sums()[0] for g in grips] == [
        45,
        116,
        265,
        343,
        481,
        572,
        954,
        968,
        1278,
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('Frame 1\n"1,234",0.5\n', [1234, 0.5]),
        ('Frame 1\n"1,234","0,5"\n', [1.234, 0.5]),
        ('Frame 1\n"1.234","2"\n', [1.234, 2]),
        ("Frame 1\n1,234.5\t1,000\n", [1234.5, 1000]),
        ("Frame 1\n1.234,5;1.000\n", [1234.5, 1000]),
        ("Frame 1\n1\u00a0234,5;1'000\n", [1234.5, 1000]),
        ("Frame 1\n1,234;0,000\n", [1.234, 0]),
        ("UNITS raw\nFrame 1\n1.234;7\n", [1234, 7]),
        ("ROWS 1\nFrame 1\n1,2\n,\n@@", [1, 2]),
        (",\nFrame 1,\n1,2\n\n@@,\n,\n", [1, 2]),
        ("Frame 1,,,Raw Sum=,,3\n1,2,,,,\n", [1, 2]),
        ("Frame 1,\n1,2,\n", [1, 2]),
        ("COLS 2\nFrame 1\n1,2,\n", [1, 2]),
    ],
)
def test_read_export_infers_separators_and_padding(tmp_path, content, expected):
    assert read(tmp_path, content).frames.tolist() == [[expected]]


def test_read_export_padded_line_between_frames_is_ignored(tmp_path):
    export = read(tmp_path, "Frame 1,\n1,2\n,\nFrame 2,\n3,4\n@@,\n")
    assert export.frames.tolist() == [[[1, 2]], [[3, 4]]]
