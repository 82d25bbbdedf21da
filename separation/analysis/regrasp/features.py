"""Statistics of the gel sensor and the arm in one re-grasp trial, for the sim-to-real analysis."""

import numpy as np

from separation.analysis.sim_to_real.spec import MIN_TICKS, get_phase_mask
from separation.hardware import lift
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import ARM_COMMAND, ARM_POSE, GEL_SHEAR, RATE_HZ, Signals
from separation.trials.series import Series

PIVOT_RISE_M = (0.0004, 0.0035)
"""The range of tool rise in which the bar pivots on its heavy end and the gel does not yet slip."""
MIN_PIVOT_CORRELATION = 0.985


def extract_features(series: Series, robot: RobotConfig) -> Signals:
    if GEL_SHEAR not in series.readings:
        return {}
    return _measure_marker_noise(series) | _fit_pivot(series) | _fit_arm_lag(series)


def _measure_marker_noise(series: Series) -> Signals:
    """Return the markers' mean standard deviation while the open gripper shifts along the bar."""
    shear_m = series.readings[GEL_SHEAR][get_phase_mask(series, lift.SHIFT)]
    if len(shear_m) < MIN_TICKS:
        return {}
    return {"marker_noise_m": np.asarray(shear_m.std(axis=0, ddof=1).mean())}


def _fit_pivot(series: Series) -> Signals:
    """Return the gel's twist per metre of tool rise, and its lag, at the start of the first lift.

    The first grip is at the bar's centre, so the twist angle is the rise over half the bar's
    length, for any weight, friction and gel stiffness. Twist and rise are quadratic in time, so
    lines are fitted to their square roots: the slopes give the scale and the intercepts the lag.
    """
    if not len(lift_ticks := np.flatnonzero(series.phase == lift.LIFT)):
        return {}
    ticks = lift_ticks[lift_ticks - lift_ticks[0] == np.arange(len(lift_ticks))]
    shear_m, heights_m = series.readings[GEL_SHEAR][ticks], series.readings[ARM_POSE][ticks, 2]
    rise_m = heights_m - heights_m[0]
    is_pivoting = (rise_m > PIVOT_RISE_M[0]) & (rise_m < PIVOT_RISE_M[1])
    if is_pivoting.sum() < MIN_TICKS:
        return {}
    rows, columns = np.indices(shear_m.shape[1:3], dtype=float)
    rotation_field = np.stack([rows.mean() - rows, columns - columns.mean()], axis=-1)
    twist = ((shear_m - shear_m[:2].mean(axis=0)) * rotation_field).sum(axis=(1, 2, 3))
    times_s, root_twist = series.time_s[ticks][is_pivoting], np.sqrt(np.abs(twist[is_pivoting]))
    if not np.ptp(root_twist) or np.corrcoef(times_s, root_twist)[0, 1] < MIN_PIVOT_CORRELATION:
        return {}  # The load was so near the bar's centre that the bar rose without pivoting.
    twist_slope, twist_intercept = np.polyfit(times_s, root_twist, 1)
    rise_slope, rise_intercept = np.polyfit(times_s, np.sqrt(rise_m[is_pivoting]), 1)
    return {
        "twist_per_rise": (twist_slope / rise_slope) ** 2,
        "gel_lag_s": rise_intercept / rise_slope - twist_intercept / twist_slope,
    }


def _fit_arm_lag(series: Series) -> Signals:
    """Return the least-squares ratio of the tool's height error to its speed during the lifts."""
    if (is_lifting := series.phase == lift.LIFT).sum() < lift.LIFT_S * RATE_HZ:
        return {}
    heights_m = series.readings[ARM_POSE][:, 2]
    speed_m_s = np.gradient(heights_m, series.time_s)[is_lifting]
    error_m = (series.commands[ARM_COMMAND][:, 2] - heights_m)[is_lifting]
    return {"arm_lag_s": error_m @ speed_m_s / (speed_m_s @ speed_m_s)} if speed_m_s.any() else {}
