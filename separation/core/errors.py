"""Errors that a user can correct. Each message is one line that names the cause and the remedy."""

INSTALL_HARDWARE = "Install the hardware extra: pip install -e '.[hardware]' in the checkout."


class SeparationError(Exception):
    """Base of every error that the command line prints without a traceback."""


class ConfigError(SeparationError):
    """An option or an input file is invalid."""


class PolicyError(SeparationError):
    """A policy file is damaged, lacks this project's metadata, or does not match the robot."""


class TrainingError(SeparationError):
    """Training diverged: a loss is not finite."""


class StorageError(SeparationError):
    """A file or directory cannot be written."""


class RequestRejectedError(SeparationError):
    """A valid request is not allowed in the current state, such as a start while disarmed."""


class DeviceError(SeparationError):
    """A device cannot be reached, or reports a fault."""


class DeviceNotReadyError(DeviceError):
    """A device is still initialising, so a retry may succeed."""
