"""Each coupling and joint range in a model file is either honoured or rejected by name."""

import mujoco
import numpy as np
import pytest

from separation.core.errors import ConfigError
from separation.hardware.hand_model import HandModel
from separation.sim_bridge.pellets.fingers import Fingers

PAD = {"normal": [1, 0, 0], "to_tip": [0, 0, 1], "size_m": [0.02, 0.02]}
MJCF = """<mujoco><compiler angle="radian"/>
  <default><joint axis="0 1 0" range="-1 1"/><geom size="0.005"/></default>
  <worldbody><body name="palm"><joint name="wrist"/><geom/><site name="base" pos="0 0 -0.01"/>
    <body name="index"><joint name="index"/><geom/></body>
    <body pos="0.03 0 0"><joint name="a"/><geom/>
      <body pos="0 0 0.03"><joint name="b"/><geom/><geom name="pulley" density="0" pos="0.01 0 0"/>
        <body name="thumb" pos="0 0 0.02"><joint name="c"/><geom/><site name="tip" pos="0 0 0.02"/>
  </body></body></body></body></worldbody>
  {}
</mujoco>"""


def create_equality(follower, leader, polycoef, kind="joint"):
    second = f'{kind}2="{leader}"' if leader else ""
    return f'<equality><{kind} {kind}1="{follower}" {second} polycoef="{polycoef}"/></equality>'


def create_tendon(name, attributes="", **coefficients):
    joints = "".join(f'<joint joint="{k}" coef="{v}"/>' for k, v in coefficients.items())
    return f'<tendon><fixed name="{name}" {attributes}>{joints}</fixed></tendon>'


def create_spatial_tendon(attributes=""):
    path = '<site site="base"/><geom geom="pulley"/><site site="tip"/>'
    return f'<tendon><spatial name="cable" {attributes}>{path}</spatial></tendon>'


def create_urdf(**elements):
    """Return the hand of `MJCF`. Each keyword gives the extra child elements of that joint."""
    text = '<robot name="hand"><link name="palm"/>'
    for name, parent, child in [
        *(("index", "palm", "index"), ("a", "palm", "first"), ("b", "first", "second")),
        *(("c", "second", "thumb"), ("mount", "palm", "camera")),
    ]:
        children = elements.get(name, "")
        if "<limit" not in children:
            children += '<limit lower="-1" upper="1" effort="1" velocity="1"/>'
        text += (
            f'<link name="{child}"/><joint name="{name}" '
            f'type="{"fixed" if name == "mount" else "revolute"}"><parent link="{parent}"/>'
            f'<child link="{child}"/><axis xyz="0 1 0"/>{children}</joint>'
        )
    return text + "</robot>"


def load_fingers(directory, content, driven="a", name="hand.xml"):
    is_complete = content.startswith(("<robot", "<mujoco"))
    (directory / name).write_text(content if is_complete else MJCF.format(content))
    model = HandModel(
        file=str(directory / name),
        forefinger=PAD | {"frame": "index"},
        thumb=PAD | {"frame": "thumb"},
        damping_nm_s_rad=0.1,
    )
    return Fingers(model, ["index", *driven])


HALF = create_equality("b", "a", "0.1 0.5")
MIMIC = '<mimic joint="a" multiplier="0.5" offset="0.1"/>'
HONOURED = {
    "chain": (create_equality("c", "b", "0.02 0.8") + HALF, 0.3, 0.26, (-1, 1)),
    "reversed": (HALF + create_equality("b", "c", "0 2"), 0.3, 0.15, (-1, 1)),
    "redundant": (HALF + create_equality("a", "b", "-0.2 2"), 0.3, 0, (-1, 1)),
    "follower-range": (create_equality("b", "a", "0.2 -2"), -0.6, 0, (-0.4, 0.6)),
    "locked": (
        create_equality("b", None, "0.3") + create_equality("c", "b", "0 2"),
        0.3,
        0.6,
        (-1, 1),
    ),
    "inactive": (HALF.replace("polycoef", 'active="false" polycoef'), 0, 0, (-1, 1)),
    "held-outside-range": (MJCF.format("").replace('"b"', '"b" range="0.2 1"'), 0.2, 0, (-1, 1)),
    "tendon-equality": (
        create_tendon("t", a=1, b=-2) + create_equality("t", None, "0", "tendon"),
        *(0.2, 0, (-1, 1)),
    ),
    "tendon-range": (HALF + create_tendon("t", 'range="0 1"', a=1, b=2), 0.3, 0, (-0.1, 0.4)),
    "tendon-with-own-actuators": (
        create_tendon("t", a=1, b=1) + '<actuator><motor joint="a"/><motor joint="b"/></actuator>',
        *(0, 0, (-1, 1)),
    ),
    "spatial-tendon": (
        HALF + create_equality("c", "a", "0 1") + create_spatial_tendon(),
        *(0.3, 0.4, (-1, 1)),
    ),
    "welded-palm": ('<equality><weld body1="palm"/></equality>', 0, 0, (-1, 1)),
    "mimic-chain": (
        create_urdf(b=MIMIC, c='<mimic joint="b" multiplier="0.8"/>'),
        0.3,
        0.24,
        (-1, 1),
    ),
    "mimic-of-fixed": (create_urdf(b='<mimic joint="mount" offset="0.2"/>'), 0.2, 0, (-1, 1)),
    "one-bound": (create_urdf(a='<limit upper="0.7" effort="1" velocity="1"/>'), 0, 0, (0, 0.7)),
    "soft-limits": (create_urdf(a='<safety_controller soft_upper_limit="0.8"/>'), 0, 0, (-1, 0.8)),
    "placeholder-limits": (
        create_urdf(b=MIMIC + '<limit lower="0" upper="0" effort="0" velocity="0"/>'),
        *(0.3, 0, (-1, 1)),
    ),
}


