"""The paper's results in its own simulator, from its text and its Table II."""

STEPS = 8_000_000
SUCCESS = {
    "J": {"1": 0.85, "2": 0.59, "3": 0.48},
    "T": {"2": 0.80, "3": 0.68},
    "T*": {"1": 0.96, "2": 0.94, "3": 0.87},
    "Ĵ": {"2": 0.63},
    "T̂": {"2": 0.84},
}
"""Success rates by observation space and target count."""
ESTIMATOR = {
    "Ĵ": {"position_loss": 0.107, "count_loss": 0.976, "count_accuracy": 0.60},
    "T̂": {"position_loss": 0.074, "count_loss": 0.543, "count_accuracy": 0.81},
}
