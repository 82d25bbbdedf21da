"""The small recipes, reduced to run in a fraction of a second."""

from dataclasses import replace

from separation.policies.pellets.baseline.config import SMALL_RECIPES, EstimatorConfig

_SIZES = {"steps": 64, "grasps": 8, "width": 16, "environments": 4, "rollout_ticks": 8, "batch": 16}
_ESTIMATOR = EstimatorConfig(width=16, count_width=8, buffer=50, batch=16, learning_rate=0.01)
TINY = {
    key: replace(recipe, **_SIZES, episode_ticks=6, estimator=_ESTIMATOR)
    for key, recipe in SMALL_RECIPES.items()
}
