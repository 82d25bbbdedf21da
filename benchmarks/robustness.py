"""Evaluate a pellet policy outside its training ranges, and print a Markdown table.

Run: python benchmarks/robustness.py
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import tyro

from separation.hardware.part import PELLET
from separation.hardware.signals import SKIN_TAXELS, Array, Signals
from separation.hardware.tactile.skin_calibration import FULL_COUNTS
from separation.policies.pellets.episodes import PolicyAdapter, run_episodes
from separation.policies.pellets.evaluate import summarise_results
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import load_grasps
from separation.sim_bridge.pellets.model import NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.pellets.skin import NOMINAL_SCALE_PER_N
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS, PelletVectorEnv

BASELINE_COUNTS = 20
"""The output of a readout board for an unloaded taxel."""


def zero_one_taxel(taxels_n: Array) -> Array:
    """Zero taxel i modulo 16 in environment i."""
    env_ids = np.arange(len(taxels_n))
    return taxels_n * (np.arange(16) != env_ids[:, None] % 16).reshape(-1, 4, 4)


def quantise_taxels(taxels_n: Array) -> Array:
    counts = (np.rint(taxels_n * NOMINAL_SCALE_PER_N) + BASELINE_COUNTS).clip(0, FULL_COUNTS)
    return (counts - BASELINE_COUNTS) / NOMINAL_SCALE_PER_N


def resize_pellets(diameter_m: float) -> SimulationConfig:
    """Return a config with pellets of the same density, and the grasp poses for 6 mm."""
    mass_kg = PELLET.mass_kg * (diameter_m / PELLET.diameter_m) ** 3
    part = PELLET.model_copy(update={"diameter_m": diameter_m, "mass_kg": mass_kg})
    return SimulationConfig(scene=NOMINAL.scene.model_copy(update={"part": part}))


def tilt_thumb_pad(angle_deg: float) -> SimulationConfig:
    """Return a config with the thumb's pad rotated about the finger's long axis."""
    angle_rad, scene = math.radians(angle_deg), NOMINAL.scene
    normal = (math.sin(angle_rad), -math.cos(angle_rad), 0.0)
    thumb = scene.model.thumb.model_copy(update={"normal": normal})
    hand = scene.hand.model_copy(update={"model": scene.model.model_copy(update={"thumb": thumb})})
    return SimulationConfig(scene=scene.model_copy(update={"hand": hand}))


@dataclass(frozen=True)
class Condition:
    randomisation: Randomisation = field(default_factory=Randomisation)
    sim_config: SimulationConfig = NOMINAL
    transform_taxels: Callable[[Array], Array] = np.asarray
    skin_period_ticks: int = 1


CONDITIONS = {
    "`nominal`": Condition(),
    "Skin read as 8-bit counts": Condition(transform_taxels=quantise_taxels),
    "One dead taxel": Condition(transform_taxels=zero_one_taxel),
    "Twice the noise, on skin and joints": Condition(
        Randomisation(taxel_noise=(0, 5), joint_noise_rad=(0.04, 0.04))
    ),
    "Skin shifted by 1 mm on both axes": Condition(Randomisation(skin_shift_m=(0.001, 0.001))),
    "Skin at 10 Hz": Condition(skin_period_ticks=2),
    "50 ms more delay": Condition(Randomisation(sensor_delay_s=(0.05, 0.065))),
    "Gravity tilted by 10°": Condition(Randomisation(gravity_tilt_deg=(10, 10))),
    "0.01 rad of backlash": Condition(Randomisation(backlash_rad=(0.01, 0.01))),
    "Thumb pad tilted by 1°": Condition(sim_config=tilt_thumb_pad(1)),
    "Pellets of 5.5 mm": Condition(sim_config=resize_pellets(0.0055)),
    "Pellets of 6.5 mm": Condition(sim_config=resize_pellets(0.0065)),
    "Half the physics step": Condition(
        sim_config=SimulationConfig(timestep_s=NOMINAL.timestep_s / 2)
    ),
    "No skin: every taxel reads 0": Condition(transform_taxels=np.zeros_like),
}


def main(policy: str = "pellets", episodes: int = 900, seed: int = 0, threads: int = 0) -> None:
    """Evaluate `episodes` grasps under each condition, divided among the target counts."""
    loaded_policy, target_counts = Policy(policy), np.resize(TARGET_COUNTS, episodes)
    print(
        "| Condition | Success, 1 | 2 | 3 | Called done | Truly done |\n|---|---|---|---|---|---|"
    )
    for name, condition in CONDITIONS.items():
        results = run_episodes(
            name,
            _DisturbedSkinAdapter(loaded_policy, condition),
            load_grasps("evaluation", seed, episodes, threads, condition.sim_config),
            target_counts,
            seed,
            condition.randomisation,
            condition.sim_config,
            threads,
        )
        summary = summarise_results(loaded_policy, results, target_counts)
        rates = [metrics["success_rate"] for metrics in summary["targets"].values()]
        rates += [summary["done_rate"], summary["done_precision"]]
        cells = ["none" if rate is None else f"{100 * rate:.1f} %" for rate in rates]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


class _DisturbedSkinAdapter(PolicyAdapter):
    """Runs a policy on taxel readings that are transformed, and held between samples."""

    def __init__(self, policy: Policy, condition: Condition) -> None:
        super().__init__(policy)
        self._condition, self._taxels_n = condition, np.empty(0)

    def __call__(self, env: PelletVectorEnv, readings: Signals) -> tuple[Array, Array | None]:
        if env.tick % self._condition.skin_period_ticks == 0:
            self._taxels_n = self._condition.transform_taxels(readings[SKIN_TAXELS])
        return super().__call__(env, readings | {SKIN_TAXELS: self._taxels_n})


if __name__ == "__main__":
    tyro.cli(main)
