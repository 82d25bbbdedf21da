"""Crosstalk, creep, hysteresis, non-linearity and activation threshold of a resistive skin.

They apply in that order to calibrated readings. Each is the identity at its default parameter.
"""

import numpy as np

from separation.hardware.signals import Array
from separation.sim_bridge.pellets.randomisation import DomainParameters

REFERENCE_FORCE_N = 0.4
"""The force that the non-linear response leaves unchanged."""


class SkinResponse:
    """Stateful filter over a batch of skins. After a reset it starts in steady state."""

    def __init__(self, num_envs: int, row_count: int, column_count: int) -> None:
        shape = (num_envs, row_count, column_count)
        self._input_n, self._lagged_n, self._hysteresis_state_n = np.zeros((3, *shape), np.float64)
        self._is_initialised = np.zeros(num_envs, bool)

    def reset(self, env_ids: Array) -> None:
        self._is_initialised[env_ids] = False

    def filter_readings(
        self, taxels_n: Array, elapsed_s: float, parameters: DomainParameters
    ) -> Array:
        """Return the distorted `taxels_n` (n, rows, cols), `elapsed_s` after the previous call."""
        crosstalk, creep, time_constant_s, hysteresis_n, exponent, threshold_n = (
            parameters[name][..., None]
            for name in (
                "skin_crosstalk",
                "skin_creep_fraction",
                "skin_creep_time_s",
                "skin_hysteresis_n",
                "skin_response_exponent",
                "skin_threshold_n",
            )
        )
        input_n = taxels_n + crosstalk * (_sum_neighbours(taxels_n) / 4 - taxels_n)
        if (reset_mask := ~self._is_initialised).any():
            for state_n in (self._input_n, self._lagged_n, self._hysteresis_state_n):
                state_n[reset_mask] = input_n[reset_mask]
            self._is_initialised[:] = True

        # Decay towards the previous input, so that the lagged part of a step has no instant effect.
        decay = np.exp(-elapsed_s / time_constant_s.clip(1e-9))
        self._lagged_n = self._input_n + decay * (self._lagged_n - self._input_n)
        self._input_n = input_n
        crept_n = input_n + creep * (self._lagged_n - input_n)
        self._hysteresis_state_n = self._hysteresis_state_n.clip(
            crept_n - hysteresis_n, crept_n + hysteresis_n
        )

        relative_force = (np.abs(self._hysteresis_state_n) / REFERENCE_FORCE_N).clip(1e-12)
        output_n = self._hysteresis_state_n * relative_force ** (exponent - 1)
        return np.where((threshold_n > 0) & (output_n < threshold_n), 0.0, output_n)


def _sum_neighbours(taxels_n: Array) -> Array:
    """Sum the four neighbours of each taxel. Those beyond the edge of the skin count as 0."""
    total_n = np.zeros_like(taxels_n)
    total_n[:, 1:] += taxels_n[:, :-1]
    total_n[:, :-1] += taxels_n[:, 1:]
    total_n[:, :, 1:] += taxels_n[:, :, :-1]
    total_n[:, :, :-1] += taxels_n[:, :, 1:]
    return total_n
