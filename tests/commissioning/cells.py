"""Emulated cells with robot files, a small policy, and an operator who follows the prompts."""

import json
import threading
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import onnx

from separation.core.config import dump_yaml
from separation.hardware import lift, signals
from separation.hardware.devices import Reading
from separation.hardware.robot_config import RobotConfig, load_bundled_robot
from separation.sim_bridge.emulators.registry import build_emulators
from tests.hardware.drivers.bench import KinematicWorld

SQUEEZE_RAD = np.array(load_bundled_robot("pellets").hand.grasp.squeeze_rad)


class Hand:
    """A custom hand driver that writes any target it receives to `command_log_path`."""

    def __init__(self, command_log_path, joints_rad):
        self.command_log_path, self.joints_rad = command_log_path, np.array(joints_rad)

    def read(self):
        return Reading(time.monotonic(), {signals.HAND_JOINTS: self.joints_rad})

    def target(self):
        return self.joints_rad

    def send(self, target):
        np.save(self.command_log_path, target)

    def stop(self): ...

    def close(self): ...


class World(KinematicWorld):
    """A kinematic world whose gel markers spread as the pads close on a bar, as on a real gel."""

    bar_m = 0.0
    skin_noise_n = 0.0

    def __init__(self):
        super().__init__(opening_m=97 * 0.00037)
        self.at["arm"] = np.array([-0.45, -0.11, 0.13])
        self.pitch_rad = np.pi
        self._random = np.random.default_rng(0)

    def read_sensors(self, device):
        if device == "skin":
            noise_n = self._random.normal(0, self.skin_noise_n, (4, 4))
            return {signals.SKIN_TAXELS: self.taxels_n + noise_n}
        if device == "gel":
            outwards = np.stack(np.meshgrid(np.linspace(-1, 1, 6), np.linspace(-1, 1, 8)), axis=2)
            pressed_m = max(self.bar_m - self.at["gripper"][0], 0)
            return {signals.GEL_SHEAR: self.shear_m + 0.15 * pressed_m * outwards}
        sensed = super().read_sensors(device)
        if device == "arm":
            # Pitch the tool about y, then yaw it so that its x axis lies along the bundled bar.
            sin, cos = np.sin(self.pitch_rad / 2), np.cos(self.pitch_rad / 2)
            sensed[signals.ARM_POSE][3:] = np.array([sin, sin, -cos, cos]) / np.sqrt(2)
        return sensed

    def apply_prompt(self, prompt):
        """Apply to the skin and the gel the touch that `prompt` asks the operator for."""
        taxels_n, shear_m = np.zeros((4, 4)), np.zeros((8, 6, 2))
        if "Stroke" in prompt:
            taxels_n[:] = 0.5
        elif "right edge" in prompt:
            taxels_n[1:3, 3] = 0.6, 0.4
        elif "lower edge" in prompt:
            taxels_n[3, 1:3] = 0.4, 0.6
        elif "drag it along" in prompt:
            shear_m[:] = 3e-4, 5e-5
        elif "Drag the gel down" in prompt:
            shear_m[:] = -5e-5, 3e-4
        self.taxels_n, self.shear_m = taxels_n, shear_m


@contextmanager
def emulate_cell(name, config_directory, only=None):
    """Emulate the bundled robot `name`, or its sections in `only`, with a stub `policy.onnx`."""
    content = load_bundled_robot(name).model_dump(mode="json", exclude_none=True)
    content |= {"policy": "policy.onnx", "timeouts": {"reading_s": 1.0}}
    for section in set(load_bundled_robot(name).list_devices()) - set(only or content):
        del content[section]
    write_policy(config_directory / "policy.onnx", content["task"])
    if "hand" in content:
        keys = {
            "command_log_path": str(config_directory / "sent.npy"),
            "joints_rad": SQUEEZE_RAD.tolist(),
        }
        content["hand"]["driver"] = {"name": "tests.commissioning.cells:Hand", **keys}
    world, path = World(), config_directory / "cell.yaml"
    emulators = build_emulators(
        RobotConfig.parse(content, name), world, threading.Lock(), config_directory
    )

    def save():
        path.write_text(dump_yaml(content))
        return path

    with ExitStack() as stack:
        for section, emulator in emulators.items():
            content[section]["driver"] = stack.enter_context(emulator).driver
        # Stream far above the minimum rate, so that a loaded machine still reaches that minimum.
        if "gel" in emulators:
            emulators["gel"].rate_hz = 80
        yield SimpleNamespace(world=world, content=content, save=save, path=save(), **emulators)


def write_policy(path, task, ranges=None):
    """Write a policy that only holds still, with the metadata of a trained one."""
    meta = {"version": 1, "task": task, "summary": "", "recipe": {}, "seed": 0, "commit": ""}
    if task == "pellets":
        joints = (SQUEEZE_RAD - 0.2, SQUEEZE_RAD + 0.2)
        default_ranges = {signals.HAND_JOINTS: joints, signals.HAND_TARGET: joints}
        default_ranges[signals.SKIN_TAXELS] = (np.full((4, 4), -0.1), np.full((4, 4), 2.0))
        meta |= {"joint_names": load_bundled_robot(task).hand.joint_names, "targets": [1]}
    else:
        default_ranges = {
            lift.SHEAR_SAMPLES: (np.full((11, 8, 6, 2), -1e-3), np.full((11, 8, 6, 2), 1e-3))
        }
        constraints = {"force_range_n": [1.0, 4.0], "count_force_n": 0.999}
        meta["settings"] = {"scene": "heavy-bar", "law": constraints, "stable_above": 0.5}
    ranges = default_ranges | (ranges or {})
    inputs = {name: low.shape for name, (low, _) in ranges.items()}
    zeros = {name: [0.0] * int(np.prod(shape)) for name, shape in inputs.items()}
    zero_action = [0.0] * (len(SQUEEZE_RAD) if task == "pellets" else 2)
    outputs = {"action": zero_action, "next_state": [0.0]}
    meta |= {
        "action": {"scale": [1.0] * len(zero_action), "offset": zero_action},
        "inputs": inputs,
        "ranges": {name: [end.ravel().tolist() for end in ends] for name, ends in ranges.items()},
        "reference": {"inputs": zeros | {"state": [0.0]}, "outputs": outputs},
    }

    def create_tensor_info(name, shape):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])

    graph = onnx.helper.make_graph(
        [
            onnx.helper.make_node("Concat", ["state"] * len(zero_action), ["action"], axis=1),
            onnx.helper.make_node("Identity", ["state"], ["next_state"]),
        ],
        "policy",
        [create_tensor_info(name, shape) for name, shape in (inputs | {"state": (1,)}).items()],
        [create_tensor_info(name, (len(values),)) for name, values in outputs.items()],
    )
    opset = onnx.helper.make_opsetid("", 18)
    model = onnx.helper.make_model(graph, ir_version=10, opset_imports=[opset])
    onnx.helper.set_model_props(model, {"separation": json.dumps(meta)})
    onnx.save(model, path)
