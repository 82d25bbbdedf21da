"""Create each task's Gymnasium environment, and run one episode with random actions."""

from separation.api import make_task

for name in ("pellets", "regrasp"):
    env = make_task(name)
    env.reset(seed=0)
    env.action_space.seed(0)
    rewards, done = [], False
    while not done:
        _, reward, terminated, truncated, info = env.step(env.action_space.sample())
        rewards.append(float(reward))
        done = terminated or truncated
    print(f"{name}: {len(rewards)} steps, return {sum(rewards):.2f}, success {info['is_success']}")
