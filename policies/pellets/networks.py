"""The teacher and critic networks, which read the simulator's state, and the exported student."""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from separation.policies.pellets.controller import GOAL
from separation.policies.pellets.dither import CLOCK_FEATURE_SIZE, CircularDither
from separation.policies.pellets.privileged import PELLET_FEATURE_SIZE, get_hand_feature_size
from separation.policies.pellets.tactile_encoder import (
    COUNT_CLASSES,
    MAP_CELLS,
    TACTILE_FRAME_COUNT,
    TactileEncoder,
    compress_forces,
)
from separation.policies.training.layers import FrameStack, Normaliser, create_mlp
from separation.sim_bridge.pellets.model import NOMINAL, SimulationConfig
from separation.sim_bridge.pellets.skin import MAP_POINTS
from separation.sim_bridge.pellets.vector_env import TARGET_COUNTS

SEQUENCE_INPUT_KEYS = ("window", "auxiliary_features", GOAL, "tick")
"""The rollout entries that `Student.forward_sequence` reads, besides `observation_mask`."""
SPARE_TICKS = 18
"""For this many initial ticks, the goal is the target count plus one, because the first drop often
releases more pellets than intended."""
GATE_GAIN = 2.0
"""Multiplies the log odds of a surplus, so that the gate is near 0 or 1. A partial drop action
also loses a pellet, only more slowly."""
STOP_CONFIDENCE_RANGE = (0.993, 0.998)
"""The action scale falls from 1 to 0 over this range of the probability that the count equals
the goal, or of the probability that it is below the goal."""


class SetNetwork(nn.Module):
    """A Deep Sets network on the privileged state, invariant to the order of the pellets."""

    def __init__(
        self, joint_count: int, output_size: int, extra_input_size: int = 0, width: int = 64
    ) -> None:
        super().__init__()
        self.width = width
        self.pellet = create_mlp(PELLET_FEATURE_SIZE, width, width)
        input_size = get_hand_feature_size(joint_count) + 2 * width + extra_input_size
        self.head = create_mlp(input_size, 256, 128, output_size)
        _scale_down_output_layer(self.head)

    def forward(self, privileged_state: Mapping[str, Tensor], *extra_inputs: Tensor) -> Tensor:
        held = privileged_state["held"]
        # Most pellet slots are empty for most of an episode, so only held pellets are encoded.
        rows = held.nonzero()[:, 0]
        pellets = _pad_batch(privileged_state["pellets"][held])
        embeddings = torch.relu(self.pellet(pellets)[: len(rows)])
        zeros = embeddings.new_zeros(len(held), self.width)
        sum_pooled = zeros.index_add(0, rows, embeddings) / 3
        indices = rows[:, None].expand_as(embeddings)
        max_pooled = zeros.scatter_reduce(0, indices, embeddings, "amax")
        features = torch.cat([privileged_state["hand"], sum_pooled, max_pooled, *extra_inputs], 1)
        return self.head(_pad_batch(features))[: len(held)]


class Teacher(nn.Module):
    """A policy on the privileged state. Its output is added to the dither action."""

    def __init__(self, joint_count: int) -> None:
        super().__init__()
        self.joints = joint_count
        self.dither = CircularDither(joint_count)
        self.network = SetNetwork(joint_count, joint_count, 2)

    def forward(self, privileged_state: Mapping[str, Tensor]) -> Tensor:
        # Pass the dither phase but not the time, so the teacher cannot anticipate a goal change.
        dither_action, clock = self.dither(privileged_state["tick"])
        return dither_action + self.network(privileged_state, clock[:, :2])


