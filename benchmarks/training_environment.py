"""Compare PelletVectorEnv.step with bare MuJoCo, on the same states in the same run.

Run: python benchmarks/training_environment.py
"""

import time

import numpy as np
import tyro
from mujoco.batch import Batch

from separation.policies.pellets.episodes import PolicyAdapter
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import create_episode_generator, load_grasps
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, TARGET_COUNTS, PelletVectorEnv


def main(episodes: int = 256, repeats: int = 3) -> None:
    """Roll out the bundled policy on one thread, and measure the CPU time of the steps.

    Bare MuJoCo is the time inside Batch.rollout, which runs no Python. The environment adds
    command limits, latency, copies between models, the skin model, reward and reset.
    """
    bare_s, rollout = [], Batch.rollout

    def time_rollout(*arguments: object, **options: object) -> object:
        start_s = time.process_time()
        result = rollout(*arguments, **options)
        bare_s.append(time.process_time() - start_s)
        return result

    grasps, policy_function = load_grasps("training", 0, episodes), PolicyAdapter(Policy("pellets"))
    Batch.rollout = time_rollout
    env = PelletVectorEnv(episodes)
    for repeat in range(repeats):
        bare_s.clear()
        generators = [
            create_episode_generator("training", 0, index, repeat) for index in range(episodes)
        ]
        start_s = time.process_time()
        readings = env.reset(grasps, np.resize(TARGET_COUNTS, episodes), generators)
        env_s, steps = time.process_time() - start_s, 0
        for _ in range(EPISODE_TICKS):
            command_rad, _ = policy_function(env, readings)
            steps += env.active.sum()
            start_s = time.process_time()
            readings, _ = env.step(command_rad)
            env_s += time.process_time() - start_s
        print(
            f"task {steps / env_s:.0f} steps/s, bare MuJoCo {steps / sum(bare_s):.0f} steps/s: "
            f"{100 * sum(bare_s) / env_s:.1f} %"
        )


if __name__ == "__main__":
    tyro.cli(main)
