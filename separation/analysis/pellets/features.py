"""Statistics of the skin and the hand in one pellet trial, for the sim-to-real analysis."""

import numpy as np

from separation.analysis.sim_to_real.spec import MIN_TICKS, get_phase_mask
from separation.hardware import grasp
from separation.hardware.robot_config import HandConfig, RobotConfig
from separation.hardware.signals import (
    HAND_JOINTS,
    HAND_TARGET,
    RATE_HZ,
    SKIN_TAXELS,
    TICK_S,
    Array,
    Signals,
)
from separation.policies.runtime.controller import HOLD
from separation.trials.series import Series

CANDIDATE_LAGS_S = np.arange(-0.05, 0.5, 0.01)
DEAD_BAND_RAD = 0.006
"""Approximate dead band (static friction / stiffness). Sets only the regressor's shape."""
CONTACT_THRESHOLD_SIGMAS = 5.0
MIN_CONTACT_N = 0.03
"""The lowest contact threshold, because a taxel cannot resolve less than one raw count."""


def extract_features(series: Series, robot: RobotConfig) -> Signals:
    features: Signals = {}
    if SKIN_TAXELS in series.readings:
        features |= _extract_skin_features(series)
    if robot.hand and HAND_JOINTS in series.readings:
        features |= _extract_hand_features(series, robot.hand)
    return features


def _extract_skin_features(series: Series) -> Signals:
    """Return the taxels' offset and noise, the total grip force, and per-taxel activity masks.

    They come from the scripted grasp, which is equal in every trial: the skin is unloaded while
    the hand closes, and loaded by a fixed squeeze while it withdraws.
    """
    taxels_n = series.readings[SKIN_TAXELS]
    unloaded_n = taxels_n[get_phase_mask(series, grasp.CLOSE)]
    loaded_n = taxels_n[get_phase_mask(series, grasp.WITHDRAW)]
    if min(len(unloaded_n), len(loaded_n)) < MIN_TICKS:
        return {}
    rest_n, noise_n = unloaded_n.mean(axis=0), unloaded_n.std(axis=0, ddof=1).mean()
    # Smooth with a moving average over four ticks, which halves the noise.
    smoothed_n = np.mean([taxels_n[i : len(taxels_n) - 3 + i] for i in range(4)], axis=0) - rest_n
    threshold_n = max(CONTACT_THRESHOLD_SIGMAS * noise_n / 2, MIN_CONTACT_N)
    # A constant reading indicates a dead taxel only if most other taxels show noise.
    is_skin_noisy = (np.ptp(unloaded_n, axis=0) > 0).mean() > 0.5
    return {
        "taxel_rest_n": rest_n,
        "taxel_noise_n": noise_n,
        "grip_n": (loaded_n.mean(axis=0) - rest_n).sum(),
        "taxel_contact": smoothed_n.max(axis=0) > threshold_n,
        "taxel_constant": (np.ptp(taxels_n, axis=0) == 0) & is_skin_noisy,
    }


def _extract_hand_features(series: Series, hand: HandConfig) -> Signals:
    """Return lag, dead band, offset and noise from a fit of the joint angles to their setpoints.

    The squeeze direction is projected out, because the grip force deflects the joints along it.
    Delay and low stiffness both add lag; only low stiffness widens the friction dead band.
    """
    if get_phase_mask(series, grasp.SEPARATE).sum() < grasp.SEPARATE_S * RATE_HZ / 2:
        return {}
    is_moving = (~series.waiting & (series.phase != HOLD))[1:]
    stamps_ns = series.stamps_ns[HAND_JOINTS]
    times_s = (stamps_ns - stamps_ns[0]) / 1e9
    # The setpoint read at a tick has applied since the previous tick, so use the midpoint's time.
    setpoint_times_s = (times_s[:-1] + times_s[1:]) / 2
    setpoints_rad = series.readings[HAND_TARGET][1:]
    joint_times_s, joints_rad = times_s[1:][is_moving], series.readings[HAND_JOINTS][1:][is_moving]
    squeeze_axis = np.subtract(hand.grasp.squeeze_rad, hand.grasp.pinch_rad)
    squeeze_axis /= np.linalg.norm(squeeze_axis) or 1.0

    def apply_lag(lag_s: Array | float, values: Array = setpoints_rad) -> Array:
        columns = [np.interp(joint_times_s - lag_s, setpoint_times_s, c) for c in values.T]
        return np.stack(columns, axis=-1)

    def remove_squeeze(values: Array) -> Array:
        centred = values - values.mean(axis=-2, keepdims=True)
        return centred - (centred @ squeeze_axis)[..., None] * squeeze_axis

    residuals_rad = remove_squeeze(joints_rad - apply_lag(CANDIDATE_LAGS_S[:, None]))
    lag_s = CANDIDATE_LAGS_S[np.square(residuals_rad).sum(axis=(1, 2)).argmin()]
    error_rad = apply_lag(lag_s) - joints_rad
    speed_rad_s = (apply_lag(lag_s - TICK_S) - apply_lag(lag_s + TICK_S)) / (2 * TICK_S)
    backlash = apply_lag(lag_s, _compute_backlash(setpoints_rad))
    regressors = np.stack(
        [remove_squeeze(speed_rad_s).ravel(), remove_squeeze(backlash).ravel()], 1
    )
    response_rad = remove_squeeze(error_rad).ravel()
    return {
        "lag_s": lag_s + np.linalg.lstsq(regressors[:, :1], response_rad, rcond=None)[0][0],
        "dead_band_rad": np.linalg.lstsq(regressors, response_rad, rcond=None)[0][1],
        "joint_offset_rad": -error_rad[(series.phase == grasp.CLOSE)[1:][is_moving]].mean(axis=0),
        "joint_noise_rad": np.diff(error_rad, axis=0).std() / np.sqrt(2),
    }


def _compute_backlash(setpoints_rad: Array) -> Array:
    """Return each setpoint's lead over a joint with static friction, in dead bands (-1 to 1)."""
    leads = np.diff(setpoints_rad, axis=0, prepend=setpoints_rad[:1]) / DEAD_BAND_RAD
    for tick in range(1, len(leads)):
        leads[tick] = np.minimum(np.maximum(leads[tick - 1] + leads[tick], -1), 1)
    return leads
