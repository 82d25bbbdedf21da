"""Pellet separation in MuJoCo: two fingers, a tactile skin and the parts between them."""
