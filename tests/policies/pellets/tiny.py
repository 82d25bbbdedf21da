"""A recipe that runs every stage in a second."""

from dataclasses import replace

from separation.policies.pellets.config import CalibrationConfig, PelletRecipe

_FULL = PelletRecipe()
_SHORT = {"steps": 100, "episodes": 4, "episode_ticks": 10, "minibatches": 2, "epochs": 1}
TINY = PelletRecipe(
    threads=1,
    grasps=8,
    width=16,
    teacher=replace(_FULL.teacher, **_SHORT),
    imitation=replace(_FULL.imitation, **_SHORT, reader_updates=1),
    practice=replace(
        _FULL.practice, **_SHORT, reader_updates=1, critic_warmup_steps=1, growth_steps=0
    ),
    calibration=CalibrationConfig(episodes=3),
)
