"""Reading a recorded trial without ROS: its record, robot config, policy and messages."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from separation.core.config import parse_yaml
from separation.core.errors import ConfigError, PolicyError
from separation.core.migrations import migrate_trial_record
from separation.hardware.robot_config import BUNDLED_ROBOTS, RobotConfig, load_bundled_robot
from separation.policies.runtime.policy_file import BUNDLED_POLICIES, Policy
from separation.registry import find_task
from separation.trials.bag import load_typestore
from separation.trials.decoding import decode_signal, get_stamp_ns, to_nanoseconds
from separation.trials.faults import UNFINISHED
from separation.trials.record import RECORD_FILE, Trial, load_trial
from separation.trials.run_config import POLICY_FILE, ROBOT_FILE
from separation.trials.storage import Storage, find_bags
from separation.trials.topics import (
    CLOCK,
    IMAGE,
    JOINTS,
    JSON,
    POLICY_TICK,
    POSE,
    TOPICS,
    TRIAL_STATUS,
)

ROBOT_ASSUMED = f"Using the bundled robot file. Put the run's file beside the bag as {ROBOT_FILE}."
_MAX_TIME_NS = 2**63


class Message(NamedTuple):
    topic: str
    """Without the namespace, such as "skin/taxels"."""
    time_ns: int
    """Measurement time on the run's clock, which is simulated time in lock-step."""
    value: Any
    """An array as `hardware.signals` describes it, or parsed JSON."""


@dataclass(frozen=True)
class Recording:
    """One trial in a bag. The recorder writes one per bag; `ros2 bag record` may write several."""

    storage: Storage
    trial: Trial
    namespace: str
    """ROS namespace of the run, with a trailing slash."""
    span_ns: tuple[int, int] = (0, _MAX_TIME_NS)
    """Half-open interval of receive times that belongs to this trial."""

    @property
    def path(self) -> Path:
        return self.storage.path

    @property
    def complete(self) -> bool:
        return self.trial.state == "ended" and not (
            self.storage.truncated and self.span_ns[1] == _MAX_TIME_NS
        )

    @cached_property
    def recorded_robot(self) -> RobotConfig | None:
        content = self.storage.read_attachment(ROBOT_FILE)
        if content is None:
            paths = filter(Path.is_file, self.storage.find_sibling_paths(ROBOT_FILE))
            content = next(map(Path.read_bytes, paths), None)
        return None if content is None else _parse_robot(content)

    @property
    def robot(self) -> RobotConfig:
        """The recorded robot config, or else the bundled one for the trial's policy or task."""
        return self.recorded_robot or _load_default_robot(self.trial.policy, self.trial.task)

    def iter_messages(self, topics: Collection[str] | None = None) -> Iterator[Message]:
        """Yield these topics, or every signal and JSON topic, in order of receipt."""
        if topics is None:
            topics = [n for n, t in TOPICS.items() if t.type in (JSON, JOINTS, IMAGE, POSE)]
        run_ns = self.trial.start_ns or 0
        for topic, received_ns, data in self.iter_raw_messages([*topics, CLOCK]):
            if topic == CLOCK:
                run_ns = to_nanoseconds(deserialize_message(data, TOPICS[CLOCK].type).clock)
                continue
            try:
                time_ns, value = self._decode_message(topic, data)
            except Exception:  # The decoders raise no common exception type.
                raise ConfigError(
                    f"{topic} in {self.path} is not what separation publishes for this robot. "
                    f"Put the run's {ROBOT_FILE} beside the bag, or record it again."
                ) from None
            yield Message(topic, time_ns or (run_ns if self.trial.lockstep else received_ns), value)

    def iter_raw_messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, bytes]]:
        names = {self.namespace + topic: topic for topic in topics}
        first_ns, last_ns = self.span_ns
        for name, received_ns, data in self.storage.iter_messages(names):
            if first_ns <= received_ns < last_ns:
                yield names[name], received_ns, data

    def _decode_message(self, topic: str, data: bytes) -> tuple[int | None, Any]:
        message_type = TOPICS[topic].type
        if message_type == JSON:
            value = json.loads(decode_string(data))
            return value.get("stamp_ns", value.get("command_ns")), value
        message = deserialize_message(data, message_type)
        return get_stamp_ns(message), decode_signal(self.robot, topic, message)


def read_bag(path: Path) -> Recording:
    """Open the single trial at `path`. A truncated bag is recovered into a subdirectory."""
    bags = find_bags(path)
    recordings = open_bag(bags[0]) if len(bags) == 1 else []
    if len(recordings) != 1:
        raise ConfigError(
            f"{path} holds {len(recordings or bags)} trials. Give the directory of one."
        )
    return recordings[0]


