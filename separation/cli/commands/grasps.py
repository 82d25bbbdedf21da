"""`separation grasps`: generate and cache the initial pellet grasps before their first use."""

from json import dumps
from pathlib import Path

from separation.cli.output import print_table
from separation.core.errors import ConfigError, StorageError

MAX_GRASPS = 1_000_000


def generate_grasps(
    seed: int = 0,
    size: int | None = None,
    robot: Path | None = None,
    part: str | None = None,
    json: bool = False,
) -> None:
    """Generate the training and evaluation banks of initial grasps, in the user's cache.

    Args:
        seed: Seed of the grasps. The two banks are disjoint for all seeds.
        size: Grasps in each bank. The default is the number that training or evaluation uses.
        robot: Robot file that defines the hand and the part. The default is the bundled one.
        part: Bundled part name or YAML file that replaces the robot file's part.
        json: Print the result as one JSON object.
    """
    import numpy as np

    from separation.hardware.part import find_part
    from separation.sim_bridge.pellets.grasps import SPLIT_SIZES, get_grasp_cache_path, load_grasps
    from separation.sim_bridge.pellets.scene import load_simulation_config

    if seed < 0 or not (size is None or 1 <= size <= MAX_GRASPS):
        raise ConfigError(f"Give a --seed of 0 or more, and a --size from 1 to {MAX_GRASPS}.")
    sim_config = load_simulation_config(robot, find_part(part) if part else None)
    banks, rows = {}, [["Bank", "Grasps", "Pellets held: least, mean, most", "File"]]
    for bank, default_size in SPLIT_SIZES.items():
        bank_grasps, path = (
            load_grasps(bank, seed, size or default_size, 0, sim_config),
            get_grasp_cache_path(bank, seed, sim_config),
        )
        if not path.exists():
            raise StorageError(f"Cannot write {path}. Set XDG_CACHE_HOME to a writable directory.")
        pellet_counts = np.isfinite(bank_grasps.pellets_m[..., 0]).sum(axis=1)
        banks[bank] = {
            "grasps": len(bank_grasps),
            "mean_pellets": pellet_counts.mean(),
            "path": str(path),
        }
        statistics = f"{pellet_counts.min()}, {pellet_counts.mean():.1f}, {pellet_counts.max()}"
        rows.append([bank, str(len(bank_grasps)), statistics, str(path)])
    if json:
        print(dumps({"seed": seed, **banks}))
    else:
        print_table(rows)
