"""A replay buffer of complete re-grasp episodes, with mirror augmentation."""

import torch
from torch import Tensor

from separation.hardware.lift import MAX_REGRASPS
from separation.policies.regrasp.networks import FEATURE_SIZE, MIRROR_SIGNS

LABEL_NAMES = ("centre_of_mass_m", "weight_n", "min_force_n", "stable")
"""The fields of `Attempt` that follow the features in each row."""
ROW_SIZE = FEATURE_SIZE + len(LABEL_NAMES)
POSITION, FORCE, CENTRE, WEIGHT, MIN_FORCE, STABLE = range(FEATURE_SIZE - 2, ROW_SIZE)
"""Column indices of the grip, which is the last two features, and of the labels."""
_ROW_MIRROR_SIGNS = torch.cat([MIRROR_SIGNS, torch.tensor([-1.0, 1.0, 1.0, 1.0])])


class ReplayBuffer:
    """Stores one row per lift. The lifts of an episode are consecutive."""

    def __init__(self) -> None:
        self.rows = torch.zeros(0, ROW_SIZE)
        self.lengths = torch.zeros(0, dtype=torch.long)

    def add_episodes(self, episodes: list[Tensor]) -> None:
        self.rows = torch.cat([self.rows, *episodes])
        self.lengths = torch.cat([self.lengths, torch.tensor(list(map(len, episodes))).long()])
        self._start_rows = self.lengths.cumsum(0) - self.lengths

    def sample_episodes(self, count: int) -> tuple[Tensor, list[int]]:
        """Return the rows and batch sizes of `count` episodes, laid out as in a `PackedSequence`.

        Each episode is mirrored with probability 0.5.
        """
        # Later episodes come from a better policy, so they are sampled more often.
        episode_ids = (torch.rand(count) ** 0.8 * (len(self.lengths) - 1)).round().long()
        lengths, order = self.lengths[episode_ids].sort(descending=True)
        lift_indices = torch.arange(MAX_REGRASPS + 1)[:, None]
        mask = lift_indices < lengths
        rows = self.rows[(self._start_rows[episode_ids[order]] + lift_indices)[mask]]
        is_mirrored = (torch.rand(count) < 0.5).expand_as(mask)[mask]
        batch_sizes = [size for size in mask.sum(1).tolist() if size]
        return torch.where(is_mirrored[:, None], rows * _ROW_MIRROR_SIGNS, rows), batch_sizes
