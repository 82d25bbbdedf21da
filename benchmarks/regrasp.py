"""Time the re-grasp simulator on one core, and check that its time step is short enough.

Usage: python benchmarks/regrasp.py [POLICY]. It evaluates POLICY at the full and half timestep.
"""

import json
import sys
import time
from collections.abc import Callable

from separation.hardware.robot_config import load_bundled_robot
from separation.policies.regrasp.evaluate import EPISODES, run_policy, summarise_results
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.regrasp.plant import TIMESTEP_S
from separation.sim_bridge.regrasp.scenes import TRAINING
from separation.sim_bridge.regrasp.vector_env import RegraspEnvConfig, RegraspVectorEnv
from separation.sim_bridge.regrasp.world import build_world

PAPER_ATTEMPTS_PER_S = 30_000 / (2.5 * 3600)
ROBOT = load_bundled_robot("regrasp")


def measure_cpu_s(function: Callable[[], object], repeats: int) -> float:
    start_s = time.process_time()
    for _ in range(repeats):
        function()
    return (time.process_time() - start_s) / repeats


def measure_attempts_per_s(num_envs: int) -> float:
    """Return the rate of first attempts, including the reset of each episode."""
    env = RegraspVectorEnv(RegraspEnvConfig.from_robot(ROBOT), num_envs, TRAINING, 0)
    return num_envs / measure_cpu_s(
        lambda: env.reset_envs(env.run_attempt().regrasps == 0), max(512 // num_envs, 4) // 2
    )


def measure_world_step_ms() -> float:
    world = build_world(ROBOT)

    def step() -> None:
        world.advance(0.01)
        for device in ROBOT.list_devices():
            world.read_sensors(device)

    return 1e3 * measure_cpu_s(step, 2000)


def main() -> None:
    result: dict[str, object] = {
        "attempts_per_s": {
            num_envs: round(measure_attempts_per_s(num_envs)) for num_envs in (8, 128)
        },
        "paper_attempts_per_s": round(PAPER_ATTEMPTS_PER_S, 1),
        "world_step_ms": round(measure_world_step_ms(), 3),
    }
    for name in sys.argv[1:]:
        result[name] = {
            step_s: summarise_results(run_policy(Policy(name), EPISODES, 0, timestep_s=step_s))
            for step_s in (TIMESTEP_S, TIMESTEP_S / 2)
        }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
