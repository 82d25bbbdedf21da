"""Load the pellet policy, and step it through one simulated episode."""

from separation.api import load_policy, make_task

policy = load_policy("pellets")
print(f"The policy reads {policy.inputs}")

env = make_task("pellets", target=2, bank="evaluation")
readings, info = env.reset(seed=0)
print(f"The grasp holds {info['count']} pellets")

done = False
while not done:
    step = policy.step(readings)
    readings, _, terminated, truncated, info = env.step(step.action)
    done = terminated or truncated

print(f"It ends with {info['count']}, and the policy believes {step.estimates['count'].argmax()}")
