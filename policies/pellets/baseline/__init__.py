"""The pellet paper's own method, and its study."""
