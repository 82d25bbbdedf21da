import pytest

from separation.core.errors import ConfigError
from separation.sim_bridge.pellets.randomisation import Randomisation
from separation.sim_bridge.profiles import apply_profile, list_bundled_profiles


def test_nominal_profile_keeps_default_ranges():
    assert list(list_bundled_profiles(Randomisation)) == ["nominal", "perturbed"]
    assert apply_profile(Randomisation(), "nominal") == Randomisation()


def test_perturbed_profile_sets_documented_values():
    assert apply_profile(Randomisation(), "perturbed") == Randomisation(
        grasp_pose_error_rad=(-0.03, 0.03),
        skin_crosstalk=(0.15, 0.15),
        skin_creep_fraction=(0.3, 0.3),
        skin_hysteresis_n=(0.02, 0.02),
        skin_response_exponent=(0.85, 0.85),
        skin_threshold_n=(0.04, 0.04),
    )


def test_profile_file_overrides_only_named_ranges(tmp_path):
    path = tmp_path / "lab.yaml"
    path.write_text("{version: 1, randomisation: {taxel_noise: [0, 5]}}")
    actual = apply_profile(Randomisation(sensor_delay_s=(0, 0.1)), path)
    assert actual == Randomisation(sensor_delay_s=(0, 0.1), taxel_noise=(0, 5))


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (None, "does not exist. Give nominal, perturbed or"),
        ("{randomisation: {}}", "version is missing"),
        ("{version: 2}", "later release"),
        ("{version: 1, randomisation: {taxel_nois: [0, 1]}}", "Rename it to taxel_noise"),
        ("{version: 1, randomisation: {gel: [0, 1]}}", "Use a profile for this task"),
        ("{version: 1, randomisation: {taxel_noise: 3}}", "randomisation.taxel_noise is 3"),
        ("{version: 1, randomisation: {taxel_noise: [2, 1]}}", "lab.yaml: taxel_noise is 2"),
        ("{version: 1, randomisation: {skin_crosstalk: [0, 15]}}", "from 0 to 1"),
    ],
)
def test_invalid_profile_raises_one_line_error(tmp_path, content, expected_message):
    path = tmp_path / "lab.yaml"
    if content:
        path.write_text(content)
    with pytest.raises(ConfigError, match=expected_message) as error:
        apply_profile(Randomisation(), path)
    assert "\n" not in str(error.value)
