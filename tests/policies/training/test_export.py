"""The exported graph must reproduce the network's frame stack, normaliser and recurrent state."""

import numpy as np
import onnx
import pytest
import torch

from separation.core.errors import PolicyError, StorageError
from separation.policies.pellets.controller import INPUTS
from separation.policies.pellets.networks import Student
from separation.policies.pellets.rollout import create_action_scaling
from separation.policies.runtime.metadata import Description
from separation.policies.training import export
from separation.sim_bridge.pellets.model import NOMINAL
from tests.policies.file_size_limit import limit_file_size

TICKS, EPISODES = 6, 5


@pytest.fixture(scope="module")
def episodes():
    """Raw readings (ticks, episodes, ...), with taxels of mean 5 and deviation 0.1."""
    generator = np.random.default_rng(0)
    shape = (TICKS, EPISODES)
    values = (
        generator.normal(0.5, 0.1, (*shape, 6)),
        generator.normal(0.5, 0.1, (*shape, 6)),
        generator.normal(5, 0.1, (*shape, 4, 4)),
        np.broadcast_to(generator.integers(1, 4, (EPISODES, 1)), (*shape, 1)),
    )
    return {name: v.astype(np.float32) for name, v in zip(INPUTS, values, strict=True)}


@torch.no_grad()
def compute_states(student, episodes):
    states = [torch.zeros(len(episodes["goal"][0]), student.state_size)]
    for tick in zip(*episodes.values(), strict=True):
        states.append(student(*map(torch.from_numpy, tick), states[-1])[-1])
    return torch.stack(states)


@torch.no_grad()
def collect_steps(student, episodes):
    """Return the student's outputs for every tick, as a training rollout stores them."""
    inputs = {name: torch.from_numpy(values) for name, values in episodes.items()}
    steps = [
        student.forward_step(*tick)
        for tick in zip(*inputs.values(), compute_states(student, episodes)[:-1], strict=True)
    ]
    return inputs | {name: torch.stack([step[name] for step in steps]) for name in steps[0]}


@pytest.fixture(scope="module")
def student(episodes):
    torch.manual_seed(0)
    student = Student(width=8, history=3)
    student.dither.configure_motion(NOMINAL)
    student.normaliser.fit(
        student.features(collect_steps(student, episodes)["window"].flatten(0, 1))
    )
    return student


def export_to(path, student, episodes):
    description = Description(
        task="pellets",
        summary="Untrained",
        joint_names=NOMINAL.scene.hand.joint_names,
        action=create_action_scaling(),
        state_layout=student.state_layout,
        recipe={},
        seed=0,
    )
    samples = {name: np.concatenate(values) for name, values in episodes.items()}
    states = compute_states(student, episodes)[:-1].flatten(0, 1).numpy()
    names = ("action", "count", "contact_map")
    return export.export_policy(student, path, description, samples, states, names)


@pytest.fixture(scope="module")
def policy(student, episodes, tmp_path_factory):
    return export_to(tmp_path_factory.mktemp("export") / "mine.onnx", student, episodes)


def test_frame_stack_matches_expected_order_in_training_and_export(student, policy):
    def create_frame(step):
        return [step] * 6 + [-step] * 6 + [10 * step + taxel / 16 for taxel in range(16)]

    frames = np.float32([create_frame(1), create_frame(2), create_frame(3), create_frame(4)])[
        :, None
    ]
    parts = frames[..., :6], frames[..., 6:12], frames[..., 12:].reshape(4, 1, 4, 4)
    readings = dict(zip(INPUTS, (*parts, np.ones((4, 1, 1), np.float32)), strict=True))
    in_training, state = collect_steps(student, readings)["window"], policy.initial_state()
    for tick, steps in enumerate([(1, 1, 1), (1, 1, 2), (1, 2, 3), (2, 3, 4)]):
        _, state = policy.step({name: values[tick] for name, values in readings.items()}, state)
        expected = [create_frame(step) for step in steps]
        assert in_training[tick, 0].tolist() == expected
        assert state[0, 1:337].reshape(12, 28)[-3:].tolist() == expected
    assert list(policy.meta.state_layout.items())[:2] == [("started", (1,)), ("history", (12, 28))]


def test_exported_policy_matches_forward_sequence(student, policy, episodes):
    ticks = collect_steps(student, episodes) | {
        "observation_mask": torch.ones(TICKS, EPISODES, dtype=bool),
        "tick": torch.arange(float(TICKS))[:, None, None].expand(-1, EPISODES, 1),
    }
    with torch.no_grad():
        heads = student.forward_sequence(ticks)
    actions, counts = heads["action"].clamp(-1, 1), heads["count_logits"]
    state = policy.initial_state(EPISODES)
    for tick, (action, count) in enumerate(zip(actions.split(5), counts.split(5), strict=True)):
        outputs, state = policy.step({name: v[tick] for name, v in episodes.items()}, state)
        assert outputs["action"] == pytest.approx(action.numpy(), abs=1e-5)
        assert outputs["count"] == pytest.approx(count.softmax(1).numpy(), abs=1e-5)
    assert [path.name for path in policy.path.parent.iterdir()] == ["mine.onnx"]
    assert policy.meta.ranges["skin/taxels"][0][0] == episodes["skin/taxels"][..., 0, 0].min()


@pytest.mark.parametrize(
    ("lost", "left_at"), [("normaliser.mean", 0), ("normaliser.deviation", 1), ("actor.2.bias", 0)]
)
def test_export_policy_missing_weights_raises_and_keeps_existing_file(
    student, policy, episodes, tmp_path, monkeypatch, lost, left_at
):
    model = onnx.load(policy.path)
    (weights,) = (item for item in model.graph.initializer if item.name == lost)
    weights.raw_data = np.full(weights.dims, left_at, np.float32).tobytes()
    monkeypatch.setattr(export, "_convert_to_onnx", lambda *_: model)
    (path := tmp_path / "mine.onnx").write_bytes(b"earlier")
    with pytest.raises(PolicyError, match="differs from the trained network"):
        export_to(path, student, episodes)
    assert [item.read_bytes() for item in tmp_path.iterdir()] == [b"earlier"]


@pytest.mark.parametrize("error", [2e-5, 5e-5])
def test_export_policy_float32_rounding_error_is_accepted(
    student, policy, episodes, tmp_path, monkeypatch, error
):
    model = onnx.load(policy.path)
    for item in model.graph.initializer:
        if item.name in ("actor.2.bias", "dropper.2.bias"):
            item.raw_data = (onnx.numpy_helper.to_array(item) + np.float32(error)).tobytes()
    monkeypatch.setattr(export, "_convert_to_onnx", lambda *_: model)
    exported = export_to(tmp_path / "mine.onnx", student, episodes)
    inputs, state = {name: v[0] for name, v in episodes.items()}, policy.initial_state(EPISODES)
    actual, expected = (item.step(inputs, state)[0]["action"] for item in (exported, policy))
    assert np.abs(actual - expected).max() == pytest.approx(error, rel=0.1)


def test_export_policy_failed_write_raises_storage_error_and_leaves_no_file(
    student, policy, episodes, tmp_path, monkeypatch
):
    monkeypatch.setattr(export, "_convert_to_onnx", lambda *_: onnx.load(policy.path))
    with limit_file_size(50_000), pytest.raises(StorageError, match=r"mine\.onnx"):
        export_to(tmp_path / "mine.onnx", student, episodes)
    assert not list(tmp_path.iterdir())
