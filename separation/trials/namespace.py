"""Exclusive ROS namespaces, so that one run cannot command another run's robot."""

import errno
import itertools
import os
import re
import socket

from separation.core.errors import ConfigError
from separation.trials.topics import HARDWARE_NAMESPACE

_claims: dict[str, socket.socket] = {}


def claim_namespace(requested: str | None, hardware: bool) -> str:
    """Reserve `requested`, or a default namespace, until this process exits, and return it."""
    if requested is None and not hardware:
        names = itertools.chain(["/"], (f"/sim{number}" for number in itertools.count(2)))
        return next(name for name in names if _try_claim_namespace(name))
    name = normalise_namespace(HARDWARE_NAMESPACE if requested is None else requested)
    if name == HARDWARE_NAMESPACE and not hardware:
        raise ConfigError(f"The namespace {name} is kept for hardware. Choose another.")
    if not _try_claim_namespace(name):
        raise ConfigError(f"Another run uses the namespace {name}. Stop it, or choose another.")
    return name


def normalise_namespace(text: str) -> str:
    name = "/" + text.strip("/")
    if not re.fullmatch(r"/|(/[A-Za-z]\w*)+", name, re.ASCII) or len(name) > 64:
        raise ConfigError(f"{text!r} is not a namespace. Use up to 64 letters, digits and _.")
    return name


def _try_claim_namespace(name: str) -> bool:
    # Bind an abstract socket: it has the loopback interface's scope, and is freed on process exit.
    domain = int(os.environ.get("ROS_DOMAIN_ID") or 0)
    claim = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        claim.bind(f"\0separation:{domain}:{name}")
    except OSError as error:
        claim.close()
        if error.errno != errno.EADDRINUSE:
            raise ConfigError(f"Cannot claim {name}: {error}. Trials need Linux.") from None
        return False
    _claims[name] = claim
    return True
