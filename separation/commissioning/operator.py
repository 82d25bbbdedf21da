"""The interface through which checks and calibrations prompt the person at the robot."""

from typing import Protocol


class Operator(Protocol):
    def show_message(self, text: str) -> None:
        """Display `text` without waiting for input."""

    def prompt_text(self, text: str) -> str:
        """Display `text`, and block until the operator enters a line, which is returned."""

    def prompt_mass_g(self, text: str) -> float | None:
        """Display `text`, and return the mass entered in grams, or None for an empty line."""