class Student(nn.Module):
    """An LSTM policy on joint angles and taxel forces. `forward` is the exported graph.

    The action blends the outputs of `actor`, which keeps all pellets, and `dropper`, which drops
    some, by the probability of a surplus according to `estimator`.

    A custom network derives from this class. It can replace `features`, `encoder`, `trunk`,
    `actor`, `dropper` or `estimator`, or `remember` and `remember_all` together.
    """

    sim_config: SimulationConfig = NOMINAL
    """The hand, skin and part that determine the layer sizes."""
    target_counts: Tensor
    count_values: Tensor
    """The pellet count of each class of the estimator: 0 to 12."""
    temperature: Tensor
    """Divides the count logits. It is fitted after training."""

    @classmethod
    def create_for_simulation(cls, sim_config: SimulationConfig, width: int, history: int) -> Self:
        """Return an instance for `physics`, which subclass constructors need not accept."""
        return type(cls.__name__, (cls,), {"sim_config": sim_config})(width, history)

    def __init__(self, width: int, history: int) -> None:
        super().__init__()
        self.width, self.window_length = width, history
        hand, skin = self.sim_config.scene.hand, self.sim_config.scene.skin
        self.joints, self.taxel_count = len(hand.joint_names), skin.rows * skin.cols
        # A frame has the measured joint angles, the applied setpoints, and the taxels by row.
        frame_size = 2 * self.joints + self.taxel_count
        self.history = FrameStack(max(history, TACTILE_FRAME_COUNT), frame_size)
        self.dither = CircularDither(self.joints)
        self.tactile_encoder = TactileEncoder(self.sim_config)
        self.feature_size = len(self.features(torch.zeros(history, frame_size)))
        self.normaliser = Normaliser(self.feature_size)
        self.register_buffer("target_counts", torch.tensor(TARGET_COUNTS, dtype=torch.float32))
        self.register_buffer("count_values", torch.arange(COUNT_CLASSES, dtype=torch.float32))
        self.register_buffer("temperature", torch.ones(()))
        auxiliary_size = len(TARGET_COUNTS) + CLOCK_FEATURE_SIZE + COUNT_CLASSES + MAP_CELLS
        input_size = self.feature_size + auxiliary_size
        self.encoder = nn.Sequential(create_mlp(input_size, width, width), nn.SiLU())
        # On a CPU, torch runs sequences through an LSTM faster than through a GRU.
        self.memory = nn.LSTM(width, width)
        self.trunk = nn.Sequential(create_mlp(2 * width, width), nn.SiLU())
        self.actor = create_mlp(width, width // 2, self.joints)
        self.dropper = create_mlp(width, width // 2, self.joints + 1)
        self.estimator = create_mlp(width, COUNT_CLASSES + MAP_CELLS)
        _scale_down_output_layer(self.actor)
        _scale_down_output_layer(self.dropper)
        # Start with a negative bias, because most cells of the contact map are empty.
        nn.init.constant_(self.estimator[-1].get_parameter("bias"), -3.0)
        recurrent_layout = {"tick": (1,), "cell": (width,), "memory": (width,)}
        self.state_layout = self.history.state_layout | recurrent_layout
        self.state_size = self.history.state_size + 1 + 2 * width

    def forward(
        self,
        joints_rad: Tensor,
        setpoint_rad: Tensor,
        taxels_n: Tensor,
        goal: Tensor,
        state: Tensor,
    ) -> tuple[Tensor, ...]:
        """Return the action, the count probabilities, the contact map and the next state."""
        output = self.forward_step(joints_rad, setpoint_rad, taxels_n, goal, state)
        action = output["action_scale"] * output["action"].clamp(-1, 1)
        return action, output["chances"], output["map_logits"].sigmoid(), output["next_state"]

    def forward_step(
        self,
        joints_rad: Tensor,
        setpoint_rad: Tensor,
        taxels_n: Tensor,
        goal: Tensor,
        state: Tensor,
    ) -> dict[str, Tensor]:
        """Run one tick. Return the outputs by name, with the inputs of `forward_sequence`.

        `chances` (the count probabilities) and `circle` (the dither action) are documented keys
        that reward functions read.
        """
        state_sizes = [self.history.state_size, 1, self.width, self.width]
        history, tick, cell_state, hidden_state = state.split(state_sizes, 1)
        frame = torch.cat([joints_rad, setpoint_rad, taxels_n.flatten(1)], dim=1)
        frames, history = self.history(frame, history)
        dither_action, clock = self.dither(tick)
        tactile_features = self.tactile_encoder(frames[:, -TACTILE_FRAME_COUNT:, 2 * self.joints :])
        goal_one_hot = (goal == self.target_counts).float()
        auxiliary_features = torch.cat([goal_one_hot, clock, tactile_features], dim=1)
        window = frames[:, -self.window_length :]
        embedding = self._embed_inputs(window, auxiliary_features)
        cell_state, hidden_state = self.remember(embedding, cell_state, hidden_state)
        heads = self._compute_heads(embedding, hidden_state, goal, tick, dither_action)
        return {
            "action": heads["action"],
            "action_scale": self._compute_action_scale(heads["count_logits"], goal),
            "chances": (heads["count_logits"] / self.temperature).softmax(-1),
            "map_logits": heads["map_logits"],
            "circle": dither_action,
            "next_state": torch.cat([history, tick + 1, cell_state, hidden_state], dim=1),
            "window": window,
            "auxiliary_features": auxiliary_features,
            "hidden_state": hidden_state,
        }

    def forward_sequence(self, rollout: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Run complete episodes (ticks, episodes, ...), for backpropagation through time.

        Returns the outputs of the heads, with one row for each tick in `observation_mask`.
        """
        mask = rollout["observation_mask"]
        row_count = int(mask.sum())
        window, auxiliary_features, goal, tick = (
            _pad_batch(rollout[name][mask]) for name in SEQUENCE_INPUT_KEYS
        )
        embeddings = self._embed_inputs(window, auxiliary_features)
        sequences = embeddings.new_zeros(*mask.shape, self.width)
        sequences = sequences.index_put((mask,), embeddings[:row_count])
        hidden_states = _pad_batch(self.remember_all(sequences)[mask])
        heads = self._compute_heads(embeddings, hidden_states, goal, tick, self.dither(tick)[0])
        return {name: values[:row_count] for name, values in heads.items()}

    def remember(
        self, embedding: Tensor, cell_state: Tensor, hidden_state: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Run one LSTM step and return the next cell state and hidden state (batch, width)."""
        input_weight, hidden_weight, input_bias, hidden_bias = self.memory.parameters()
        gates = linear(embedding, input_weight, input_bias)
        gates = gates + linear(hidden_state, hidden_weight, hidden_bias)
        input_gate, forget_gate, candidate, output_gate = gates.chunk(4, dim=1)
        cell_state = forget_gate.sigmoid() * cell_state + input_gate.sigmoid() * candidate.tanh()
        return cell_state, output_gate.sigmoid() * cell_state.tanh()

    def remember_all(self, embeddings: Tensor) -> Tensor:
        """Return the hidden state after each tick (ticks, batch, width), from a zero state."""
        return self.memory(embeddings)[0]

    def features(self, window: Tensor) -> Tensor:
        """Return the normaliser's input for raw frames (..., history, frame size)."""
        joints, setpoints, taxels = window.split([self.joints, self.joints, self.taxel_count], -1)
        frames = torch.cat([joints, setpoints, compress_forces(taxels)], dim=-1)
        # Add the deflection and the setpoint change as features: a linear layer is slow to learn
        # small differences of large values.
        deflection = setpoints[..., -1, :] - joints.mean(dim=-2)
        setpoint_change = setpoints[..., -1, :] - setpoints[..., -2, :]
        return torch.cat([frames.flatten(-2), deflection, setpoint_change], dim=-1)

    def _embed_inputs(self, window: Tensor, auxiliary_features: Tensor) -> Tensor:
        features = self.normaliser(self.features(window))
        return self.encoder(torch.cat([features, auxiliary_features], dim=-1))

    def _compute_heads(
        self,
        embedding: Tensor,
        hidden_state: Tensor,
        goal: Tensor,
        tick: Tensor,
        dither_action: Tensor,
    ) -> dict[str, Tensor]:
        """Return the keep and drop actions, their gated blend, and the estimator's logits."""
        features = self.trunk(torch.cat([embedding, hidden_state], dim=-1))
        count_logits, map_logits = self.estimator(features).split([COUNT_CLASSES, MAP_CELLS], -1)
        drop_offset, gate_bias = self.dropper(features).split([self.joints, 1], dim=-1)
        keep_action, drop_action = dither_action + self.actor(features), dither_action + drop_offset
        is_surplus = self.count_values > goal + (tick < SPARE_TICKS).float()
        # Detach count_logits so that the policy gradient does not miscalibrate them.
        probability = (count_logits.detach().softmax(-1) * is_surplus).sum(1, keepdim=True)
        probability = probability.clamp(1e-3, 1 - 1e-3)
        gate = (GATE_GAIN * (probability / (1 - probability)).log() + 4 * gate_bias).sigmoid()
        return {
            "action": keep_action + gate * (drop_action - keep_action),
            "keep_action": keep_action,
            "drop_action": drop_action,
            "features": features,
            "count_logits": count_logits,
            "map_logits": map_logits.unflatten(-1, (MAP_POINTS, MAP_POINTS)),
        }

    def _compute_action_scale(self, count_logits: Tensor, goal: Tensor) -> Tensor:
        """Return a factor (batch, 1) that is 0 once success or failure is almost certain."""
        probabilities = count_logits.softmax(-1)
        # Sum the small probabilities, because 1 minus a large one is mostly rounding error.
        not_at_goal = (probabilities * (self.count_values != goal)).sum(1, keepdim=True)
        not_below_goal = (probabilities * (self.count_values >= goal)).sum(1, keepdim=True)
        low, high = STOP_CONFIDENCE_RANGE
        uncertainty = torch.minimum(not_at_goal, not_below_goal)
        return ((uncertainty - (1 - high)) / (high - low)).clamp(0, 1)


def _pad_batch(batch: Tensor) -> Tensor:
    """Pad `batch` with zeros to one of a few sizes, because oneDNN compiles a kernel for each."""
    block_size = max(2 ** (len(batch).bit_length() - 4), 32)
    return torch.cat([batch, batch.new_zeros(-len(batch) % block_size, *batch.shape[1:])])


def _scale_down_output_layer(network: nn.Sequential) -> None:
    """Make the initial outputs small, so that an untrained policy does not drop every pellet."""
    with torch.no_grad():
        for parameter in network[-1].parameters():
            parameter.mul_(0.05)
