"""A user's package: a network, a reward, and a script for torchrun."""

import sys
from pathlib import Path

import torch
from torch import nn

from separation.policies.pellets.networks import Student
from separation.policies.pellets.train import train_student
from separation.policies.training import distributed
from tests.policies.pellets.tiny import TINY

reward_calls = []


class GruStudent(Student):
    def __init__(self, width, history):
        super().__init__(width, history)
        self.memory = nn.GRUCell(width, width)

    def remember(self, embedding, cell, memory):
        return cell, self.memory(embedding, memory)

    def remember_all(self, embeddings):
        memories = [torch.zeros_like(embeddings[0])]
        for embedding in embeddings:
            memories.append(self.memory(embedding, memories[-1]))
        return torch.stack(memories[1:])


def penalise_action(ticks, stage):
    reward_calls.append(stage.steps)
    return ticks["success"] - 0.001 * ticks["action"].square().sum(-1)


def return_nan(ticks, stage):
    return ticks["success"] * torch.nan


if __name__ == "__main__":
    with distributed.join_process_group("cpu") as device:
        # Each rank has its own directory, as on two machines.
        output_directory = Path(sys.argv[1]) / str(distributed.get_rank())
        output_directory.mkdir(exist_ok=True)
        torch.save(
            train_student(TINY, output_directory, device)[0].state_dict(),
            output_directory / "weights",
        )
