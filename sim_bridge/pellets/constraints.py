"""Resolve a model's equalities, tendons and joint ranges in terms of its driven joints.

Each constraint on a moving joint is either reduced to a linear coupling or a range, or rejected
by name. Positions are displacements from the model's reference pose, `qpos0`.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import mujoco
import numpy as np

from separation.core.errors import ConfigError
from separation.sim_bridge.pellets.model_file import ModelFile, list_bodies_from_world

_TOLERANCE = 1e-6
_LOOP_CLOSURES = {int(mujoco.mjtEq.mjEQ_CONNECT): "connect", int(mujoco.mjtEq.mjEQ_WELD): "weld"}


class Coupling(NamedTuple):
    """A joint's displacement as `offset` + `ratio` * leader displacement, or only `offset`."""

    leader_id: int | None
    offset: float = 0.0
    ratio: float = 0.0


@dataclass(frozen=True)
class _Equation:
    """A linear constraint: the sum of coefficient * displacement equals `constant`.

    The dependent joint is the first key of `coefficients`.
    """

    coefficients: dict[int, float]
    constant: float
    nonlinear_ids: Collection[int]
    """The joints that the equality's quadratic and higher terms depend on."""


class JointConstraints:
    """The coupling of every joint and the range of every driven joint, by joint id."""

    def __init__(
        self, file: ModelFile, driven_names: Sequence[str], finger_ids: Collection[int]
    ) -> None:
        """`finger_ids` are the joints between the palm and the pads."""
        self._file, self._model = file, file.model
        driven_ids = [self._model.joint(name).id for name in driven_names]
        self.couplings = {index: Coupling(index, 0.0, 1.0) for index in driven_ids}
        self.ranges = dict.fromkeys(driven_ids, (-np.inf, np.inf))
        """Displacement ranges, narrowed by the ranges of followers and tendons."""
        self._fixed_ids: set[int] = set()
        """Joints that neither a motor nor an equality determines."""
        equations = self._read_equations()
        self._solve_equations(equations)
        for equation in equations:
            self._check_equation(equation, finger_ids)
        self._check_loop_closures()
        for index in sorted(self.couplings, key=lambda index: index not in self.ranges):
            if self._model.jnt_limited[index] and (
                index in finger_ids or self._has_moving_joint([index])
            ):
                bounds = self._model.jnt_range[index] - self._get_reference(index)
                self._apply_range(self._join_names([index]), self.couplings[index], bounds)
        for index in range(self._model.ntendon):
            self._apply_tendon(index)

    def _read_equations(self) -> list[_Equation]:
        model, equations = self._model, []
        for index in np.flatnonzero(model.eq_active0):
            object_ids = [
                int(i) for i in (model.eq_obj1id[index], model.eq_obj2id[index]) if i >= 0
            ]
            if model.eq_type[index] == mujoco.mjtEq.mjEQ_JOINT:
                sides = [{joint_id: 1.0} for joint_id in object_ids]
            elif model.eq_type[index] == mujoco.mjtEq.mjEQ_TENDON:
                if any(map(self._is_spatial, object_ids)):
                    continue  # `_apply_tendon` rejects an equality on a spatial tendon.
                sides = list(map(self._get_tendon_joints, object_ids))
            else:
                continue
            constant, ratio, *higher_terms = model.eq_data[index, :5].tolist()
            coefficients, independent = sides[0], sides[1] if sides[1:] else {}
            for joint_id, coefficient in independent.items():
                coefficients[joint_id] = coefficients.get(joint_id, 0.0) - ratio * coefficient
            equations.append(
                _Equation(
                    {joint_id: value for joint_id, value in coefficients.items() if value},
                    constant,
                    list(independent) if any(higher_terms) else (),
                )
            )
        return equations

    def _solve_equations(self, equations: list[_Equation]) -> None:
        """Propagate couplings along chains in both directions; fix the remaining joints."""
        model = self._model
        dependent_ids = {next(iter(equation.coefficients), None) for equation in equations}
        for index in sorted(range(model.njnt), key=lambda index: index in dependent_ids):
            while any(map(self._solve_equation, equations)):
                pass
            if index not in self.couplings:
                offset = 0.0
                # Clip the offset to the range, which may exclude the reference pose.
                if model.jnt_limited[index]:
                    bounds = model.jnt_range[index] - self._get_reference(index)
                    offset = float(np.clip(0.0, *bounds))
                self.couplings[index] = Coupling(None, offset)
                self._fixed_ids.add(index)

    def _solve_equation(self, equation: _Equation) -> bool:
        """Solve for the equation's joint if exactly one is unknown, and return whether it was."""
        known = {i: value for i, value in equation.coefficients.items() if i in self.couplings}
        if len(unknown_ids := equation.coefficients.keys() - known) != 1:
            return False
        total, coefficient = self._sum_couplings(known), equation.coefficients[min(unknown_ids)]
        if total is None:
            raise ConfigError(
                f"The model couples {self._join_names(unknown_ids)} to several driven joints "
                f"({self._join_names(known)}). Only a coupling to one joint can be simulated."
            )
        self.couplings[unknown_ids.pop()] = Coupling(
            total.leader_id,
            (equation.constant - total.offset) / coefficient + 0.0,
            -total.ratio / coefficient + 0.0,
        )
        return True

    def _check_equation(self, equation: _Equation, finger_ids: Collection[int]) -> None:
        joint_ids = list(dict.fromkeys([*equation.coefficients, *equation.nonlinear_ids]))
        if not self._has_moving_joint(joint_ids) and set(joint_ids).isdisjoint(finger_ids):
            return
        first, others = self._join_names(joint_ids[:1]), self._join_names(joint_ids[1:])
        statement = f"The model couples {first} to {others or 'a constant'}"
        if any(self.couplings[index] != Coupling(None) for index in equation.nonlinear_ids):
            raise ConfigError(f"{statement} by a curve. Make that coupling linear.")
        if self._has_moving_joint(joint_ids) and self._fixed_ids.intersection(joint_ids):
            raise ConfigError(
                f"{statement}, which leaves {self._join_names(self._fixed_ids & set(joint_ids))} "
                "undetermined. Couple each joint to one other with an <equality><joint>."
            )
        total = self._sum_couplings(equation.coefficients)
        if (
            total is None
            or max(abs(total.ratio), abs(total.offset - equation.constant)) > _TOLERANCE
        ):
            leader_ids = dict.fromkeys(self.couplings[index].leader_id for index in joint_ids)
            remedy = "Remove the constraint that contradicts this one"
            if names := self._join_names([i for i in leader_ids if i is not None][:1]):
                remedy = f"Leave {names} out of hand.joint_names, or remove that constraint"
            raise ConfigError(f"{statement}. {remedy}.")

    def _check_loop_closures(self) -> None:
        model = self._model
        for index in np.flatnonzero(model.eq_active0):
            if int(model.eq_type[index]) not in _LOOP_CLOSURES:
                continue
            body_ids = [model.eq_obj1id[index], model.eq_obj2id[index]]
            if model.eq_objtype[index] == mujoco.mjtObj.mjOBJ_SITE:
                body_ids = list(model.site_bodyid[body_ids])
            if self._has_moving_joint(joint_ids := self._find_joints_between(body_ids)):
                raise ConfigError(
                    f"The model's <{_LOOP_CLOSURES[int(model.eq_type[index])]}> equality "
                    f"{model.eq(index).name or index} closes a kinematic loop through "
                    f"{self._join_names(joint_ids)}, which cannot be simulated. Replace it with "
                    "a linear <equality><joint> for each passive joint."
                )

    def _apply_tendon(self, index: int) -> None:
        model, coefficients = self._model, self._get_tendon_joints(index)
        if not self._has_moving_joint(coefficients):
            return
        name, names = f"tendon {model.tendon(index).name or index}", self._join_names(coefficients)
        is_limited = bool(model.tendon_limited[index])
        in_equality = model.eq_active0 & (model.eq_type == mujoco.mjtEq.mjEQ_TENDON)
        object_ids = np.column_stack([model.eq_obj1id, model.eq_obj2id])[in_equality]
        partner_ids = object_ids[(object_ids == index).any(axis=1)].ravel()
        if any(self._is_spatial(i) for i in [*partner_ids, *[index] * is_limited] if i >= 0):
            raise ConfigError(
                f"The model constrains {names} by the length of a spatial tendon ({name}), which "
                "cannot be simulated. Replace it with joint ranges or an <equality><joint>."
            )
        total = self._sum_couplings(coefficients)
        if total is not None and self._fixed_ids.isdisjoint(coefficients):
            if is_limited:
                bounds = model.tendon_range[index] - model.tendon_length0[index]
                self._apply_range(name, total, bounds)
            return
        free_ids = [i for i in coefficients if i in self.ranges or i in self._fixed_ids]
        has_own_actuators = all(
            model.joint(i).name in self._file.actuated_joint_names for i in free_ids
        )
        if is_limited or model.tendon_stiffness[index].any() or not has_own_actuators:
            raise ConfigError(
                f"In the model, {names} share the {name}, so they do not move independently. "
                "State their ratio as an <equality><joint> and list only one of them in "
                "hand.joint_names, or delete the tendon if each joint has its own motor."
            )

    def _apply_range(self, name: str, coupling: Coupling, bounds: Sequence[float]) -> None:
        """Narrow the leader's range so that `coupling` stays within `bounds`."""
        lower, upper = (bound - coupling.offset for bound in bounds)
        if coupling.leader_id is None:
            if not lower - _TOLERANCE <= 0 <= upper + _TOLERANCE:
                raise ConfigError(
                    f"The model holds {name} outside its range. Correct its range or its coupling."
                )
            return
        ends = [lower / coupling.ratio, upper / coupling.ratio][:: 1 if coupling.ratio > 0 else -1]
        lower, upper = self.ranges[coupling.leader_id]
        lower, upper = max(lower, ends[0]), min(upper, ends[1])
        if lower >= upper:
            raise ConfigError(
                f"The range of {name} in the model leaves {self._join_names([coupling.leader_id])} "
                "no room to move. Correct that range, or the sign of its coupling."
            )
        self.ranges[coupling.leader_id] = lower, upper

    def _sum_couplings(self, coefficients: dict[int, float]) -> Coupling | None:
        """Return the weighted sum of joints as a coupling, or None if it has several leaders."""
        terms = [(value, self.couplings[index]) for index, value in coefficients.items()]
        if len(leader_ids := {coupling.leader_id for _, coupling in terms} - {None}) > 1:
            return None
        offset = sum(value * coupling.offset for value, coupling in terms)
        ratio = sum(value * coupling.ratio for value, coupling in terms)
        return Coupling(leader_ids.pop() if ratio else None, offset, ratio)

    def _get_tendon_joints(self, index: int) -> dict[int, float]:
        """Return the coefficients by joint id. For a spatial tendon, return 1 as a placeholder."""
        model, start = self._model, self._model.tendon_adr[index]
        wraps = range(start, start + model.tendon_num[index])
        if not self._is_spatial(index):
            return {int(model.wrap_objid[i]): float(model.wrap_prm[i]) for i in wraps}
        branches: list[list[int]] = [[]]
        for wrap in wraps:
            if model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_PULLEY:
                branches.append([])
            else:
                is_site = model.wrap_type[wrap] == mujoco.mjtWrap.mjWRAP_SITE
                body_ids = model.site_bodyid if is_site else model.geom_bodyid
                branches[-1].append(body_ids[model.wrap_objid[wrap]])
        return {i: 1.0 for branch in branches for i in self._find_joints_between(branch)}

    def _is_spatial(self, tendon_id: int) -> bool:
        wrap_type = self._model.wrap_type[self._model.tendon_adr[tendon_id]]
        return bool(wrap_type != mujoco.mjtWrap.mjWRAP_JOINT)

    def _find_joints_between(self, body_ids: Sequence[int]) -> list[int]:
        paths = [set(list_bodies_from_world(self._model, int(index))) for index in body_ids]
        crossed_ids = [index for first, second in pairwise(paths) for index in first ^ second]
        return np.flatnonzero(np.isin(self._model.jnt_bodyid, crossed_ids)).tolist()

    def _has_moving_joint(self, joint_ids: Iterable[int]) -> bool:
        return any(self.couplings[index].leader_id is not None for index in joint_ids)

    def _get_reference(self, joint_id: int) -> float:
        return float(self._model.joint(joint_id).qpos0[0])

    def _join_names(self, joint_ids: Iterable[int]) -> str:
        return ", ".join(self._model.joint(i).name or f"joint {i}" for i in joint_ids)
