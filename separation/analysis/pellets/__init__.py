"""The pellet task's report plots and sim-to-real measures, which its `TaskSpec` names."""
