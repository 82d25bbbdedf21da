"""Check the viewer's frames against the messages in the bag."""

import numpy as np
import pytest

from separation.hardware import signals
from separation.hardware.robot_config import load_bundled_robot
from separation.registry import TASKS
from separation.trials.topics import POLICY_ESTIMATES, TRIAL_STATUS, TRUTH
from separation.viewer.colours import ALARM, ESTIMATE, GROUND_TRUTH, SENSOR
from separation.viewer.frame import SAFETY_STATE, compose_frame
from separation.viewer.playback import Playback
from separation.viewer.scene import UNKNOWN


def find_first_estimate(recording):
    """Return the tick of the first estimates, and the snapshot at that time."""
    messages = sorted(recording.iter_messages(), key=lambda message: message.time_ns)
    time_ns = next(m.time_ns for m in messages if m.topic == POLICY_ESTIMATES)
    snapshot = {m.topic: m.value for m in messages if m.time_ns <= time_ns}
    return round((time_ns - recording.trial.start_ns) / 50e6), snapshot


def create_renderer(recording):
    return TASKS[recording.trial.task].create_renderer(recording.robot)


def get_positions(frame):
    return {shape.name: shape.position_m for shape in frame.shapes}


def get_panel_points(frame, colour):
    """Return the vertices (n, 2) of all panel primitives in `colour`."""
    primitives = [primitive for primitive in frame.panel.primitives if primitive.colour == colour]
    return np.reshape([value for primitive in primitives for value in primitive.points], (-1, 2))


def test_pellet_frame_shows_estimate_and_ground_truth(bags):
    tick, snapshot = find_first_estimate(bags["pellets"])
    playback = Playback(bags["pellets"])
    frame, truth = playback.build_frame(tick), snapshot[TRUTH]
    assert frame.rows[0].estimate.split()[0] == str(np.argmax(snapshot[POLICY_ESTIMATES]["count"]))
    assert frame.rows[0].truth == str(truth["count"])
    assert sum(name.startswith("pellet") for name in get_positions(frame)) >= truth["count"]
    assert playback.build_frame(tick - 1).rows[0].estimate == UNKNOWN
    assert playback.build_frame(playback.tick_count - 1).rows[1].estimate in (
        "done",
        "unsure",
        "wrong",
    )


def test_regrasp_frame_shows_estimate_and_ground_truth(bags):
    tick, snapshot = find_first_estimate(bags["regrasp"])
    positions_m = get_positions(Playback(bags["regrasp"]).build_frame(tick))
    estimated_m = snapshot[POLICY_ESTIMATES]["centre_of_mass_m"][0]
    assert positions_m["belief"][0] == pytest.approx(estimated_m, abs=0.003)
    assert positions_m["truth"][0] == pytest.approx(snapshot[TRUTH]["centre_of_mass_m"], abs=0.003)
    # The bundled bar lies along y, with its centre at y = -0.11 and z = 0.115.
    _, y_m, z_m = snapshot[signals.ARM_POSE][:3]
    assert (positions_m["pad1"] + positions_m["pad-1"]) / 2 == pytest.approx(
        [y_m + 0.11, 0, z_m - 0.115]
    )


@pytest.mark.parametrize(("task", "part"), [("pellets", "hand3"), ("regrasp", "pad1")])
def test_compose_frame_without_ground_truth_uses_readings(bags, task, part):
    _, snapshot = find_first_estimate(bags[task])
    measured = {name: value for name, value in snapshot.items() if not name.startswith("sim/")}
    simulated, real = (compose_frame(create_renderer(bags[task]), m) for m in (snapshot, measured))
    # Allow 10 mm: joint offsets and the finger springs displace a pad by a few millimetres.
    assert get_positions(real)[part] == pytest.approx(get_positions(simulated)[part], abs=0.01)
    assert not [shape for shape in real.shapes if shape.colour == GROUND_TRUTH]
    assert not len(get_panel_points(real, GROUND_TRUTH))
    assert len(get_panel_points(real, ESTIMATE))
    assert real.rows[0].truth == UNKNOWN


@pytest.mark.parametrize("task", TASKS)
def test_compose_frame_hides_previous_trial_estimates(bags, task):
    _, snapshot = find_first_estimate(bags[task])
    later = snapshot[TRIAL_STATUS] | {"start_ns": snapshot[POLICY_ESTIMATES]["stamp_ns"] + 1}
    frame = compose_frame(create_renderer(bags[task]), snapshot | {TRIAL_STATUS: later})
    assert {row.estimate for row in frame.rows} == {UNKNOWN}


@pytest.mark.parametrize("task", TASKS)
def test_compose_frame_missing_or_nan_readings_are_drawn(task):
    robot = load_bundled_robot(task)
    renderer = TASKS[task].create_renderer(robot)
    assert compose_frame(renderer, {}).lines[0].text == "Unknown"
    broken = {name: np.full(shape, np.nan) for name, shape in robot.get_signal_shapes().items()}
    frame = compose_frame(renderer, broken | {SAFETY_STATE: {"fault": "A reading was not finite."}})
    assert frame.lines[0] == ("Safety", "Latched. A reading was not finite.", ALARM)
    assert len(get_panel_points(frame, ALARM))
    assert all(shape.is_background for shape in frame.shapes)


def test_pellet_panel_draws_first_taxel_row_at_bottom():
    renderer, centroids = TASKS["pellets"].create_renderer(load_bundled_robot("pellets")), []
    for corner in ((0, 0), (3, 3)):
        taxels_n = np.zeros((4, 4))
        taxels_n[corner] = 1
        centroids.append(
            get_panel_points(compose_frame(renderer, {signals.SKIN_TAXELS: taxels_n}), SENSOR).mean(
                axis=0
            )
        )
    assert np.sign(centroids[1] - centroids[0]).tolist() == [1, -1]


def test_regrasp_panel_arrow_follows_shear_direction():
    renderer, centroids = TASKS["regrasp"].create_renderer(load_bundled_robot("regrasp")), []
    for size_m in (-1e-4, 1e-4):
        shear_m = np.zeros((8, 6, 2))
        shear_m[4, 3] = size_m, 2 * size_m
        centroids.append(
            get_panel_points(compose_frame(renderer, {signals.GEL_SHEAR: shear_m}), SENSOR).mean(
                axis=0
            )
        )
    right, down = centroids[1] - centroids[0]
    assert right > 0
    assert down == pytest.approx(2 * right, rel=0.15)