def open_bag(path: Path) -> list[Recording]:
    """Return the trials of one bag. Raises `ConfigError` if it is damaged or contains none."""
    storage = Storage(path)
    topics = storage.list_topics()
    namespaces = sorted(
        name.removesuffix(TRIAL_STATUS) for name in topics if name.endswith(f"/{TRIAL_STATUS}")
    )
    if (path / RECORD_FILE).exists():
        return [Recording(storage, load_trial(path), next(iter(namespaces), "/"))]
    usable = [namespace for namespace in namespaces if namespace + POLICY_TICK in topics]
    if not usable:
        missing = [POLICY_TICK] if namespaces else [TRIAL_STATUS]
        if not namespaces and not any(name.endswith(f"/{POLICY_TICK}") for name in topics):
            missing.append(POLICY_TICK)
        raise ConfigError(
            f"{path} lacks the topic{'s' * (len(missing) > 1)} {' and '.join(missing)}. "
            "Give a bag of a separation run, recorded with all its topics."
        )
    if not (
        recordings := [
            recording
            for namespace in usable
            for recording in _find_published_trials(storage, namespace)
        ]
    ):
        raise ConfigError(f"{path} has no trial on {TRIAL_STATUS}. Record while a trial runs.")
    return recordings


def load_recorded_policy(recording: Recording) -> Policy | None:
    """Return the policy with the trial's SHA-256, from beside the bag or bundled, or None."""
    trial = recording.trial
    for path in (
        *recording.storage.find_sibling_paths(POLICY_FILE),
        BUNDLED_POLICIES / f"{trial.policy}.onnx",
    ):
        with suppress(OSError, PolicyError):
            if (
                policy := _load_cached_policy(path, path.stat().st_mtime_ns)
            ).sha256 == trial.policy_sha256:
                return policy
    return None


def decode_string(data: bytes) -> str:
    """Return the text of a serialised std_msgs/String. Raises ValueError if it is not one."""
    return str(deserialize_message(data, JSON).data)


def deserialize_message(data: bytes, message_type: str) -> Any:
    """Decode CDR bytes. Raises ValueError if they are not a message of that type."""
    try:
        return load_typestore().deserialize_cdr(data, message_type)
    except Exception as error:  # The generated decoders raise no common exception type.
        raise ValueError(f"The data is not a {message_type}.") from error


def _find_published_trials(storage: Storage, namespace: str) -> list[Recording]:
    """Return a recording for each trial on `trial/status`, with its last published state."""
    trials: dict[str, Trial] = {}
    start_times_ns: dict[str, int] = {}
    for _, received_ns, data in storage.iter_messages([namespace + TRIAL_STATUS]):
        try:
            trial = Trial.model_validate(migrate_trial_record(json.loads(decode_string(data))))
        except (ValueError, IndexError, RecursionError):
            raise ConfigError(
                f"{TRIAL_STATUS} in {storage.path} is damaged, or from a later release. "
                "Upgrade separation, or record it again."
            ) from None
        trials[trial.id] = trial
        if trial.state != "ended":  # Skip an earlier trial's final, latched status.
            start_times_ns.setdefault(trial.id, received_ns)
    ids = list(start_times_ns) or list(trials)
    bounds_ns = [0, *list(start_times_ns.values())[1:], _MAX_TIME_NS]
    return [
        Recording(storage, _finalise_trial(trials[name]), namespace, (first_ns, last_ns))
        for name, first_ns, last_ns in zip(ids, bounds_ns, bounds_ns[1:], strict=False)
    ]


def _finalise_trial(trial: Trial) -> Trial:
    return trial.with_changes(state="ended") if trial.over else trial.with_fault(*UNFINISHED)


@lru_cache(maxsize=4)
def _load_cached_policy(path: Path, modified_ns: int) -> Policy:
    return Policy(path)


@lru_cache(maxsize=64)
def _parse_robot(content: bytes) -> RobotConfig:
    data = parse_yaml(content, ROBOT_FILE, "robot file")
    return RobotConfig.parse(data, f"The {ROBOT_FILE} recorded with a bag")


@lru_cache(maxsize=64)
def _load_default_robot(policy: str, task: str) -> RobotConfig:
    bundled_names = {path.stem for path in BUNDLED_ROBOTS.glob("*.yaml")}
    return load_bundled_robot(policy if policy in bundled_names else find_task(task).name)
