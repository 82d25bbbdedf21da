import pytest

from separation.core.errors import ConfigError
from separation.hardware.robot_config import SkinConfig, load_bundled_robot
from separation.sim_bridge.fault_injection import DEAD_TAXEL, SKIN_GAIN, check_fault


@pytest.mark.parametrize(("rows", "cols"), [(2, 2), (1, 4)])
def test_check_fault_dead_taxel_outside_skin_raises(rows, cols):
    robot = load_bundled_robot("pellets")
    check_fault(DEAD_TAXEL, robot)
    small = robot.model_copy(update={"skin": SkinConfig(rows=rows, cols=cols)})
    check_fault(SKIN_GAIN, small)
    with pytest.raises(ConfigError, match="row 1, column 2"):
        check_fault(DEAD_TAXEL, small)
