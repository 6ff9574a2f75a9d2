"""The release workflow is well formed, and gives away no more than it must."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.tools import from_conda_forge

ROOT = Path(__file__).resolve().parents[2]
WORKFLOW = ROOT / ".github/workflows/release.yml"
JOBS = yaml.safe_load(WORKFLOW.read_text())["jobs"]
STEPS = [step for job in JOBS.values() for step in job["steps"]]
LINTERS = ["actionlint==1.7.12", "shellcheck==0.11.0"]


@pytest.fixture(scope="module")
def actionlint():
    folder = from_conda_forge("-".join(LINTERS).replace("==", "-"), *LINTERS)
    command = [folder / "bin/actionlint", "-shellcheck", folder / "bin/shellcheck", "-"]
    return lambda text: subprocess.run(command, input=text, capture_output=True, text=True)


def test_actionlint_finds_nothing(actionlint):
    done = actionlint(WORKFLOW.read_text())
    assert (done.returncode, done.stdout) == (0, "")


@pytest.mark.parametrize(("right", "wrong"), [("needs: build", "needs: built"), ('"$WHEEL"', "$WHEEL")])
def test_actionlint_finds_a_planted_fault(actionlint, right, wrong):
    assert actionlint(WORKFLOW.read_text().replace(right, wrong)).returncode == 1


def test_no_expression_reaches_a_shell():
    assert [step["run"] for step in STEPS if "${{" in step.get("run", "")] == []


def test_actions_are_pinned_to_commits():
    assert [step["uses"] for step in STEPS if "uses" in step and not re.search("@[0-9a-f]{40}$", step["uses"])] == []


def test_only_the_last_job_may_write_and_it_waits_for_all_others():
    assert yaml.safe_load(WORKFLOW.read_text())["permissions"] == {"contents": "read"}
    assert [name for name, job in JOBS.items() if "permissions" in job] == ["publish"]
    assert {*JOBS["publish"]["needs"], "publish"} == set(JOBS)


def test_the_make_targets_that_it_calls_exist():
    called = {target for step in STEPS for target in re.findall(r"^make ([\w-]+)", step.get("run", ""), re.M)}
    assert called
    assert called <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
