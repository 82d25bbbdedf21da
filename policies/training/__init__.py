"""Task-independent training code: runner, checkpoints, optimiser, PPO, DAgger and export."""
