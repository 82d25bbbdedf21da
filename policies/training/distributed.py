"""Data-parallel training under `torchrun`. Without it, the world size is 1."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from separation.core.errors import ConfigError
from separation.policies.progress import enable_progress_bars


@contextmanager
def join_process_group(device_name: str) -> Iterator[torch.device]:
    """Join the process group of a `torchrun` job, if any, and yield this process's device."""
    device = _resolve_device(device_name)
    if "RANK" not in os.environ:
        yield device
        return
    # Gloo also accepts GPU tensors, and is fast enough for networks of this size.
    distributed.init_process_group("gloo")
    try:
        if get_rank() == 0:
            yield device
        else:
            with enable_progress_bars(False):
                yield device
    finally:
        distributed.destroy_process_group()


def get_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def gather_objects[Value](value: Value) -> list[Value]:
    """Return every process's `value`, ordered by rank."""
    values = [value] * get_world_size()
    if len(values) > 1:
        distributed.all_gather_object(values, value)
    return values


def average_tensors(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor in place by its mean over the processes, with one all-reduce."""
    if get_world_size() == 1:
        return
    flattened = torch.cat([tensor.flatten() for tensor in tensors]) / get_world_size()
    distributed.all_reduce(flattened)
    means = flattened.split([tensor.numel() for tensor in tensors])
    for tensor, mean in zip(tensors, means, strict=True):
        tensor.copy_(mean.view_as(tensor))


def _resolve_device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError):  # The type varies by backend.
        raise ConfigError(
            f"torch cannot use the device {name!r}. Give --device cpu, or install a build of "
            "torch for that device."
        ) from None
    return device
