"""Load, check and run a policy file. Needs onnxruntime, not torch."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime

from separation.core.config import expand_user_path
from separation.core.errors import PolicyError
from separation.core.migrations import check_version
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import RATE_HZ, Array, Signals
from separation.policies.runtime.controller import check_target
from separation.policies.runtime.metadata import (
    FORMAT_VERSION,
    METADATA_KEY,
    NEXT_STATE,
    STATE,
    Metadata,
)

BUNDLED_POLICIES = Path(__file__).parents[1] / "shipped"
MAX_FILE_BYTES, MAX_METADATA_BYTES = 256 * 2**20, 4 * 2**20
REFERENCE_TOLERANCE = 1e-4
"""Tolerance on the stored reference output, which covers rounding differences between CPUs."""
_REMEDY = "Copy it again, or export one with `separation train`."
_EXTERNAL_DATA_DIRECTORY_KEY = "session.model_external_initializers_file_folder_path"


def list_bundled_policies() -> list[str]:
    return sorted(path.stem for path in BUNDLED_POLICIES.glob("*.onnx"))


def find_policy(name_or_path: str | Path, directory: Path = Path()) -> Path:
    """Return the path of a bundled policy name, or of a path relative to `directory`."""
    if str(name_or_path) in list_bundled_policies():
        return BUNDLED_POLICIES / f"{name_or_path}.onnx"
    path = directory / expand_user_path(name_or_path)
    if not path.is_file():
        raise PolicyError(
            f"There is no policy file {path}. Give the path of an .onnx file, or one of: "
            f"{', '.join(list_bundled_policies())}."
        )
    return path


def create_session(model: bytes, path: Path | None = None) -> onnxruntime.InferenceSession:
    """Return a single-threaded CPU session for a serialised ONNX model, read from `path`."""
    options = onnxruntime.SessionOptions()
    # Networks this small are fastest on one thread, and idle worker threads would busy-wait.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    if path:
        # Set the external data directory to a regular file, so that external weights fail to load.
        # `Policy.sha256` would not cover them.
        options.add_session_config_entry(_EXTERNAL_DATA_DIRECTORY_KEY, str(path.absolute()))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Policy:
    """A loaded policy file: maps raw readings and a state to outputs and the next state."""

    def __init__(self, name_or_path: str | Path) -> None:
        self.path = find_policy(name_or_path)
        if self.path.stat().st_size > MAX_FILE_BYTES:
            raise PolicyError(
                f"{self.path} is over {MAX_FILE_BYTES >> 20} MB, the limit for a policy file. "
                "Check the path."
            )
        try:
            content = self.path.read_bytes()
        except OSError as error:
            raise PolicyError(
                f"Cannot read {self.path}: {error.strerror}. Check its permissions."
            ) from None
        self.sha256 = hashlib.sha256(content).hexdigest()
        try:
            self._session = create_session(content, self.path)
        except Exception as error:  # onnxruntime's errors have no narrower base class.
            raise PolicyError(f"{self.path} {_describe_load_error(content, error)}") from None
        self.meta = self._read_metadata()
        self._output_names = [output.name for output in self._session.get_outputs()]
        self._has_fixed_batch = any(
            graph_input.shape[:1] == [1] for graph_input in self._session.get_inputs()
        )
        self._verify_reference()

    @property
    def name(self) -> str:
        return self.path.stem

    def initial_state(self, batch: int = 1) -> Array:
        """Return the recurrent state (batch, state size) at the start of an episode."""
        return np.zeros((batch, len(self.meta.reference.inputs[STATE])), np.float32)

    def step(self, inputs: Mapping[str, Array], state: Array) -> tuple[Signals, Array]:
        """Run a batch. Returns the action and the estimates by name, and the next state."""
        feed = {name: np.asarray(inputs[name], np.float32) for name in self.meta.inputs}
        feed[STATE] = state
        # Run one row at a time if a graph optimiser has made the batch size a constant.
        if self._has_fixed_batch and len(state) > 1:
            rows = ({name: feed[name][[row]] for name in feed} for row in range(len(state)))
            results = [self._session.run(self._output_names, row) for row in rows]
            values = list(map(np.concatenate, zip(*results, strict=True)))
        else:
            values = self._session.run(self._output_names, feed)
        outputs = dict(zip(self._output_names, values, strict=True))
        return outputs, outputs.pop(NEXT_STATE)

    def check_compatibility(self, robot: RobotConfig) -> None:
        """Raise `PolicyError` if the task, rate or signal shapes differ from those of `robot`."""
        if self.meta.task != robot.task:
            raise PolicyError(
                f"The policy {self.name} is for the task {self.meta.task}, not {robot.task}. "
                f"Choose a {robot.task} policy; `separation policies` lists them."
            )
        if self.meta.rate_hz != RATE_HZ:
            raise PolicyError(
                f"The policy {self.name} was trained at {self.meta.rate_hz:g} Hz, but runs at "
                f"{RATE_HZ} Hz. Retrain it at that rate."
            )
        for name, shape in robot.get_signal_shapes().items():
            if self.meta.inputs.get(name, shape) != shape:
                raise PolicyError(
                    f"The policy {self.name} expects {name} with shape {self.meta.inputs[name]}, "
                    f"but the robot file gives {shape}. Correct it, or train for this robot."
                )

    def check_target(self, target: int | None) -> None:
        check_target(self.name, self.meta.targets, target)

    def _read_metadata(self) -> Metadata:
        text = self._session.get_modelmeta().custom_metadata_map.get(METADATA_KEY)
        if text is None:
            raise PolicyError(
                f"{self.path} is an ONNX model without separation's metadata. "
                "Export a policy with `separation train`."
            )
        if len(text) > MAX_METADATA_BYTES:
            raise PolicyError(
                f"The metadata in {self.path} is over {MAX_METADATA_BYTES >> 20} MB. {_REMEDY}"
            )
        try:
            data = json.loads(text)
            check_version(data, str(self.path), FORMAT_VERSION, PolicyError)
            return Metadata.model_validate(data)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise PolicyError(f"The metadata in {self.path} is damaged. {_REMEDY}") from None

    def _verify_reference(self) -> None:
        reference = self.meta.reference
        try:
            inputs = {
                name: np.reshape(reference.inputs[name], (1, *shape))
                for name, shape in self.meta.inputs.items()
            }
            outputs, state = self.step(inputs, np.array([reference.inputs[STATE]], np.float32))
            outputs[NEXT_STATE] = state
            matches = all(
                np.allclose(outputs[name].ravel(), values, REFERENCE_TOLERANCE, REFERENCE_TOLERANCE)
                for name, values in reference.outputs.items()
            )
        except Exception:  # onnxruntime raises various errors if graph and metadata disagree.
            matches = False
        if not matches:
            raise PolicyError(
                f"{self.path} does not reproduce its stored reference output, so it is damaged, "
                f"quantised or edited. {_REMEDY}"
            )


def _describe_load_error(content: bytes, error: Exception) -> str:
    """Return the cause and remedy for a file that ONNX Runtime rejected with `error`."""
    if content.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer. Fetch the file with `git lfs pull`."
    if content.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        return "is an archive or a PyTorch checkpoint, not ONNX. Give the exported .onnx file."
    message = str(error).lower()
    if "external" in message:
        return (
            "keeps its weights in an external data file. Save it as one file, with "
            "onnx.save(onnx.load(PATH), NEW_PATH)."
        )
    if any(cause in message for cause in ("ir version", "opset", "no op", "not a registered")):
        return (
            f"uses an ONNX version or operator that onnxruntime {onnxruntime.__version__} lacks. "
            "Upgrade onnxruntime, or use the file as `separation train` exported it."
        )
    return f"is truncated or is not ONNX. {_REMEDY}"
