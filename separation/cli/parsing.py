"""Option parsing with tyro."""

from collections.abc import Callable

import tyro


def parse_and_call[T](function: Callable[..., T], command: str, arguments: list[str]) -> T:
    """Parse `arguments` as the parameters of `function`, and return the result of calling it.

    For `--help` or an invalid argument, tyro prints its own message and raises `SystemExit`.
    """
    config = (tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone)
    return tyro.cli(function, args=arguments, prog=f"separation {command}", config=config)
