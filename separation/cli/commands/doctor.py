"""`separation doctor`: check that a cell is ready to run trials."""

from dataclasses import asdict
from json import dumps
from pathlib import Path


def check_cell(
    robot: Path, policy: str | None = None, touch: bool = False, json: bool = False
) -> int:
    """Check a cell's devices, their calibration and the policy's compatibility, without motion.

    Unload the skin and the gel first. The exit status is 1 if there is a problem.

    Args:
        robot: The robot file.
        policy: Bundled policy name or .onnx file; by default the robot file's, else the task's.
        touch: Also prompt for manual touches, which detect a rotated sensor or a dead taxel.
        json: Print the result as one JSON object.
    """
    from separation.cli.terminal_operator import TerminalOperator
    from separation.commissioning.health_check import run_health_checks
    from separation.hardware.robot_config import load_robot

    findings = []
    for finding in run_health_checks(
        load_robot(robot), robot.parent, policy, TerminalOperator() if touch else None
    ):
        findings.append(finding)
        if not json:
            print(f"{finding.status:<8} {finding.subject:<8} {finding.message}", flush=True)
    problem_count = sum(finding.status == "problem" for finding in findings)
    if json:
        print(
            dumps({"ok": not problem_count, "findings": [asdict(finding) for finding in findings]})
        )
    else:
        print(f"\n{problem_count or 'No'} problem{'' if problem_count == 1 else 's'} found.")
    return int(problem_count > 0)
