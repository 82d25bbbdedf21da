"""`separation replay`: replay a bag's inputs through a policy."""

from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tyro

from separation.cli.output import print_message, print_table
from separation.core.config import expand_user_path
from separation.core.errors import ConfigError, SeparationError

if TYPE_CHECKING:
    from separation.policies.runtime.policy_file import Policy
    from separation.trials.reading import Recording


def replay_bags(
    bag: tyro.conf.Positional[Path], policy: str | None = None, json: bool = False
) -> None:
    """Run the controller on the recorded inputs, and compare its commands with the recorded ones.

    Args:
        bag: A trial directory, a run directory, or a bag from another recorder.
        policy: Bundled policy name or .onnx file; by default the recorded policy.
        json: Print the result as one JSON object.
    """
    from separation.policies.runtime.policy_file import Policy
    from separation.trials.storage import find_bags

    trials, problems = _replay_recordings(
        find_bags(expand_user_path(bag)), Policy(policy) if policy else None
    )
    for line in problems if trials else problems[:-1]:
        print_message(line)
    if not trials:
        raise ConfigError(problems[-1])
    if json:
        result = {
            "ticks": sum(trial["ticks"] for trial in trials),
            "max_command_difference": max(trial["max_command_difference"] for trial in trials),
        }
        print(dumps(result | {"trials": trials, "problems": problems}))
    elif len(trials) == 1:
        _print_trial(trials[0])
    else:
        rows = [
            [t["id"], str(t["ticks"]), _format_max_difference(t), _format_comparison(t)]
            for t in trials
        ]
        print_table([["Trial", "Ticks", "Largest difference", "Commands"], *rows])


def _replay_recordings(
    bags: list[Path], policy: "Policy | None"
) -> tuple[list[dict[str, Any]], list[str]]:
    from tqdm import tqdm

    from separation.trials.reading import open_bag

    trials, problems = [], []
    for bag in tqdm(bags, "Replaying", delay=1, leave=False, disable=None):
        recordings = []
        try:
            recordings = open_bag(bag)
        except SeparationError as error:
            problems.append(str(error))
        for recording in recordings:
            try:
                trials.append(_replay_recording(recording, policy))
            except SeparationError as error:
                problems.append(str(error))
    return trials, list(dict.fromkeys(problems))


def _replay_recording(recording: "Recording", policy: "Policy | None") -> dict[str, Any]:
    from separation.trials.reading import ROBOT_ASSUMED
    from separation.trials.replay import replay_trial

    replay = replay_trial(recording, policy)
    return {
        "bag": str(recording.path),
        "id": recording.trial.id,
        "complete": recording.complete,
        "recorded_policy": replay.policy.sha256 == recording.trial.policy_sha256,
        "ticks": len(replay.phases),
        "max_command_difference": float(replay.differences.max()),
        "parting": replay.find_first_divergence(),
        "phases": replay.summarise_phases(),
        "stopped": replay.stopped,
        "note": None if recording.recorded_robot else ROBOT_ASSUMED,
    }


def _format_max_difference(result: dict[str, Any]) -> str:
    return f"{result['max_command_difference']:.3g}"


def _format_comparison(trial: dict[str, Any]) -> str:
    text = "repeat the recorded ones."
    if divergence := trial["parting"]:
        text = "diverge on tick {tick}, at {time_s:.2f} s in {phase}.".format(**divergence)
    incomplete = None if trial["complete"] else "The bag is incomplete."
    return " ".join(filter(None, [text, trial["stopped"], incomplete, trial["note"]]))


def _print_trial(trial: dict[str, Any]) -> None:
    policy_label = "the recorded" if trial["recorded_policy"] else "another"
    print(f"{trial['id']}: {trial['ticks']} ticks through {policy_label} policy.")
    print(f"The commands {_format_comparison(trial)}")
    print(f"The largest difference is {_format_max_difference(trial)}, in rad or m.")
    if divergence := trial["parting"]:
        print(f"\n{divergence['signal']} on tick {divergence['tick']}")
        for side in ("recorded", "replayed"):
            print(f"  {side}  {' '.join(f'{value:+.6f}' for value in divergence[side])}")
        print()
        rows = [
            [
                p["phase"],
                f"{p['time_s']:.2f}",
                f"{p['parted_ticks']} of {p['ticks']}",
                _format_max_difference(p),
            ]
            for p in trial["phases"]
        ]
        print_table([["Phase", "From (s)", "Ticks that differ", "Largest difference"], *rows])
