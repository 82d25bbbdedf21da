import json
from pathlib import Path

import cv2
import pytest

from separation.cli.commands.skin import summarise_export
from separation.cli.commands.track import track_markers
from separation.core.errors import SeparationError
from separation.sim_bridge.emulators.marker_image import MarkerRenderer, compute_grid_centres


@pytest.fixture(autouse=True)
def input_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("gel 100%d.png", "gel.jpg"):
        cv2.imwrite(name, MarkerRenderer().render(compute_grid_centres(7, 9, 30)))
    Path("press.csv").write_text("Frame 1\n1,2,B\n3,4,5\nFrame 2\n0,0,B\n0,0,0\n@@\n")


@pytest.mark.parametrize(
    ("command", "name", "expected"),
    [
        (track_markers, "gel 100%d.png", {"frames": 1, "rows": 7, "cols": 9, "markers": 63}),
        (track_markers, "gel.jpg", {"frames": 1, "rows": 7, "cols": 9, "markers": 63}),
        (summarise_export, "press.csv", {"frames": 2, "rows": 2, "cols": 3, "frame_sums": [15, 0]}),
    ],
)
def test_track_and_skin_json_prints_one_object_and_writes_no_file(capfd, command, name, expected):
    before = set(Path().iterdir())
    command(Path(name), json=True)
    assert json.loads(capfd.readouterr().out).items() >= expected.items()
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    ("command", "name", "stem"),
    [(track_markers, "gel.jpg", "gel-markers"), (summarise_export, "press.csv", "press-skin")],
)
def test_track_and_skin_image_never_overwrites_file(command, name, stem):
    existing_path = Path(f"{stem}.png")
    existing_path.write_text("mine")
    command(Path(name))
    assert cv2.imread(f"{stem}-2.png").std() > 10
    with pytest.raises(SeparationError, match="exists"):
        command(Path(name), picture=existing_path)
    assert existing_path.read_text() == "mine"


@pytest.mark.parametrize(
    ("command", "name", "message"),
    [
        (track_markers, "absent.avi", "no file"),
        (track_markers, "press.csv", "no image"),
        (summarise_export, "absent.csv", "No such file"),
        (summarise_export, "gel.jpg", "Frame"),
    ],
)
def test_track_and_skin_invalid_file_error_names_file(command, name, message):
    with pytest.raises(SeparationError, match=f"{name}.*{message}|{message}.*{name}"):
        command(Path(name))
