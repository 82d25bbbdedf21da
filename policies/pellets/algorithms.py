"""The algorithms of the three stages: PPO for the teacher, then DAgger and PPO for the student."""

import torch
from torch import Tensor
from torch.nn import functional

from separation.hardware.signals import HAND_TARGET
from separation.policies.pellets.config import PpoStageConfig, StageConfig
from separation.policies.pellets.controller import GOAL, INPUTS
from separation.policies.pellets.networks import SEQUENCE_INPUT_KEYS, SetNetwork, Student, Teacher
from separation.policies.pellets.tactile_encoder import compute_estimator_losses
from separation.policies.pellets.tilt_expert import ScriptedTiltExpert
from separation.policies.training import distributed
from separation.policies.training.algorithm import Tensors
from separation.policies.training.config import import_callable
from separation.policies.training.dagger import Dagger
from separation.policies.training.optimiser import Optimiser
from separation.policies.training.ppo import Ppo
from separation.sim_bridge.pellets.randomisation import Randomisation

PRIVILEGED_KEYS = ("hand", "pellets", "held", "tick")
STUDENT_KEYS = (*SEQUENCE_INPUT_KEYS, "observation_mask", "count", "map")
IDLE_TICKS_TO_TRUNCATE = 4
"""An episode is truncated after this many consecutive ticks with an action scale below 0.5."""
FULL_EPISODE_INTERVAL = 4
"""One episode in this many is never truncated, to train holding and the critic's late values."""


class PrivilegedCriticPpo(Ppo):
    """PPO with the stage's reward function, and a critic on the privileged state and the time."""

    config: PpoStageConfig
    critic_extra_keys: tuple[str, ...] = ("time",)

    def __init__(
        self, config: PpoStageConfig, policy: Teacher | Student, hidden_state_size: int = 0
    ) -> None:
        critic = SetNetwork(policy.joints, 1, 1 + hidden_state_size)
        super().__init__(config, policy, critic, policy.joints)
        self._reward_function = import_callable(config.reward)

    def _compute_rewards(self, rollout: Tensors) -> Tensor:
        return self._reward_function(rollout, self.config)

    def _compute_values(self, batch: Tensors, mask: Tensor) -> Tensor:
        privileged_state = {name: batch[name][mask] for name in PRIVILEGED_KEYS}
        extra_inputs = [batch[name][mask] for name in self.critic_extra_keys]
        return self.critic(privileged_state, *extra_inputs)[:, 0]


