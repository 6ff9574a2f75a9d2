"""A model on Vulkan loads or says why not, leaves nothing behind, and never takes its host down."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.vulkan_drivers import driver, no_loader, stand_in

PROGRAMS = Path(__file__).parent / "programs"


@pytest.mark.parametrize(
    ("surroundings", "words"),
    [
        (lambda build, folder: no_loader(folder), "The Vulkan loader cannot be opened ("),
        (lambda build, folder: driver("lavapipe-8") | {"VK_DRIVER_FILES": str(folder)}, "finds no driver"),
        (lambda build, folder: stand_in(build, devices=0), "No Vulkan driver finds a GPU"),
        (lambda build, folder: stand_in(build, api="1.0"), "has Vulkan 1.0, and Lodger needs 1.1"),
    ],
    ids=["no loader", "no driver", "no device", "old driver"],
)
def test_without_a_usable_gpu_the_cpu_serves_and_the_reason_is_given(
    command, model, lodger_build, tmp_path, surroundings, words
):
    command.environment |= surroundings(lodger_build, tmp_path) | {"LODGER_GPU": "on"}
    assert words in command.error("run", model, "hi", "--device", "vulkan")
    assert words in json.dumps(command.json("doctor")["devices"])
    assert command.json("run", model, "hi", "--max-tokens", 1)["device"] == "cpu"


@pytest.fixture
def counted(python, model, lodger_build, tmp_path):
    """Runs a program on what looks like a card."""
    python.environment |= stand_in(lodger_build, kinds="discrete", report=tmp_path / "report.json")

    def run(program):
        # Lavapipe may take longer to compile the kernels than the command's tests allow.
        words = [python.program, PROGRAMS / program, model]
        done = subprocess.run(words, env=python.environment, capture_output=True, text=True, timeout=600)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return run


def test_any_allocation_may_fail_and_the_device_be_lost_at_any_time(counted):
    sound, allocations, submissions, afterwards = counted("faults.py")
    assert len(allocations) > 5 and len(submissions) > 2
    for outcome in allocations:
        assert outcome["error"] == "OutOfMemoryError" and "vulkan:0" in outcome["message"], outcome
    for outcome in submissions:
        assert outcome["error"] == "DeviceError" and "was lost" in outcome["message"], outcome
    assert {(outcome["live_objects"], outcome["live_bytes"]) for outcome in allocations + submissions} == {(0, 0)}
    assert afterwards["tokens"] == sound["tokens"]


def test_a_hundred_loads_leave_nothing_and_a_fork_and_an_exit_are_clean(counted):
    early, last = counted("lifetimes.py")
    assert last["devices_opened"] >= 100 and last["dispatches"] > early["dispatches"] > 0
    assert (last["live_objects"], last["live_bytes"]) == (0, 0)
    assert last["descriptors"] == early["descriptors"] and last["threads"] <= early["threads"] + 1
    assert last["MiB"] < early["MiB"] + 20
