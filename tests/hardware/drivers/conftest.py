import pytest

from separation.sim_bridge.emulators.ur import UrEmulator
from tests.hardware.drivers.bench import create_emulator


@pytest.fixture
def controller():
    with create_emulator(UrEmulator) as emulator:
        yield emulator
