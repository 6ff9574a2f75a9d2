"""The native tests of this folder, on lavapipe behind the stand-in loader."""

import re
import signal
import subprocess

import pytest

from tests.conftest import built
from tests.support.vulkan_drivers import stand_in


@pytest.fixture
def native(lodger_build):
    def run(tests, **settings):
        program = [built(lodger_build / "bin" / "test_vulkan"), f"--gtest_filter={tests}", "--gtest_brief=1"]
        environment = stand_in(lodger_build, **settings)
        return subprocess.run(program, env=environment, capture_output=True, text=True, timeout=600)

    return run


def passed(done):
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return int(re.search(r"PASSED +\] (\d+) test", done.stdout)[1])


def test_all_pass_with_no_message_from_the_validation_layers(native):
    assert passed(native("*", validate=True)) > 20


def test_a_missing_barrier_would_be_fatal(native):
    done = native("Devices.PutNoBarrier*", validate=True, drop_barriers=1)
    assert done.returncode == -signal.SIGTRAP
    assert "SYNC-HAZARD" in done.stdout


def test_a_tile_works_with_matrices_that_are_not_square(native):
    """Lavapipe does not offer this shape, so the layers would object, but it does compute it."""
    assert passed(native("*/Q8_0", matrix="8x16x16")) == 1
