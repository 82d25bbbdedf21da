"""The skin and hand parameters that the sim-to-real analysis estimates for the pellet task."""

from statistics import fmean

import numpy as np

from separation.analysis.pellets.features import extract_features
from separation.analysis.sim_to_real.measures import (
    Estimator,
    Finding,
    Measure,
    Recipe,
    compute_feature_ratio,
    create_max_estimator,
    divide_range,
    get_recipe_range,
)
from separation.analysis.sim_to_real.spec import SimToRealSpec
from separation.core.statistics import compute_wilson_interval
from separation.hardware.grasp import SEPARATE
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import Signals
from separation.sim_bridge import fault_injection
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.skin import NOMINAL_SCALE_PER_N

STIFFNESS_RESOLUTION = 1.4
"""The smallest stiffness factor that the fit distinguishes from a change of friction or load."""
DEAD_TAXEL_P_VALUE = 0.001
DEAD_TAXEL_SIZE = 3.0
"""The `Finding.size` of a dead taxel, chosen so that it ranks like a halved skin gain."""


def estimate_stiffness(recorded: Signals, simulated: Signals) -> float:
    """Return the hand's stiffness relative to simulation.

    Lag and dead band both grow as stiffness falls. The result is the ratio of the two that is
    nearer to 1, or 1 if they disagree in direction.
    """
    names = ("lag_s", "dead_band_rad")
    return float(np.median([1.0, *(compute_feature_ratio(simulated, recorded, n) for n in names)]))


def _select_stiffness_estimator(recorded: Signals, simulated: Signals) -> Estimator:
    """Return the stiffness correction for skin gain and delay: 1 within `STIFFNESS_RESOLUTION`."""
    if "lag_s" in recorded and "lag_s" in simulated:
        log_stiffness = np.log(estimate_stiffness(recorded, simulated))
        if abs(log_stiffness) > np.log(STIFFNESS_RESOLUTION):
            return estimate_stiffness
    return lambda *_: 1.0


def list_measures(robot: RobotConfig, recorded: Signals, simulated: Signals) -> list[Measure]:
    stiffness = _select_stiffness_estimator(recorded, simulated)
    ranges, counts_per_mn = Randomisation(), NOMINAL_SCALE_PER_N / 1e3
    gain_nm_rad = fmean(ranges.gain_nm_rad)
    delay_ms = 1e3 * (ranges.sensor_delay_s[1] + ranges.command_delay_s[1])
    return [
        Measure(
            name=fault_injection.SKIN_GAIN,
            label="Skin gain",
            unit="×",
            estimate=lambda recorded, simulated: (
                compute_feature_ratio(recorded, simulated, "grip_n")
                / stiffness(recorded, simulated)
            ),
            simulated_range=divide_range(ranges.skin_scale_per_n, NOMINAL_SCALE_PER_N),
            recipe_options=("randomisation.skin_scale_per_n",),
            recipe_scale=NOMINAL_SCALE_PER_N,
            remedy="Calibrate the skin again, and check grasp.squeeze_rad in the robot file.",
        ),
        Measure(
            name="taxel-offset",
            label="Largest taxel offset",
            unit="mN",
            estimate=create_max_estimator("taxel_rest_n", 1e3),
            simulated_range=(0.0, ranges.taxel_offset[1] / counts_per_mn),
            one_sided=True,
            recipe_options=("randomisation.taxel_offset",),
            recipe_scale=counts_per_mn,
            symmetric=True,
            remedy="Calibrate the skin again, with nothing touching it.",
        ),
        Measure(
            name="taxel-noise",
            label="Taxel noise",
            unit="mN",
            estimate=create_max_estimator("taxel_noise_n", 1e3),
            simulated_range=divide_range(ranges.taxel_noise, counts_per_mn),
            one_sided=True,
            recipe_options=("randomisation.taxel_noise",),
            recipe_scale=counts_per_mn,
            remedy="Check the skin's cable and its supply.",
        ),
        Measure(
            name=fault_injection.SOFT_HAND,
            label="Hand stiffness",
            unit="×",
            estimate=estimate_stiffness,
            simulated_range=divide_range(ranges.gain_nm_rad, gain_nm_rad),
            tolerance_factor=STIFFNESS_RESOLUTION,
            recipe_options=("randomisation.gain_nm_rad",),
            recipe_scale=gain_nm_rad,
            remedy="Set the impedance controller to hand.limits.stiffness_nm_rad.",
        ),
        Measure(
            name=fault_injection.DELAY,
            label="Delay from reading to motion",
            unit="ms",
            estimate=lambda recorded, simulated: float(
                1e3 * (recorded["lag_s"] - simulated["lag_s"] / stiffness(recorded, simulated))
            ),
            simulated_range=(0.0, delay_ms),
            tolerance_factor=1.2,
            one_sided=True,
            baseline=delay_ms / 2,
            recipe_options=("randomisation.sensor_delay_s", "randomisation.command_delay_s"),
            recipe_scale=1e-3,
            remedy="Look for a filter or a queue between the hand's controller and this computer.",
        ),
        Measure(
            name="joint-offset",
            label="Largest joint tracking offset",
            unit="mrad",
            estimate=create_max_estimator("joint_offset_rad", 1e3),
            simulated_range=(0.0, 1e3 * ranges.joint_offset_rad[1]),
            one_sided=True,
            recipe_options=("randomisation.joint_offset_rad",),
            recipe_scale=1e-3,
            symmetric=True,
            remedy="Check the hand's zero and its gravity compensation.",
        ),
        Measure(
            name="joint-noise",
            label="Joint noise",
            unit="mrad",
            estimate=create_max_estimator("joint_noise_rad", 1e3),
            simulated_range=divide_range(ranges.joint_noise_rad, 1e-3),
            one_sided=True,
            recipe_options=("randomisation.joint_noise_rad",),
            recipe_scale=1e-3,
            remedy="Check the hand's encoders, and whether its controller oscillates.",
        ),
    ]


