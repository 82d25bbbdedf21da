"""The gel and arm parameters that the sim-to-real analysis estimates for the re-grasp task."""

from statistics import fmean

from separation.analysis.regrasp.features import extract_features
from separation.analysis.sim_to_real.measures import (
    Estimator,
    Measure,
    compute_feature_ratio,
    create_max_estimator,
    divide_range,
)
from separation.analysis.sim_to_real.spec import SimToRealSpec
from separation.hardware.lift import LIFT, SHEAR_SAMPLES
from separation.hardware.robot_config import RobotConfig
from separation.hardware.signals import GEL_SHEAR, TICK_S, Signals
from separation.sim_bridge import fault_injection
from separation.sim_bridge.regrasp.scenes import find_scene
from separation.sim_bridge.regrasp.vector_env import FRAME_S, GEL_DELAY_S


def _create_lag_estimator(name: str) -> Estimator:
    """Return an estimator of the recorded minus the simulated lag feature `name`, in ms."""
    return lambda recorded, simulated: float(1e3 * (recorded[name] - simulated[name]))


def list_measures(robot: RobotConfig, recorded: Signals, simulated: Signals) -> list[Measure]:
    assert robot.arm is not None
    scene = find_scene(robot.arm.bar.scene)
    max_gel_delay_ms = 1e3 * (GEL_DELAY_S[1] + FRAME_S / 2)
    return [
        Measure(
            name=fault_injection.MARKER_SCALE,
            label="Marker scale",
            unit="×",
            estimate=lambda recorded, simulated: compute_feature_ratio(
                recorded, simulated, "twist_per_rise"
            ),
            simulated_range=scene.marker_gain,
            recipe_options=("marker_gain",),
            remedy="Calibrate the gel again, and check that the bar is as long as the scene's.",
        ),
        Measure(
            name="marker-noise",
            label="Marker noise",
            unit="µm",
            estimate=create_max_estimator("marker_noise_m", 1e6),
            simulated_range=divide_range(scene.marker_noise_m, 1e-6),
            one_sided=True,
            recipe_options=("marker_noise_m",),
            recipe_scale=1e-6,
            remedy="Check the gel's lighting, and the camera's focus and compression.",
        ),
        Measure(
            name="gel-delay",
            label="Gel behind the arm's pose",
            unit="ms",
            estimate=_create_lag_estimator("gel_lag_s"),
            simulated_range=(0.0, max_gel_delay_ms),
            tolerance_factor=1.0,
            one_sided=True,
            baseline=1e3 * (fmean(GEL_DELAY_S) + FRAME_S / 2),
            recipe_options=("gel_delay_s",),
            recipe_scale=1e-3,
            remedy="Raise the camera's frame rate, or reduce the latency of its connection.",
        ),
        Measure(
            name=fault_injection.DELAY,
            label="Delay from command to motion",
            unit="ms",
            estimate=_create_lag_estimator("arm_lag_s"),
            # Allow two ticks: one for the driver's interpolation and one for the arm's filter.
            simulated_range=(0.0, 2e3 * TICK_S),
            tolerance_factor=1.0,
            one_sided=True,
            baseline=1e3 * TICK_S,
            remedy="Shorten lookahead_s, and set the speed slider to 100 %. The controller times "
            "its samples by the arm's height, so this needs no retraining.",
        ),
    ]


SIM_TO_REAL = SimToRealSpec(
    extract_features=extract_features,
    list_measures=list_measures,
    find_input_source={SHEAR_SAMPLES: (GEL_SHEAR, LIFT)}.get,
)
