import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from separation.core.errors import ConfigError, TrainingError
from separation.policies.pellets import sampler
from separation.policies.pellets.train import train, train_student
from separation.policies.training.runner import Trainer
from tests.policies.pellets import custom_package
from tests.policies.pellets.test_controller import run_trial
from tests.policies.pellets.tiny import TINY

CUSTOM_MODULE = custom_package.__name__


def train_weights(recipe, output_directory):
    output_directory.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    return train_student(recipe, output_directory, torch.device("cpu"))[0].state_dict()


def are_weights_equal(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def read_scalars(output_directory, tag):
    return np.array(
        [
            e.value
            for e in EventAccumulator(str(output_directory / "tensorboard")).Reload().Scalars(tag)
        ]
    )


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    return train_weights(TINY, tmp_path_factory.mktemp("run"))


def test_train_student_short_run_improves_success_rate(tmp_path):
    """Compare late iterations with the first ones, which measure an untrained policy."""
    recipe = replace(
        TINY,
        grasps=64,
        width=48,
        teacher=replace(
            TINY.teacher,
            steps=22_000,
            episodes=64,
            episode_ticks=16,
            spare_share=0,
            feel_reward=0.01,
            minibatches=4,
            epochs=4,
            learning_rate=3e-3,
        ),
        imitation=replace(
            TINY.imitation,
            steps=12_000,
            episodes=32,
            episode_ticks=26,
            minibatches=4,
            epochs=4,
            learning_rate=1e-2,
        ),
    )
    train_weights(recipe, tmp_path)
    teacher, student = (
        np.mean(
            [read_scalars(tmp_path, f"{stage}/success_{target}") for target in (1, 2, 3)], axis=0
        )
        for stage in ("teacher", "imitation")
    )
    count = read_scalars(tmp_path, "imitation/count")
    assert teacher[-5:].mean() > teacher[:5].mean() + 0.15
    assert student[-5:].mean() > teacher[:5].mean() + 0.1
    assert count[-3:].mean() < 0.8 * count[0]


def test_train_student_weights_depend_on_seed_but_not_threads(uninterrupted, tmp_path):
    assert are_weights_equal(
        train_weights(replace(TINY, threads=2), tmp_path / "same"), uninterrupted
    )
    assert not are_weights_equal(
        train_weights(replace(TINY, seed=1), tmp_path / "other"), uninterrupted
    )


@pytest.mark.parametrize("iterations_before_interrupt", [2, 5, 8])
def test_train_student_interrupted_resumes_to_same_weights(
    uninterrupted, tmp_path, monkeypatch, iterations_before_interrupt
):
    collect_rollout, calls = sampler.collect_rollout, []

    def collect_until_interrupt(*arguments):
        calls.append(arguments)
        if len(calls) == iterations_before_interrupt + 1:
            raise KeyboardInterrupt
        return collect_rollout(*arguments)

    monkeypatch.setattr(sampler, "collect_rollout", collect_until_interrupt)
    monkeypatch.setattr(Trainer, "checkpoint_interval_s", 0)
    with pytest.raises(KeyboardInterrupt):
        train_weights(TINY, tmp_path)
    (tmp_path / "practice.tmp").write_bytes(b"killed while writing")
    assert are_weights_equal(train_weights(TINY, tmp_path), uninterrupted)
    assert len(calls) == 3 * 3 + 1


def test_train_student_mismatched_or_damaged_checkpoint_is_rejected_and_kept(tmp_path):
    train_weights(TINY, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.pt")}
    with pytest.raises(ConfigError, match=r"teacher\.pt was made with seed = 0, not 1"):
        train_weights(replace(TINY, seed=1), tmp_path)
    with pytest.raises(ConfigError, match=r"practice\.steps = 100, not 200"):
        train_weights(replace(TINY, practice=replace(TINY.practice, steps=200)), tmp_path)
    assert before == {path: path.read_bytes() for path in before}
    for content in (b"", b"text", before[tmp_path / "imitation.pt"][:5000]):
        (tmp_path / "imitation.pt").write_bytes(content)
        with pytest.raises(ConfigError, match=r"imitation\.pt is damaged"):
            train_weights(TINY, tmp_path)


def test_train_student_two_ranks_end_with_equal_weights(uninterrupted, tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run(
        [*launch, "-m", CUSTOM_MODULE, tmp_path],
        check=True,
        cwd=Path(__file__).parents[3],
        env=environment,
    )
    first, second = (torch.load(tmp_path / rank / "weights") for rank in "01")
    assert are_weights_equal(first, second)
    assert not are_weights_equal(first, uninterrupted)
    assert [path.name for path in (tmp_path / "1").iterdir()] == ["weights"]
    assert torch.load(tmp_path / "0" / "practice.pt")["progress"]["iteration"] == 3


def test_train_custom_network_and_reward_exports_runnable_policy(tmp_path):
    practice = replace(TINY.practice, reward=f"{CUSTOM_MODULE}:penalise_action")
    policy = train(
        replace(TINY, network=f"{CUSTOM_MODULE}:GruStudent", practice=practice), tmp_path
    )
    assert custom_package.reward_calls
    assert policy.meta.recipe["network"] == f"{CUSTOM_MODULE}:GruStudent"
    assert [
        tick.estimates["verdict"] for tick in run_trial(policy) if "verdict" in tick.estimates
    ] == ["unsure"]


@pytest.mark.parametrize(
    ("change", "match"),
    [
        ({"network": "nowhere:Net"}, "Cannot load nowhere:Net"),
        ({"network": f"{CUSTOM_MODULE}:penalise_action"}, "is not a subclass"),
        (
            {"teacher": replace(TINY.teacher, reward=f"{CUSTOM_MODULE}:reward_calls")},
            "not a function",
        ),
        ({"device": "abacus"}, "cannot use the device 'abacus'"),
        ({"device": "cuda:99"}, "cannot use the device 'cuda:99'"),
    ],
)
def test_train_invalid_recipe_raises_before_saving(tmp_path, change, match):
    with pytest.raises(ConfigError, match=match):
        train(replace(TINY, **change), tmp_path)
    assert not list(tmp_path.glob("*.pt"))


def test_train_nan_reward_raises_training_error_and_saves_nothing(tmp_path):
    teacher = replace(TINY.teacher, reward=f"{CUSTOM_MODULE}:return_nan")
    with pytest.raises(TrainingError, match="teacher/value is not finite"):
        train(replace(TINY, teacher=teacher), tmp_path)
    assert not list(tmp_path.glob("*.pt"))
