"""The RGB palette of the web viewer and the video."""

Colour = tuple[int, int, int]

TEXT, MUTED, LIGHT_GREY, BACKGROUND = (
    (33, 37, 41),
    (108, 117, 125),
    (233, 236, 239),
    (255, 255, 255),
)
OK, WARNING, ALARM = (35, 125, 55), (170, 105, 0), (201, 42, 42)
ESTIMATE, GROUND_TRUTH = (28, 110, 214), (232, 110, 12)
"""Blue marks the policy's estimates, and orange the simulator's ground truth."""
METAL, SENSOR = (173, 181, 189), (18, 160, 140)


def blend_colours(first: Colour, second: Colour, fraction: float) -> Colour:
    red, green, blue = (round(a + fraction * (b - a)) for a, b in zip(first, second, strict=True))
    return red, green, blue
