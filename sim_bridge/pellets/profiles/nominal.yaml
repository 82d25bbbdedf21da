# The default ranges of the pellet simulator.
version: 1
randomisation: {}