@pytest.mark.parametrize(
    ("content", "b_rad", "c_rad", "range_rad"), HONOURED.values(), ids=HONOURED
)
def test_constraint_is_honoured(tmp_path, capfd, content, b_rad, c_rad, range_rad):
    fingers = load_fingers(tmp_path, content)
    assert fingers.motors[1].range_rad == pytest.approx(range_rad)
    assert not capfd.readouterr().err

    # The simulator's own constraints must move the followers to the expected angles.
    model = mujoco.MjModel.from_xml_string(
        '<mujoco><compiler angle="radian"/><option gravity="0 0 0" integrator="implicitfast">'
        f'<flag contact="disable"/></option><worldbody>{fingers.build_bodies_xml()}</worldbody>'
        f"{fingers.build_actuators_xml()}</mujoco>"
    )
    data = mujoco.MjData(model)
    data.ctrl[1] = 0.4
    mujoco.mj_step(model, data, 1000)
    for qpos, tolerance_rad in (
        (fingers.compute_qpos(np.array([0, 0.4])), 1e-9),
        (data.qpos, 0.02),
    ):
        angles_rad = {model.joint(index).name: angle for index, angle in enumerate(qpos)}
        assert [angles_rad.get(name, 0) for name in "bc"] == pytest.approx(
            [b_rad, c_rad], abs=tolerance_rad
        )


SHARED = create_tendon("t", a=1, b=1) + '<actuator><position tendon="t"/></actuator>'
SUM = create_tendon("t", a=1, b=1, c=1) + create_equality("t", None, "0", "tendon")
REJECTED = {
    "shared-tendon": (SHARED, "ab", "a, b share the tendon t"),
    "shared-tendon-one-listed": (SHARED, "a", "a, b share the tendon t"),
    "shared-spatial-tendon": (create_spatial_tendon(), "abc", "a, b, c share the tendon cable"),
    "spatial-range": (create_spatial_tendon('range="0 0.1"'), "a", "spatial tendon .tendon cable"),
    "underdetermined": (SUM, "a", "leaves b undetermined"),
    "two-leaders": (SUM, "ab", "couples c to several driven joints"),
    "both-ends-driven": (HALF + create_equality("c", "b", "0 1"), "ac", "couples c to b. Leave c"),
    "driven-and-locked": (create_equality("a", None, "0"), "a", "couples a to a constant"),
    "contradiction": (HALF + create_equality("b", "a", "0 1"), "a", "couples b to a"),
    "curve-in-chain": (HALF + create_equality("c", "b", "0 0 1"), "a", "c to b by a curve"),
    "loop": (
        '<equality><connect name="rod" site1="base" site2="tip"/></equality>',
        *("a", "<connect> equality rod closes a kinematic loop through a, b, c"),
    ),
    "weld": ('<equality><weld body1="thumb" body2="palm"/></equality>', "a", "<weld>"),
    "disjoint-ranges": (create_equality("b", "a", "3 1"), "a", "range of b .* leaves a no room"),
    "locked-outside-range": (create_equality("b", None, "2"), "a", "holds b outside its range"),
    "mimic-of-nothing": (create_urdf(b='<mimic joint="gone"/>'), "a", "b mimics 'gone'"),
    "inverted-limits": (create_urdf(a='<limit lower="1" upper="-1"/>'), "a", "range of a"),
}


@pytest.mark.parametrize(("content", "driven", "message"), REJECTED.values(), ids=REJECTED)
def test_constraint_is_rejected_by_name(tmp_path, content, driven, message):
    with pytest.raises(ConfigError, match=message):
        load_fingers(tmp_path, content, driven)


@pytest.mark.parametrize("name", ["hand.mjcf", "hand.XML"])
def test_includes_are_resolved_for_any_model_suffix(tmp_path, name):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/couplings.xml").write_text(f"<mujoco>{HALF}</mujoco>")
    fingers = load_fingers(tmp_path, '<include file="parts/couplings.xml"/>', name=name)
    assert fingers.chains == load_fingers(tmp_path, HALF).chains
