"""Calibrate a trained student's count probabilities and fit its verdict thresholds."""

import math
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from separation.policies.pellets.algorithms import run_student
from separation.policies.pellets.config import STAGE_NAMES
from separation.policies.pellets.networks import Student
from separation.policies.pellets.sampler import RolloutSampler
from separation.policies.pellets.verdict import RATES_SETTING, THRESHOLDS_SETTING, Rates, Thresholds
from separation.policies.progress import create_progress_bar
from separation.policies.training import distributed
from separation.policies.training.algorithm import Tensors
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS

MAX_BATCH_SIZE = 300


def calibrate_student(student: Student, sampler: RolloutSampler) -> tuple[dict[str, Any], Tensors]:
    """Fit `student.temperature` and the verdict thresholds, on episodes without action noise.

    Returns the policy file's `settings` entries for each target count's thresholds and measured
    rates, and the last rollout, which provides the sample inputs for export.
    """
    config = sampler.recipe.calibration
    (probabilities, counts, target_counts, successes), rollout = _run_episodes(student, sampler)
    logits = probabilities.clamp(min=1e-30).log()
    temperature = min(
        torch.logspace(-1, 1, 41, base=2),
        key=lambda candidate: functional.cross_entropy(logits / candidate, counts).item(),
    )
    student.temperature.copy_(temperature)
    confidences = (logits / temperature).softmax(1).gather(1, target_counts[:, None])[:, 0]
    settings: dict[str, Any] = {THRESHOLDS_SETTING: {}, RATES_SETTING: {}}
    for target_count in sampler.recipe.targets:
        mask = target_counts == target_count
        confidence, success = confidences[mask].numpy(), successes[mask].numpy()
        thresholds = Thresholds.fit(
            confidence, success, config.done_precision, config.wrong_precision
        )
        rates = Rates.from_verdicts(thresholds.classify_probabilities(confidence), success)
        settings[THRESHOLDS_SETTING][str(target_count)] = thresholds.model_dump()
        settings[RATES_SETTING][str(target_count)] = rates.model_dump()
    return settings, rollout


def _run_episodes(student: Student, sampler: RolloutSampler) -> tuple[list[torch.Tensor], Tensors]:
    """Return the final results of all processes' episodes, and this process's last rollout.

    The results are the count probabilities, the verified count, the target count and the success.
    """
    episode_count = sampler.recipe.calibration.episodes
    batch_size = max(min(MAX_BATCH_SIZE, episode_count), distributed.get_world_size())
    batch_count = math.ceil(episode_count / batch_size)
    env, policy, batches = sampler.create_env(batch_size), partial(run_student, student), []
    with create_progress_bar("calibration", batch_count * batch_size) as bar:
        for index in range(batch_count):
            rollout = sampler.sample_rollout(env, policy, EPISODE_TICKS, (len(STAGE_NAMES), index))
            tensors = {name: values.cpu() for name, values in rollout.tensors.items()}
            results = [tensors["chances"][-1].clone(), tensors["verified_count"][-1].clone()]
            results += [torch.tensor(rollout.target_counts), torch.tensor(rollout.successes)]
            batches += distributed.gather_objects(results)
            bar.update(batch_size)
    return [torch.cat(column) for column in zip(*batches, strict=True)], tensors
