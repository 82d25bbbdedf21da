import json
from dataclasses import asdict

from separation.cli.main import main
from separation.policies.pellets.config import RECIPES
from separation.policies.runtime.policy_file import list_bundled_policies
from separation.sim_bridge.pellets.randomisation import Randomisation


def test_policies_table_lists_every_bundled_policy(capsys):
    assert main(["policies"]) == 0
    assert [
        row.split()[0] for row in capsys.readouterr().out.splitlines()[2:]
    ] == list_bundled_policies()


def test_policies_bundled_pellet_policy_matches_current_recipe(capsys):
    assert main(["policies", "--json"]) == 0
    listed = {entry["name"]: entry for entry in json.loads(capsys.readouterr().out)["policies"]}
    recipe = json.loads(json.dumps(asdict(RECIPES["pellets"])))
    stored = listed["pellets"]["recipe"]
    # Fill in the ranges that the file lacks. Their defaults leave the simulator unchanged.
    randomisation = json.loads(json.dumps(asdict(Randomisation(**stored["randomisation"]))))
    assert recipe.pop("refinement")["steps"] == 0  # The bundled file predates this stage.
    assert stored | {"threads": 0, "randomisation": randomisation} == recipe
