"""`separation view`: play a recorded trial in the browser, or save it as a video."""

from contextlib import closing
from pathlib import Path

import tyro

from separation.core.config import expand_user_path
from separation.viewer import require_viewer


def play_trial(bag: tyro.conf.Positional[Path], video: Path | None = None) -> None:
    """Play a recorded trial in the browser, on this machine only. Needs no ROS.

    Args:
        bag: The directory of one trial.
        video: Save the trial as this new .mp4 file instead. Needs no display.
    """
    require_viewer()
    from separation.trials.reading import read_bag
    from separation.viewer.playback import Playback, run_playback

    playback = Playback(read_bag(bag))
    if video:
        from separation.viewer.video import save_video

        save_video(playback, expand_user_path(video))
        print(video)
        return
    from separation.viewer.web_viewer import WebViewer

    with closing(WebViewer(playback.renderer.camera)) as viewer:
        print(f"Watch at {viewer.url} (Ctrl-C ends it)", flush=True)
        run_playback(playback, viewer)
