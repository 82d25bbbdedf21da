"""The type of a `host` key in a robot file."""

from typing import Annotated

from pydantic import AfterValidator, Field

_DOCUMENTATION_NETWORKS = ("192.0.2.", "198.51.100.", "203.0.113.")


def _reject_example_address(host: str) -> str:
    """Return `host` unless it is in a network reserved for documentation (RFC 5737)."""
    if host.startswith(_DOCUMENTATION_NETWORKS):
        raise ValueError(f"{host} is only an example, so enter your controller's address")
    return host


Host = Annotated[str, Field(min_length=1), AfterValidator(_reject_example_address)]
