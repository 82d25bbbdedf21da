"""Guided calibration of a skin or a gel. Each procedure saves a new file and moves nothing."""

import datetime
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from separation.commissioning import orientation
from separation.commissioning.operator import Operator
from separation.commissioning.robot_edit import Changes, apply_robot_changes
from separation.commissioning.sampling import collect_frames, wait_for_device
from separation.core.errors import ConfigError
from separation.core.files import find_unused_path
from separation.hardware.drivers.registry import open_device
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Array
from separation.hardware.tactile.calibration import Calibration, CalibrationError
from separation.hardware.tactile.layout import Orientation
from separation.hardware.tactile.skin_calibration import MIN_REST_FRAMES, fit_skin, fit_zero

RECORD_DURATION_S = 1.0
FRAMES_IN_FLIGHT = 3
"""Frames to discard after a prompt, since they may have been measured before the answer."""
NEWTONS_PER_GRAM = 0.00981
_LIVE_DRIVERS = {"skin": "flexitac", "gel": "gelsight"}


def calibrate_skin(robot: RobotConfig, config_directory: Path, operator: Operator) -> Changes:
    with _open_sensor(robot, "skin", config_directory, calibrated=False) as skin:
        fit_zero(_record_unloaded(skin, "skin", operator))  # Fail early on a loaded skin.
        mounting = orientation.find_orientation(
            lambda: orientation.compute_skin_moment(
                _record_frames(skin, "skin", orientation.SAMPLE_WINDOW_S).mean(axis=0)
            ),
            orientation.PRESS_THRESHOLD_COUNTS,
            orientation.SKIN_PROMPTS,
            skin.patch,
            operator,
        )
    changes = _get_orientation_changes("skin.driver.patch", mounting)
    with _open_sensor(
        apply_robot_changes(robot, changes), "skin", config_directory, calibrated=False
    ) as skin:
        rest, calibration = _record_unloaded(skin, "skin", operator), None
        presses: list[tuple[Array, float]] = []
        while grams := operator.prompt_mass_g(
            "Rest a known weight on the taxels alone and type its mass in grams. "
            "Use several positions and weights; an empty line ends."
        ):
            press = (_record_frames(skin, "skin", RECORD_DURATION_S), grams * NEWTONS_PER_GRAM)
            try:
                calibration = fit_skin(
                    rest,
                    [*presses, press],
                    sensor=skin.identity,
                    patch=skin.patch,
                    date=datetime.date.today(),
                )
            except CalibrationError as error:
                operator.show_message(f"That weight is left out. {error}")
            else:
                presses.append(press)
                operator.show_message(
                    f"{np.mean(calibration.counts_per_n):.1f} counts per newton so far."
                )
    if calibration is None:
        raise CalibrationError("No weight was measured, so nothing was changed. Give at least one.")
    return changes | _save_calibration(calibration, "skin", config_directory)


def tare_skin(robot: RobotConfig, config_directory: Path, operator: Operator) -> Changes:
    with _open_sensor(robot, "skin", config_directory, calibrated=True) as skin:
        return _save_calibration(
            skin.calibration.with_tare(_record_unloaded(skin, "skin", operator)),
            "skin",
            config_directory,
        )


def calibrate_gel(
    robot: RobotConfig, config_directory: Path, operator: Operator, marker_pitch_m: float | None
) -> Changes:
    with _open_sensor(robot, "gel", config_directory, calibrated=False) as gel:
        from separation.hardware.tactile.gel_calibration import ShearField

        assert robot.gel is not None
        if marker_pitch_m is None and not gel.has_mini_crop:
            raise ConfigError(
                "The gel's scale is known only for a GelSight Mini at its default crop. "
                "Measure the smaller spacing of the markers, and give it as --marker-pitch-m."
            )
        calibration = _fit_gel(gel, operator, marker_pitch_m)
        field = ShearField(calibration, Orientation(), robot.gel.rows, robot.gel.cols)

        def measure_direction() -> Array:
            images = _record_frames(gel, "gel", orientation.SAMPLE_WINDOW_S)
            return np.mean(
                [orientation.compute_mean_shear(field.measure_shear(image)[0]) for image in images],
                axis=0,
            )

        operator.show_message("Choose one end of the bar as its head, and keep to it from now on.")
        mounting = orientation.find_orientation(
            measure_direction,
            orientation.DRAG_THRESHOLD_M,
            orientation.GEL_PROMPTS,
            Orientation(),
            operator,
        )
    return _get_orientation_changes("gel.driver.orientation", mounting) | _save_calibration(
        calibration, "gel", config_directory
    )


def tare_gel(robot: RobotConfig, config_directory: Path, operator: Operator) -> Changes:
    """Measure the markers' rest positions again, keeping the scale and the orientation."""
    with _open_sensor(robot, "gel", config_directory, calibrated=True) as gel:
        scale = {"m_per_px": gel.calibration.m_per_px}
        return _save_calibration(
            _fit_gel(gel, operator, None).model_copy(update=scale), "gel", config_directory
        )


def _fit_gel(gel: Any, operator: Operator, marker_pitch_m: float | None) -> Any:
    from separation.hardware.tactile.gel_calibration import fit_gel  # Lazy: it imports OpenCV.

    images, today = list(_record_unloaded(gel, "gel", operator)), datetime.date.today()
    calibration = fit_gel(images, sensor=gel.identity, date=today, marker_pitch_m=marker_pitch_m)
    operator.show_message(f"Found {len(calibration.markers)} markers.")
    return calibration


@contextmanager
def _open_sensor(
    robot: RobotConfig, name: str, config_directory: Path, calibrated: bool
) -> Iterator[Any]:
    driver_options = getattr(getattr(robot, name), "driver", None) or {}
    if driver_options.get("name") != _LIVE_DRIVERS[name]:
        raise ConfigError(
            f"This needs {name}.driver.name: {_LIVE_DRIVERS[name]} in the robot file. "
            "A recording or a custom driver must provide calibrated values."
        )
    # Ignore the configured calibration, which may be missing or belong to another sensor.
    if not calibrated:
        robot = apply_robot_changes(robot, {f"{name}.driver.calibration": None})
    elif not driver_options.get("calibration"):
        raise ConfigError(f"The {name} has no calibration to tare. Leave out --tare.")
    with closing(open_device(robot, name, config_directory)) as sensor:
        wait_for_device(sensor.read_raw, name)
        yield sensor


def _record_unloaded(sensor: Any, name: str, operator: Operator) -> Array:
    operator.prompt_text(f"Take everything off the {name}, then press Enter.")
    return _record_frames(sensor, name, RECORD_DURATION_S, MIN_REST_FRAMES)


def _record_frames(sensor: Any, name: str, duration_s: float, min_count: int = 1) -> Array:
    collect_frames(sensor.read_raw, name, 0.0, FRAMES_IN_FLIGHT)
    return np.array(
        [frame.values for frame in collect_frames(sensor.read_raw, name, duration_s, min_count)]
    )


def _get_orientation_changes(key: str, mounting: Orientation) -> dict[str, Any]:
    return {f"{key}.{part}": value for part, value in mounting.model_dump().items()}


def _save_calibration(
    calibration: Calibration, name: str, config_directory: Path
) -> dict[str, Any]:
    path = find_unused_path(f"{name}-{datetime.date.today()}", ".yaml", config_directory)
    calibration.save(path)
    return {f"{name}.driver.calibration": path.name}
