"""Train a pellet recipe: run its stages, calibrate the student and export it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from separation.core.errors import ConfigError
from separation.policies.pellets.algorithms import StudentDagger, StudentPpo, TeacherPpo
from separation.policies.pellets.baseline.config import PaperRecipe
from separation.policies.pellets.baseline.train import train_baseline
from separation.policies.pellets.calibration import calibrate_student
from separation.policies.pellets.config import STAGE_NAMES, PelletRecipe, widen_ranges
from separation.policies.pellets.export import export_student
from separation.policies.pellets.networks import Student, Teacher
from separation.policies.pellets.refinement import RefinementPpo
from separation.policies.pellets.sampler import RolloutSampler
from separation.policies.pellets.trainer import StageTrainer
from separation.policies.pellets.warm_start import load_student_weights, read_student_size
from separation.policies.runtime.policy_file import Policy
from separation.policies.training import distributed
from separation.policies.training.checkpoints import CheckpointFile
from separation.policies.training.config import import_callable
from separation.policies.training.runner import run_training
from separation.sim_bridge.pellets.model import NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.scene import load_simulation_config
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS

_TEACHER_FIELDS = ("seed", "grasps", "randomisation", "teacher")
_IMITATION_FIELDS = (*_TEACHER_FIELDS, "network", "width", "history", "imitation")
_FIELDS_BY_STAGE = {
    "teacher": _TEACHER_FIELDS,
    "imitation": _IMITATION_FIELDS,
    "practice": (*_IMITATION_FIELDS, "practice"),
    "refinement": (*_IMITATION_FIELDS, "practice", "refinement"),
}
"""The recipe fields on which each stage's result depends."""


def train(recipe: PelletRecipe | PaperRecipe, output_directory: Path) -> Policy:
    """Train `recipe`, resuming from any checkpoints in `output_directory`, and export it there."""
    if isinstance(recipe, PaperRecipe):
        return train_baseline(recipe, output_directory)
    # Use one torch thread, so that the result does not depend on the number of cores.
    torch.set_num_threads(1)
    with distributed.join_process_group(recipe.device) as device:
        student, sampler = train_student(recipe, output_directory, device)
        settings, rollout = calibrate_student(student, sampler)
        # Every rank returns a policy, but only rank 0 keeps the file.
        with TemporaryDirectory() as temporary_directory:
            is_rank_zero = distributed.get_rank() == 0
            directory = output_directory if is_rank_zero else Path(temporary_directory)
            return export_student(student.cpu(), sampler.recipe, settings, rollout, directory)


def train_student(
    recipe: PelletRecipe, output_directory: Path, device: torch.device
) -> tuple[Student, RolloutSampler]:
    """Run the stages. Return the uncalibrated student and the last stage's sampler."""
    sim_config = load_simulation_config(recipe.robot, recipe.part.resolve_part())
    if start_policy := Policy(recipe.start) if recipe.start else None:
        width, history = read_student_size(start_policy, recipe.network, sim_config.scene)
        recipe = replace(recipe, width=width, history=history)
    _check_world_size(recipe)

    # The teacher and the student are seeded separately, so changing one does not affect the other.
    torch.manual_seed(recipe.seed)
    teacher = Teacher(len(sim_config.fingers.motors))
    teacher.dither.configure_motion(sim_config)
    teacher_ppo = TeacherPpo(recipe.teacher, teacher)
    student = _create_student(recipe, sim_config, start_policy)
    randomisation, wide_randomisation = recipe.randomisation, widen_ranges(recipe.randomisation)
    algorithms = {
        "teacher": teacher_ppo,
        "imitation": StudentDagger(
            recipe.imitation, teacher, student, randomisation, not start_policy
        ),
        "practice": StudentPpo(recipe.practice, student, randomisation),
    }
    if recipe.refinement.steps:
        algorithms["refinement"] = RefinementPpo(recipe.refinement, student, wide_randomisation)

    checkpoint_files = _create_checkpoint_files(recipe, sim_config, start_policy, output_directory)
    for checkpoint_file in checkpoint_files.values():
        checkpoint_file.load()  # Rejects a mismatch in a later stage before any stage trains.
    sampler = RolloutSampler(recipe, sim_config, device, randomisation, recipe.grasps)
    with _allow_bfloat16_matmul():
        for name, algorithm in algorithms.items():
            if name == "refinement":
                grasp_count = recipe.refinement.grasps
                sampler = RolloutSampler(
                    recipe, sim_config, device, wide_randomisation, grasp_count
                )
            run_training(StageTrainer(name, algorithm, sampler, checkpoint_files[name]))
    return student, sampler


def _create_student(
    recipe: PelletRecipe, sim_config: SimulationConfig, start_policy: Policy | None
) -> Student:
    student_class = import_callable(recipe.network)
    if not (isinstance(student_class, type) and issubclass(student_class, Student)):
        raise ConfigError(f"{recipe.network} is not a subclass of {PelletRecipe.network}.")
    torch.manual_seed(recipe.seed)
    student = student_class.create_for_simulation(sim_config, recipe.width, recipe.history)
    if start_policy:
        load_student_weights(start_policy, student)
    student.dither.configure_motion(sim_config)
    return student


def _check_world_size(recipe: PelletRecipe) -> None:
    world_size = distributed.get_world_size()
    for name in STAGE_NAMES:
        stage = getattr(recipe, name)
        if stage.steps and stage.episodes < (minimum := stage.minibatches * world_size):
            raise ConfigError(
                f"{name}.episodes is {stage.episodes}, but {world_size} processes need at least "
                f"{minimum}. Raise it, or start fewer processes."
            )


def _create_checkpoint_files(
    recipe: PelletRecipe,
    sim_config: SimulationConfig,
    start_policy: Policy | None,
    output_directory: Path,
) -> dict[str, CheckpointFile]:
    """Return each stage's checkpoint file. Input files are identified by their content hash."""
    setup_hash = hashlib.sha256(sim_config.scene.model_dump_json().encode()).hexdigest()
    # Do not rename these keys: existing checkpoints store them, with None for a default value.
    shared_settings = {
        "the hand and part": None if sim_config == NOMINAL else setup_hash[:12],
        "targets": None if recipe.targets == TARGET_COUNTS else recipe.targets,
        "start": start_policy and start_policy.sha256[:12],
    }
    values = asdict(recipe)
    return {
        stage: CheckpointFile(
            output_directory / f"{stage}.pt",
            {name: values[name] for name in field_names} | shared_settings,
        )
        for stage, field_names in _FIELDS_BY_STAGE.items()
    }


@contextmanager
def _allow_bfloat16_matmul() -> Iterator[None]:
    """Multiply float32 matrices in bfloat16 within the block, on CPUs that support it natively."""
    previous_precision = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(previous_precision)
