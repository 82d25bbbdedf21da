"""The sim-to-real gap: recorded trials compared with simulation and with the training ranges."""
