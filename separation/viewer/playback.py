"""Playback of a recorded trial as one viewer frame per control tick."""

import time
from typing import TYPE_CHECKING, Any, NoReturn

from separation.core.errors import ConfigError
from separation.hardware.signals import TICK_S
from separation.policies.runtime.step_scheduler import TICK_NS
from separation.registry import find_task
from separation.trials.reading import Recording
from separation.trials.topics import TRIAL_STATUS
from separation.viewer.frame import JSON_TOPICS, Frame, compose_frame

if TYPE_CHECKING:
    from separation.viewer.web_viewer import WebViewer


class Playback:
    def __init__(self, recording: Recording) -> None:
        trial = recording.trial
        self.renderer = find_task(trial.task).create_renderer(recording.robot)
        messages = [
            message
            for message in recording.iter_messages([*self.renderer.topics, *JSON_TOPICS])
            if message.topic != TRIAL_STATUS or message.value.get("id") == trial.id
        ]
        sensor_times_ns = [m.time_ns for m in messages if m.topic in self.renderer.topics]
        if not sensor_times_ns:
            raise ConfigError(
                f"{recording.path} has no messages on {', '.join(self.renderer.topics)}. "
                "Give a trial that started."
            )
        messages.sort(key=lambda message: message.time_ns)
        start_ns = trial.start_ns or min(sensor_times_ns)
        latest: dict[str, Any] = {}
        snapshots = {}
        for topic, time_ns, value in messages:
            latest[topic] = value
            snapshots[max(0, -((start_ns - time_ns) // TICK_NS))] = dict(latest)
        # Use trial.json for the last frame: unlike the bag, it reflects a kill or a later label.
        snapshots[max(snapshots)][TRIAL_STATUS] = trial.model_dump()
        self._snapshots = snapshots
        self.tick_count = max(snapshots) + 1

    def build_frame(self, tick: int) -> Frame:
        while tick > 0 and tick not in self._snapshots:
            tick -= 1
        return compose_frame(self.renderer, self._snapshots.get(tick, {}))


def run_playback(playback: Playback, viewer: "WebViewer") -> NoReturn:
    """Play the trial in a real-time loop. Moving the time slider pauses it and seeks."""
    duration_s = round(max(playback.tick_count - 1, 1) * TICK_S, 2)
    slider: Any = viewer.gui.add_slider("Time, s", 0.0, duration_s, TICK_S, 0.0)
    playing: Any = viewer.gui.add_checkbox("Play", True)

    @slider.on_update
    async def pause_playback(event: Any) -> None:
        if event.client is not None:
            playing.value = False

    shown_tick, wall_tick = None, time.monotonic() // TICK_S
    while True:
        time.sleep(TICK_S - time.monotonic() % TICK_S)
        previous_wall_tick, wall_tick = wall_tick, time.monotonic() // TICK_S
        tick = min(max(round(slider.value / TICK_S), 0), playback.tick_count - 1)
        if playing.value and viewer.has_clients:
            tick = (tick + int(wall_tick - previous_wall_tick)) % playback.tick_count
            slider.value = round(tick * TICK_S, 2)
        if tick != shown_tick:
            viewer.show_frame(playback.build_frame(tick))
            shown_tick = tick