class TeacherPpo(PrivilegedCriticPpo):
    """The `teacher` stage: PPO on a policy that reads the privileged state."""

    policy: Teacher
    network_input_keys: tuple[str, ...] = (*PRIVILEGED_KEYS, "time")

    def select_actions(self, observation: Tensors, previous_output: Tensors | None) -> Tensors:
        dither_action, _ = self.policy.dither(observation["tick"])
        return self._sample_actions(self.policy(observation)) | {
            "truncate": ~observation["not_terminated"],
            "circle": dither_action,
            "action_scale": torch.ones_like(observation["tick"]),
        }

    def _compute_action_means(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        mask = batch["action_mask"]
        return self.policy({name: batch[name][mask] for name in PRIVILEGED_KEYS}), {}


class StudentPpo(PrivilegedCriticPpo):
    """The `practice` stage: PPO on the student. The critic also reads the LSTM's hidden state."""

    policy: Student
    critic_extra_keys = ("time", "hidden_state")
    network_input_keys: tuple[str, ...] = (*PRIVILEGED_KEYS, *STUDENT_KEYS, *critic_extra_keys)

    def __init__(
        self, config: PpoStageConfig, student: Student, randomisation: Randomisation
    ) -> None:
        super().__init__(config, student, student.width)
        self._randomisation = randomisation

    def select_actions(self, observation: Tensors, previous_output: Tensors | None) -> Tensors:
        output = run_student(self.policy, observation, previous_output)
        # Truncation depends only on the student's estimate. The true count would bias its data.
        is_idle = self._detect_idle(observation, output)
        idle_ticks = is_idle * (1 + (previous_output["idle_ticks"] if previous_output else 0))
        env_ids = torch.arange(len(is_idle), device=is_idle.device)
        truncate = (idle_ticks >= IDLE_TICKS_TO_TRUNCATE) & (env_ids % FULL_EPISODE_INTERVAL != 0)
        output |= self._sample_actions(output["action"])
        return output | {"idle_ticks": idle_ticks, "truncate": truncate}

    def update_networks(self, rollout: Tensors, optimiser: Optimiser, step_count: int) -> Tensors:
        losses = super().update_networks(rollout, optimiser, step_count)
        return losses | _update_tactile_encoder(
            self.policy, rollout, self._randomisation, self.config.reader_updates, optimiser
        )

    def _detect_idle(self, observation: Tensors, output: Tensors) -> Tensor:
        """Return a mask of the episodes in which this tick counts towards truncation."""
        return output["action_scale"][:, 0] < 0.5

    def _compute_action_means(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        actions, losses = _evaluate_sequences(self.policy, batch)
        weight = self.config.estimate_weight
        return actions["action"], {name: weight * loss for name, loss in losses.items()}


class StudentDagger(Dagger):
    """The `imitation` stage: DAgger from the teacher, with losses on the student's estimates."""

    config: StageConfig
    student: Student
    network_input_keys: tuple[str, ...] = (*STUDENT_KEYS, "surplus")

    def __init__(
        self,
        config: StageConfig,
        teacher: Teacher,
        student: Student,
        randomisation: Randomisation,
        fit_normaliser: bool,
    ) -> None:
        """Set `fit_normaliser` to False for a pretrained student, whose weights depend on it."""
        super().__init__(config, student, student.joints)
        self.teacher = teacher
        self._randomisation, self._fit_normaliser = randomisation, fit_normaliser
        sim_config = student.sim_config
        self._tilt_expert = None if sim_config.solid.can_roll else ScriptedTiltExpert(sim_config)

    def update_networks(self, rollout: Tensors, optimiser: Optimiser, step_count: int) -> Tensors:
        student, observation_mask = self.student, rollout["observation_mask"]
        if step_count == 0 and self._fit_normaliser:
            student.normaliser.fit(student.features(rollout["window"][observation_mask]))
            distributed.average_tensors(list(student.normaliser.buffers()))
        # Also train on the ticks after a failure: the labels are valid while any pellet is held.
        rollout = rollout | {"action_mask": observation_mask & (rollout["count"] > 0)}
        losses = super().update_networks(rollout, optimiser, step_count)
        return losses | _update_tactile_encoder(
            student, rollout, self._randomisation, self.config.reader_updates, optimiser
        )

    def _query_expert(self, observation: Tensors) -> Tensor:
        action = self.teacher(observation).clamp(-1, 1)
        if self._tilt_expert is None:
            return action
        tilt_action = self._tilt_expert.compute_action(observation[HAND_TARGET].cpu().numpy())
        return torch.where(observation[GOAL] == 1, action.new_tensor(tilt_action), action)

    def _query_student(self, observation: Tensors, previous_output: Tensors | None) -> Tensors:
        return run_student(self.student, observation, previous_output)

    def _compute_losses(self, batch: Tensors) -> Tensors:
        actions, losses = _evaluate_sequences(self.student, batch)
        mask = batch["action_mask"]
        # The true surplus selects which of the two action heads imitates the expert.
        has_surplus = batch["surplus"][mask][:, None]
        mean = torch.where(has_surplus, actions["drop_action"], actions["keep_action"])
        return losses | {"imitation": 4 * functional.mse_loss(mean, batch["expert_action"][mask])}


def run_student(student: Student, observation: Tensors, previous_output: Tensors | None) -> Tensors:
    """Run `student` for one tick as a `PolicyFunction`, without noise or truncation."""
    joints_rad, setpoint_rad, taxels_n, goal = (observation[name] for name in INPUTS)
    if previous_output:
        state = previous_output["next_state"]
    else:
        state = goal.new_zeros(len(goal), student.state_size)
    output = student.forward_step(joints_rad, setpoint_rad, taxels_n, goal, state)
    return output | {"truncate": torch.zeros_like(observation["observation_mask"])}


def _evaluate_sequences(student: Student, batch: Tensors) -> tuple[Tensors, Tensors]:
    """Return the student's actions at the ticks of `action_mask`, and its estimator's losses."""
    mask = batch["observation_mask"]
    heads = student.forward_sequence(batch)
    losses = compute_estimator_losses(
        heads["count_logits"], heads["map_logits"], batch["count"][mask], batch["map"][mask]
    )
    action_mask = batch["action_mask"][mask]
    actions = {name: heads[name][action_mask] for name in ("action", "keep_action", "drop_action")}
    return actions, losses


def _update_tactile_encoder(
    student: Student,
    rollout: Tensors,
    randomisation: Randomisation,
    update_count: int,
    optimiser: Optimiser,
) -> Tensors:
    """Take `update_count` gradient steps on the tactile encoder and return the last losses."""
    losses: Tensors = {}
    for _ in range(update_count):
        losses = student.tactile_encoder.compute_losses(rollout, randomisation)
        optimiser.step(losses.values())
    return losses
