"""`separation view`, in a browser and as a video, where ROS cannot be imported."""

import shutil
import socket
from contextlib import ExitStack, suppress
from io import BytesIO

import av
import numpy as np
import psutil
import pytest
from PIL import Image

from separation.cli.main import main
from separation.trials.bag import METADATA_FILE
from separation.trials.faults import UNFINISHED
from separation.trials.reading import read_bag
from separation.trials.record import save_trial
from separation.viewer.playback import Playback
from separation.viewer.web_viewer import HOST, PORT
from tests.browser import open_browser
from tests.graph import Run, wait_until
from tests.viewer.runs import (
    MARKUP,
    build_command_without,
    list_listening_addresses,
    parse_viewer_url,
    read_table,
)


def count_orange_pixels(image):
    red, green, blue = np.moveaxis(np.asarray(image.convert("RGB"), int), -1, 0)
    return int(((red > green + 40) & (green > blue + 30)).sum())


def test_view_plays_bag_in_browser(bags):
    playback = Playback(bags["pellets"])
    with ExitStack() as stack, open_browser(760, 480) as session:
        with suppress(OSError):  # The port is in use already, which is all that the test needs.
            stack.enter_context(socket.create_server((HOST, PORT)))
        with Run("view", bags["pellets"].path, command=build_command_without("rclpy")) as run:
            url, page = parse_viewer_url(run.process.stdout.readline()), session.page
            ((host, port),) = list_listening_addresses(psutil.Process(run.process.pid))
            assert (host, url) == ("127.0.0.1", f"http://127.0.0.1:{port}")
            assert port != PORT
            page.goto(url)
            wait_until(lambda: read_table(page, "status").get("Phase") == ["separate"])

            track = page.locator(".mantine-Slider-track").first
            track.click(position={"x": 5, "y": 1}, force=True)
            wait_until(lambda: not page.get_by_role("checkbox").first.is_checked())
            for time_s in (1.5, 0.2):
                frame = playback.build_frame(round(time_s * 20))
                field = page.locator("input[type=text]:visible").first
                field.fill(str(time_s))
                field.press("Enter")
                lines = {line.label: [line.text] for line in frame.lines}
                wait_until(lambda lines=lines: read_table(page, "status") == lines)
            assert lines["Phase"] == ["close"]
            assert read_table(page, "beliefs")["Pellets"] == list(frame.rows[0][1:])
            assert page.locator("#panel polygon").count() > 16
            assert MARKUP in lines["Trial"][0]
            assert page.locator("#status :is(script, img, b, strong)").count() == 0

            scene = {"x": 60, "y": 200, "width": 260, "height": 200}
            wait_until(
                lambda: count_orange_pixels(Image.open(BytesIO(page.screenshot(clip=scene)))) > 100
            )
            assert session.errors == []
            assert session.list_requested_hosts() == {"127.0.0.1"}
            assert run.wait_for_exit(interrupt=True)[0] == 130
            assert run.stderr == ""


def test_view_video_has_frame_per_tick_and_never_overwrites(bags, tmp_path, capsys):
    path, recording = tmp_path / "trial.mp4", bags["pellets"]
    with Run(
        "view", recording.path, "--video", path, command=build_command_without("rclpy")
    ) as run:
        assert run.wait_for_exit() == (0, f"{path}\n")
    with av.open(path) as file:
        frames = list(file.decode(video=0))
    assert len(frames) == pytest.approx(recording.trial.ticks, abs=2)
    assert frames[20].time == pytest.approx(1.0)
    # Pellets appear in the scene as the hand closes.
    empty, grasping = (frames[tick].to_image().crop((0, 0, 880, 720)) for tick in (0, 10))
    assert count_orange_pixels(empty) == 0 < count_orange_pixels(grasping)

    content = path.read_bytes()
    assert main(["view", str(recording.path), "--video", str(path)]) == 1
    assert "exists already" in capsys.readouterr().err
    assert path.read_bytes() == content


def test_playback_killed_trial_shows_unfinished_fault(bags, tmp_path):
    bag = shutil.copytree(bags["regrasp"].path, tmp_path / "trial-0001")
    (bag / METADATA_FILE).unlink()
    save_trial(
        bag, bags["regrasp"].trial.with_changes(state="running", success=None, start_ns=None)
    )
    playback = Playback(read_bag(bag))
    assert UNFINISHED.message in playback.build_frame(playback.tick_count - 1).lines[-1].text
    assert playback.tick_count == pytest.approx(bags["regrasp"].trial.ticks, abs=3)


@pytest.mark.parametrize(
    ("name", "cause"), [("trial.avi", "End its name in .mp4"), ("no/trial.mp4", "Cannot write to")]
)
def test_view_invalid_video_path_exits_with_one_line_error(bags, tmp_path, capsys, name, cause):
    assert main(["view", str(bags["pellets"].path), "--video", str(tmp_path / name)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not list(tmp_path.iterdir())
