"""`separation policies`: list the bundled policies."""

from json import dumps

from separation.cli.output import print_table


def list_policies(json: bool = False) -> None:
    """List the bundled policies.

    Args:
        json: Print one JSON object, with each policy's recipe and commit.
    """
    from separation.policies.runtime.policy_file import Policy, list_bundled_policies

    policies = [Policy(name) for name in list_bundled_policies()]
    if json:
        keys = {"task", "summary", "targets", "inputs", "recipe", "seed", "commit"}
        descriptions = [
            {"name": policy.name, "path": str(policy.path), "sha256": policy.sha256}
            | policy.meta.model_dump(include=keys)
            for policy in policies
        ]
        print(dumps({"policies": descriptions}))
        return
    rows = [["Name", "Task", "Targets", "Summary"]]
    for policy in policies:
        meta = policy.meta
        rows.append([policy.name, meta.task, ", ".join(map(str, meta.targets)), meta.summary])
    print_table(rows)
