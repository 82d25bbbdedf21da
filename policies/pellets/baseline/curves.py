"""Learning curves, which are stored in the metadata of baseline policy files."""

from statistics import fmean

Curve = list[dict[str, float]]
"""One row per PPO iteration: cumulative `steps` and `cpu_s`, the losses, and `success_N`, the
success rate for target count N among the training episodes that ended in that iteration."""
CURVE_SETTING = "learning_curve"
MAX_POINTS = 40


def downsample_curve(curve: Curve) -> Curve:
    """Average consecutive rows into `MAX_POINTS` or fewer, with each group's last step and time."""
    group_size = -(-len(curve) // MAX_POINTS)
    groups = [curve[max(end - group_size, 0) : end] for end in range(len(curve), 0, -group_size)]
    return [_average_rows(group) for group in reversed(groups)]


def _average_rows(rows: Curve) -> dict[str, float]:
    names = sorted({name for row in rows for name in row})
    means = {name: fmean(row[name] for row in rows if name in row) for name in names}
    means |= {name: rows[-1][name] for name in ("steps", "cpu_s")}
    return {name: round(value, 4) for name, value in means.items()}
