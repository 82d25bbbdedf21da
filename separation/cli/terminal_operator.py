"""Terminal implementation of the `Operator` prompts of `doctor` and `calibrate`."""

import re
import sys

from separation.core.errors import ConfigError


class TerminalOperator:
    """Prompts on standard error, so that standard output holds only the command's result."""

    def show_message(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def prompt_text(self, text: str) -> str:
        self.show_message(text)
        if not (line := sys.stdin.readline()):
            raise ConfigError("This step needs an answer, and the input ended. Use a terminal.")
        return line.strip()

    def prompt_mass_g(self, text: str) -> float | None:
        """Prompt until a valid mass in grams is entered. Return None for an empty line."""
        while answer := self.prompt_text(text):
            # Reject three decimals, since "1,000" could mean 1 g or 1000 g.
            if match := re.fullmatch(r"(\d{1,4}(?:[.,]\d{1,2})?) *g?", answer, re.IGNORECASE):
                return float(match[1].replace(",", "."))
            self.show_message(f"{answer!r:.30} is not a mass in grams, such as 50 or 20.5.")
        return None
