"""Translation of a UR controller's RTDE status into fault messages.

Every message is a predicate. The driver prefixes it with "The arm at HOST".
"""

from typing import Any

VARIABLES = [
    "timestamp",
    "actual_q",
    "actual_TCP_pose",
    "robot_mode",
    "runtime_state",
    "safety_status_bits",
    "target_speed_fraction",
]
"""The RTDE outputs that the driver subscribes to."""
STOPPED, PLAYING, PAUSED = 1, 2, 4
"""Values of `runtime_state`. The other values are transitions between these three."""
RUNNING = 7
"""The `robot_mode` of an arm that is powered on, with its brakes released."""
NORMAL_BIT, PROTECTIVE_STOP_BIT = 0, 2
"""Bit indices in `safety_status_bits`."""
MIN_SPEED_FRACTION = 0.995
"""The lowest `target_speed_fraction` that rounds to a speed slider at 100 %."""

LINK_REMEDY = "Check its network cable, its power and arm.driver.host."
DISCONNECTED = f"closed the connection. {LINK_REMEDY}"
RECEIVE_TIMEOUT = "sent no valid RTDE data for timeout_s = {timeout_s:g} s. " + LINK_REMEDY
INVALID_DATA = f"sent an invalid timestamp, pose or joint position. {LINK_REMEDY}"
HANDSHAKE_FAILED = f"did not complete the RTDE handshake. {LINK_REMEDY}"
PROCESS_EXITED = f"is disconnected: the ur_rtde process exited unexpectedly. {LINK_REMEDY}"
PROCESS_UNRESPONSIVE = (
    "is disconnected: the ur_rtde process is unresponsive and is being restarted. "
    "Check the CPU load."
)
SCRIPT_STOPPED = (
    "has paused or stopped its control script, from the pendant or by its watchdog. "
    "Clear any message on the pendant, then re-arm."
)
SCRIPT_NOT_STARTED = "did not start the control script. Clear any message on the pendant."
LAG_EXCEEDED = (
    "is {lag_mm:.0f} mm from its target (max_lag_m = {limit_m:g}). Check that nothing obstructs "
    "it and that no safety limit slows it, then re-arm."
)
TRACKING_ERROR_EXCEEDED = (
    "is {error_mm:.1f} mm from its recent setpoints (max_tracking_error_m = {limit_m:g}). "
    "Check that nothing obstructs it and that no safety limit slows it, then re-arm."
)
# Fault messages by safety status bit, in order of precedence. Bits 5 and 6 are omitted, because
# they only give the source of an emergency stop.
_SAFETY_FAULTS = {
    7: "is in an emergency stop. Release the button, start the arm on the pendant, then re-arm.",
    PROTECTIVE_STOP_BIT: "is in a protective stop. Unlock it on the pendant, then re-arm.",
    4: "is in a safeguard stop. Clear the safeguard, then re-arm.",
    8: "reports a safety violation. Restart it on the pendant.",
    9: "reports a fault of its safety system. Restart it on the pendant.",
    3: "is in recovery mode. Move it back inside its safety limits on the pendant.",
    10: "was stopped by its safety system. See the pendant.",
}
_MAX_MAGNITUDE = 1e4
"""Upper bound on a valid position in m or angle in rad, allowing for a continuous wrist joint."""


def describe_fault(receive: Any) -> str | None:
    """Return why the arm cannot move, or None. `receive` is an RTDEReceiveInterface."""
    bits = receive.getSafetyStatusBits()
    for bit, message in _SAFETY_FAULTS.items():
        if bits >> bit & 1:
            return message
    if receive.getRobotMode() != RUNNING:
        return "is not running. Power it on and release its brakes on the pendant."
    return None


def describe_loaded_program(receive: Any) -> str | None:
    """Return a fault if a program is playing or paused, since uploading a script would end it."""
    runtime_state = receive.getRuntimeState()
    if runtime_state == STOPPED:
        return None
    if runtime_state == PLAYING:
        return (
            "is running a program, from the pendant or from another client, which taking control "
            "would end. Stop that program first."
        )
    return (
        "has a paused program: your own, or the control script of an interrupted run. "
        "Press Stop on the pendant, then re-arm."
    )


def describe_speed_slider(receive: Any) -> str | None:
    """Return a fault if the speed slider is below 100 %, which would distort timed motions."""
    fraction = receive.getTargetSpeedFraction()
    if fraction >= MIN_SPEED_FRACTION:
        return None
    return (
        f"has its speed slider at {100 * fraction:.0f} %. Set it to 100 %, then re-arm. "
        "To move more slowly, lower arm.limits.max_speed_m_s."
    )


def is_plausible(values: list[float]) -> bool:
    """Return whether all `values` (m or rad) are finite and of a physically possible size."""
    return all(abs(value) < _MAX_MAGNITUDE for value in values)


def describe_exception(error: Exception) -> str:
    """Return the fault message, with cause and remedy, for an exception from ur_rtde."""
    text = " ".join(str(error).split())
    if "already in use" in text:
        return (
            "has its RTDE input registers in use. Either another client controls it (stop that "
            "program) or a fieldbus holds them (disable EtherNet/IP, PROFINET and MODBUS under "
            "Installation on the pendant)."
        )
    if "Too many open files" in text:  # A reconnect that `ur_process` blocks with RLIMIT_NOFILE.
        return DISCONNECTED
    if "remote control" in text:
        return "is in local control. Switch the pendant to Remote Control."
    if "control script" in text:
        return SCRIPT_NOT_STARTED
    return f"cannot be reached: {text.rstrip('.!')}. {LINK_REMEDY}"
