"""Restricts a process's DDS traffic to the loopback interface."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

import psutil

from separation.core.errors import ConfigError

DISCOVERY_VARIABLES = (
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "RMW_FASTRTPS_USE_QOS_FROM_XML",
    "ROS2_EASY_MODE",
    "ROS_DISCOVERY_SERVER",
    "ROS_LOCALHOST_ONLY",
    "ROS_STATIC_PEERS",
    "ROS_SUPER_CLIENT",
)
"""Environment variables that can add a transport or a peer, or replace the profile."""


def find_loopback_profile() -> tuple[str, Path]:
    """Return the environment variable and the XML profile for the installed Fast DDS.

    Versions 2 (Jazzy) and 3 (Kilted and later) spell one element differently, and each discards
    a profile that has the other spelling. Only version 2 names its library libfastrtps.
    """
    library_directories = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    if any(Path(directory, "libfastrtps.so").exists() for directory in library_directories):
        return "FASTRTPS_DEFAULT_PROFILES_FILE", Path(__file__).with_name("loopback.xml")
    return "FASTDDS_DEFAULT_PROFILES_FILE", Path(__file__).with_name("loopback_fastdds3.xml")


def restrict_dds_to_loopback() -> None:
    """Select Fast DDS with a profile that binds only 127.0.0.1. Call before `rclpy.init`.

    ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST is not used, because it binds every interface.
    """
    for name in DISCOVERY_VARIABLES:
        os.environ.pop(name, None)
    profile_variable, profile_path = find_loopback_profile()
    os.environ[profile_variable] = str(profile_path)
    os.environ.update(
        RMW_IMPLEMENTATION="rmw_fastrtps_cpp",
        ROS_AUTOMATIC_DISCOVERY_RANGE="SYSTEM_DEFAULT",
        SKIP_DEFAULT_XML_FILE="1",
    )


@contextmanager
def reject_exposed_sockets() -> Iterator[None]:
    """Raise ConfigError if DDS is restricted to loopback, but the block binds another address.

    Fast DDS only logs a profile that it cannot load, and then binds every interface. Construct a
    node in this block, before it creates a subscription or a service. Earlier sockets are not
    checked, because a sensor's driver in the same process may listen on the network.
    """
    earlier_addresses = _list_exposed_addresses()
    yield
    profile_variable, profile_path = find_loopback_profile()
    if os.environ.get(profile_variable) != str(profile_path):
        return
    if addresses := _list_exposed_addresses() - earlier_addresses:
        raise ConfigError(
            f"A ROS node listens on {min(addresses)}, where other computers could command the "
            f"robot: Fast DDS did not apply the profile {profile_path}. "
            "Reinstall separation, on ROS 2 Jazzy, Kilted or Lyrical."
        )


def _list_exposed_addresses() -> set[str]:
    """Return the `ip:port` of each unconnected socket of this process that is not on loopback."""
    return {
        f"{socket.laddr.ip}:{socket.laddr.port}"
        for socket in psutil.Process().net_connections("inet")
        if socket.laddr and not socket.raddr and not ip_address(socket.laddr.ip).is_loopback
    }