def detect_dead_taxels(recorded: Signals, simulated: Signals, recipe: Recipe) -> list[Finding]:
    """Return one finding that lists the dead taxels. Each feature is (trials, rows, columns).

    A taxel is dead if it is constant while the others show noise, or if it never registers
    contact although its simulated contact rate makes that improbable.
    """
    if (contacts := recorded.get("taxel_contact")) is None:
        return []
    simulated_contacts, trial_count = simulated["taxel_contact"], len(contacts)
    # Scale the expected contact rates, since a low skin gain or a light grip lowers all of them.
    rate_scale = min(contacts.mean() / max(simulated_contacts.mean(), 1e-9), 1.0)
    min_rates = np.vectorize(lambda n: compute_wilson_interval(n, len(simulated_contacts))[0])(
        simulated_contacts.sum(axis=0)
    )
    # The probability of no contact in any trial, Bonferroni-corrected for the number of taxels.
    p_values = (1 - rate_scale * min_rates) ** trial_count * contacts[0].size
    is_dead = ~contacts.any(axis=0) & (p_values < DEAD_TAXEL_P_VALUE)
    is_dead |= recorded["taxel_constant"].sum(axis=0) > max(trial_count / 2, 1)
    locations = "; ".join(f"row {row}, column {column}" for row, column in np.argwhere(is_dead))
    gain = get_recipe_range(recipe, "randomisation.skin_scale_per_n")
    offsets = get_recipe_range(recipe, path := "randomisation.taxel_scale_offset_per_n")
    finding = Finding(
        name=fault_injection.DEAD_TAXEL,
        label=f"Dead taxels ({locations})" if locations else "Dead taxels",
        unit="",
        value=float(is_dead.sum()),
        interval_95=(float(is_dead.sum()),) * 2,
        simulated=(0.0, 0.0),
        trained=(0.0, 0.0),
        size=DEAD_TAXEL_SIZE * bool(locations),
        differs=bool(locations),
        alarm=bool(locations),
        advice="Press each listed taxel (indices start at 0). If it does not respond, reseat or "
        "replace the skin: the override only extends each taxel's gain range down to zero.",
        overrides={path: (-gain[0], offsets[1])} if locations and gain and offsets else {},
    )
    return [finding]


SIM_TO_REAL = SimToRealSpec(
    extract_features=extract_features,
    list_measures=list_measures,
    find_input_source=lambda name: (name, SEPARATE),
    detect_defects=detect_dead_taxels,
    hardware_options=("robot", "part"),
)
