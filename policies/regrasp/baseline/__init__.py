"""The re-grasp paper's method (SAC) and the study that reproduces its results."""
