"""The version check and the migrations for files that earlier releases stored.

Release 0.1.0's trial records, policy weight names and checkpoints need a migration. Its robot
files, protocols, calibrations, run configs, order files and policy metadata load as they are. Old
keys and messages appear here as literals, so that renaming the current ones is safe.
"""

from collections.abc import Mapping
from typing import Any

from separation.core.errors import ConfigError, SeparationError

_RENAMED_ATTRIBUTES = {
    "counts": "target_counts",
    "every": "count_values",
    "log_noise": "log_std",
    "reader": "tactile_encoder",
    "rolling": "dither",
    "strides": "slide_actions",
    "teacher_share": "dagger_beta",
}
_ADDED_RANDOMISATION = {
    "randomisation.grasp_pose_error_rad": (-0.01, 0.01),
    "randomisation.skin_crosstalk": (0.0, 0.0),
    "randomisation.skin_creep_fraction": (0.0, 0.0),
    "randomisation.skin_creep_time_s": (0.3, 0.3),
    "randomisation.skin_hysteresis_n": (0.0, 0.0),
    "randomisation.skin_response_exponent": (1.0, 1.0),
    "randomisation.skin_threshold_n": (0.0, 0.0),
    "randomisation.gravity_tilt_deg": (0.0, 0.0),
    "randomisation.backlash_rad": (0.0, 0.0),
    "randomisation.perturbation_probability": (1.0, 1.0),
}
"""Ranges added after 0.1.0, at the values that reproduce that release's pellet simulator."""
_REGRASP_STEPS_PER_ITERATION = 1536
_FAULT_CODES_BY_MESSAGE = {
    "The simulation diverged.": "diverged",
    "The recording broke off before the trial ended.": "unfinished",
    "The run was interrupted.": "interrupted",
}


def check_version(
    data: Any, source: str, latest: int = 1, error_type: type[SeparationError] = ConfigError
) -> None:
    """Raise `error_type` if `data["version"]` exceeds `latest`. `source` names the file."""
    version = data.get("version") if isinstance(data, dict) else None
    if type(version) is int and version > latest:
        raise error_type(
            f"{source} has format version {version}, from a later release; this one reads up to "
            f"{latest}. Upgrade separation."
        )


def migrate_trial_record(record: Any) -> Any:
    """Add `fault_code` to a 0.1.0 trial record, which identifies its fault only by the message."""
    if isinstance(record, dict) and "fault_code" not in record and record.get("fault"):
        return record | {"fault_code": _FAULT_CODES_BY_MESSAGE.get(str(record["fault"]), "other")}
    return record


def migrate_weight_names[Weight](weights: Mapping[str, Weight]) -> dict[str, Weight]:
    """Return `weights` keyed by the current attribute names. Current names pass unchanged."""
    return {
        ".".join(_RENAMED_ATTRIBUTES.get(part, part) for part in name.split(".")): weight
        for name, weight in weights.items()
    }


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Convert a version 1 checkpoint, whose keys depend on the algorithm, to version 2."""
    settings = checkpoint["settings"]
    if "grasps" in settings:  # A pellet recipe.
        settings = _ADDED_RANDOMISATION | settings
    if "rounds" in checkpoint:  # A stage of a pellet recipe.
        step_count, iteration = checkpoint["steps"], checkpoint["rounds"]
        trainer = {
            "algorithm": migrate_weight_names(checkpoint["learner"]),
            "optimiser": checkpoint["optimiser"],
        }
    elif "curve" in checkpoint:  # The pellet baseline.
        step_count, iteration = checkpoint["curve"][-1]["steps"], len(checkpoint["curve"])
        trainer = checkpoint
    elif "actor" in checkpoint:  # The re-grasp baseline, which saved only finished runs.
        step_count, iteration = settings["steps"], 1
        trainer = {"actor": checkpoint["actor"]}
    else:  # The re-grasp estimator.
        iteration = checkpoint["done"]
        step_count = iteration * _REGRASP_STEPS_PER_ITERATION
        muon, adam = checkpoint["optimisers"]
        momenta = [state["momentum_buffer"] for _, state in sorted(muon["state"].items())]
        trainer = {
            "objective": checkpoint["learner"],
            "optimiser": {"adam": adam, "momenta": [momenta]},
            "rows": checkpoint["rows"],
            "lengths": checkpoint["lengths"],
        }
    progress = {"step_count": step_count, "iteration": iteration}
    return {"version": 2, "settings": settings, "progress": progress, "trainer": trainer}
