import numpy as np
import pytest
import torch

from separation.hardware.signals import TICK_S
from separation.policies.pellets import tactile_encoder
from separation.policies.pellets.dither import PERIOD_TICKS, RADIUS_M, CircularDither
from separation.policies.pellets.networks import SPARE_TICKS, Student
from separation.sim_bridge.pellets.model import NOMINAL
from separation.sim_bridge.pellets.randomisation import Randomisation

HAND = NOMINAL.scene.hand


def test_dither_path_is_closed_and_keeps_pad_gap_and_tilt():
    dither = CircularDither(6)
    dither.configure_motion(NOMINAL)
    actions = dither(torch.arange(float(PERIOD_TICKS))[:, None])[0].numpy()
    path_rad = actions.cumsum(axis=0) * HAND.limits.max_speed_rad_s * TICK_S
    assert path_rad[-1] == pytest.approx(0, abs=1e-6)
    assert np.abs(actions).max() < 0.8

    pads = [
        NOMINAL.fingers.compute_pad_poses(HAND.grasp.pinch_rad + q)
        for q in path_rad - path_rad.mean(0)
    ]
    thumb_m = np.array([(centres[1] - centres[0]) @ axes[0] for centres, axes in pads])
    across_m, apart_m, up_m = np.ptp(thumb_m, axis=0) / 2
    assert (across_m, up_m) == pytest.approx((RADIUS_M, RADIUS_M), rel=0.15)
    assert apart_m < 0.0002
    assert max(np.linalg.norm(axes[0, :, 1] - axes[1, :, 1]) for _, axes in pads) < 0.01


def compute_action(probabilities, tick):
    """Step a student with a constant keep action of 0.25 and drop action of -0.5, for goal 2."""
    student = Student(width=8, history=2).requires_grad_(False)
    for network in (student.actor, student.dropper, student.estimator):
        network[-1].weight.zero_()
    student.actor[-1].bias.fill_(0.25)
    student.dropper[-1].bias.copy_(torch.tensor([-0.5] * 6 + [0]))
    counts = torch.tensor(
        [probabilities.get(count, 1e-9) for count in range(tactile_encoder.COUNT_CLASSES)]
    )
    student.estimator[-1].bias[: tactile_encoder.COUNT_CLASSES] = counts.log()
    state = torch.zeros(1, student.state_size)
    state[0, student.history.state_size] = tick
    readings = torch.zeros(1, 6), torch.zeros(1, 6), torch.zeros(1, 4, 4)
    return student(*readings, torch.tensor([[2.0]]), state)[0][0, 0].item()


@pytest.mark.parametrize(
    ("probabilities", "tick", "action"),
    [
        ({3: 1}, SPARE_TICKS, -0.5),
        ({3: 1}, SPARE_TICKS - 1, 0.25),
        ({4: 1}, 0, -0.5),
        # GATE_GAIN squares the odds of 1:4, which gives a gate of 1/17.
        ({2: 0.8, 3: 0.2}, 50, 0.25 - 0.75 / 17),
        ({1: 0.5, 2: 0.5}, 50, 0.25),
        ({2: 0.999, 3: 0.001}, 50, 0),
        ({0: 0.5, 1: 0.5}, 50, 0),
    ],
)
def test_student_count_probabilities_select_drop_keep_or_zero_action(probabilities, tick, action):
    assert compute_action(probabilities, tick) == pytest.approx(action, abs=1e-4)


def test_augmentation_preserves_distances_and_renders_moved_contacts():
    generator, episodes = np.random.default_rng(0), 200
    points_m = np.zeros((2, episodes, 12, 2), np.float32)
    points_m[0, :, 0], points_m[1, :, 0] = (0.004, 0), (0.004, 0.001)
    forces_n = np.zeros((2, episodes, 12), np.float32)
    forces_n[..., 0] = 2
    moved_m = tactile_encoder._transform_points(points_m, generator)[:, :, 0]
    assert np.linalg.norm(moved_m[1] - moved_m[0], axis=1) == pytest.approx(0.001, rel=1e-3)

    points_m[:, :, 0] = moved_m
    taxels_n = tactile_encoder._render_taxels(
        points_m, forces_n, Randomisation(), generator, NOMINAL
    )
    row, col = np.divmod(taxels_n[0].argmax(axis=1), 4)
    strongest_m = 0.004 * (np.stack([col, row], axis=1) - 1.5)
    on_skin = np.abs(moved_m[0]).max(axis=1) < 0.007
    assert np.abs(strongest_m - moved_m[0])[on_skin].max() < 0.003
