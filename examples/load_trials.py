"""Load recorded trials as a table and as arrays.

Usage: python examples/load_trials.py DIRECTORY
"""

import sys

import numpy as np

from separation.api import load_table, load_trials

directory = sys.argv[1] if len(sys.argv) > 1 else "trials"

# One column for each field; pandas.DataFrame(table) accepts it directly.
table = load_table(directory)
for task, source in sorted(set(zip(table["task"], table["source"], strict=True))):
    success = table["success"][(table["task"] == task) & (table["source"] == source)]
    judged = success[~np.isnan(success)]
    print(f"{task} in {source}: {judged.sum():.0f} of {len(judged)} judged trials succeeded")

# The controller's inputs at each tick, with time along the first axis.
trial = load_trials(directory)[0]
print(f"{trial.record.id} has {len(trial.ticks)} ticks")
for topic, values in trial.ticks.readings.items():
    print(f"  {topic} {values.shape}")

# One signal at its device's native rate.
topic = next(iter(trial.ticks.readings))
stamps_ns, values = trial.signal(topic)
print(f"{topic} has {len(values)} messages over {np.ptp(stamps_ns) / 1e9:.1f} s")
