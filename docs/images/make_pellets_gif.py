"""Draw one evaluation episode of a pellet policy, with its taxel forces and count estimate.

Run: MUJOCO_GL=osmesa python docs/images/make_pellets_gif.py
"""

from pathlib import Path

import mujoco
import numpy as np
import tyro
from matplotlib import colormaps
from PIL import Image, ImageDraw, ImageFont

from separation.hardware.signals import SKIN_TAXELS, TICK_S, Array
from separation.policies.pellets.episodes import PolicyAdapter
from separation.policies.pellets.verdict import Thresholds
from separation.policies.runtime.policy_file import Policy
from separation.sim_bridge.pellets.grasps import create_episode_generator, make_grasps
from separation.sim_bridge.pellets.model import MAX_PELLETS, build_model_xml
from separation.sim_bridge.pellets.plant import PelletPlant
from separation.sim_bridge.pellets.vector_env import EPISODE_TICKS, PelletVectorEnv

OUTPUT_PATH = Path(__file__).with_name("pellets.gif")
VIEW_SIZE_PX = 300
BACKGROUND, TEXT, GREY, ORANGE = "white", "#202428", "#b8bec6", "#e8820c"
MAX_TAXEL_N = 0.5


def main(
    policy: str = "pellets",
    target: int = 1,
    episode: int = 6,
    out: Path = OUTPUT_PATH,
) -> None:
    """Write the animation of one episode, which plays in real time."""
    policy_file, env, scene = Policy(policy), PelletVectorEnv(1), SceneView()
    policy_function, frames = PolicyAdapter(policy_file), []
    generators = [create_episode_generator("evaluation", 0, episode)]
    readings = env.reset(make_grasps("evaluation", 0, [episode]), np.array([target]), generators)
    for tick in range(EPISODE_TICKS + 1):
        command_rad, probabilities = policy_function(env, readings)
        caption = f"Keep {target}: {env.contacts.held.sum()} held at {tick * TICK_S:.1f} s"
        if tick == EPISODE_TICKS:
            verdict = Thresholds.from_policy(policy_file.meta, target).classify_probabilities(
                probabilities[0, target]
            )
            caption += f". Verdict: {verdict}"
        frames.append(
            compose_frame(
                scene.render(env.plant), readings[SKIN_TAXELS][0], probabilities[0], caption
            )
        )
        if tick < EPISODE_TICKS:
            readings, _ = env.step(command_rad, env_mask=np.ones(1, bool))
    scene.renderer.close()

    # One palette for all frames, so that only what changes is stored.
    palette = Image.fromarray(np.concatenate(frames[::5])).quantize(96)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations_ms = [700, *[1000 * TICK_S] * (len(rest) - 1), 2000]
    first.save(out, save_all=True, append_images=rest, duration=durations_ms, loop=0)
    print(f"{out}: {out.stat().st_size / 1e6:.2f} MB. {caption}")


class SceneView:
    """Renders the pellets from behind the thumb, which is drawn transparent."""

    def __init__(self) -> None:
        spec = mujoco.MjSpec.from_string(build_model_xml(MAX_PELLETS, visual=True))
        spec.add_texture(
            name="sky",
            type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
            builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
            rgb1=[1, 1, 1],
            rgb2=[1, 1, 1],
            width=8,
            height=8,
        )
        for geom in spec.geoms:
            if not geom.name:  # The links, which would hide the pellets.
                geom.rgba[3] = 0.08
        spec.geom("forefinger").rgba = 0.2, 0.35, 0.55, 1
        spec.geom("thumb").rgba = 0.7, 0.8, 0.9, 0.3
        spec.visual.headlight.ambient = 0.45, 0.45, 0.45
        self._model = spec.compile()
        self._data = mujoco.MjData(self._model)
        self.renderer = mujoco.Renderer(self._model, VIEW_SIZE_PX, VIEW_SIZE_PX)
        self._camera = mujoco.MjvCamera()
        self._camera.azimuth, self._camera.elevation, self._camera.distance = -70, -12, 0.075

    def render(self, plant: PelletPlant) -> Array:
        poses = plant.pellet_poses[0].copy()
        poses[plant.pellet_counts[0] :, 2] = -1  # Move dropped pellets out of view.
        self._data.qpos[:] = [*plant.hand_rad[0], *poses.ravel()]
        mujoco.mj_kinematics(self._model, self._data)
        self._camera.lookat[:] = plant.pad_positions_m[0].mean(axis=0)
        self.renderer.update_scene(self._data, self._camera)
        return self.renderer.render()


def compose_frame(view: Array, taxels_n: Array, probabilities: Array, caption: str) -> Image.Image:
    frame = Image.new("RGB", (VIEW_SIZE_PX + 420, VIEW_SIZE_PX + 36), BACKGROUND)
    frame.paste(Image.fromarray(view), (0, 36))
    render = ImageDraw.Draw(frame)
    large, small = ImageFont.load_default(18), ImageFont.load_default(13)
    render.text((10, 8), caption, TEXT, large)

    left, bottom = VIEW_SIZE_PX + 20, 270
    render.text((left, 70), "What the 4 x 4 skin feels", TEXT, small)
    # From the thumb's side, the pad's across axis runs to the left.
    for (row, column), force_n in np.ndenumerate(taxels_n[:, ::-1]):
        colour = colormaps["inferno"](max(force_n, 0) / MAX_TAXEL_N, bytes=True)
        x, y = left + 44 * column, bottom - 44 * row
        render.rectangle((x, y - 40, x + 40, y), tuple(colour[:3]))

    left += 200
    render.text((left, 70), "How many the policy counts", TEXT, small)
    for count, probability in enumerate(probabilities):
        x = left + 15 * count
        colour = ORANGE if count == probabilities.argmax() else GREY
        render.rectangle((x, bottom - 172 * probability, x + 11, bottom), colour)
        if count < 5 or count % 2 == 0:
            render.text((x + 6, bottom + 6), str(count), TEXT, small, anchor="mt")
    return frame


if __name__ == "__main__":
    tyro.cli(main)
