"""The native tests on each Arm CPU, and with the heap tagged as Android tags it."""

import signal

import pytest

from tests.arm.test_arm_bits import FORMATS

pytestmark = pytest.mark.slow

TAGGING = {"GLIBC_TUNABLES": "glibc.mem.tagging=3"}  # tagged pointers, and a fault at the very access


def test_the_kernel_tests_pass(arm, cpu):
    # The other tests of whole models take minutes here, and test_arm_bits.py covers their ground.
    pattern = "Products.*:Halves.*:Layout.*:Cpu.*:Devices.*:Models.*EveryInstructionSet/Odd"
    passed = arm.passed_tests(cpu, "test_backend", pattern)
    assert sum("SameBitsForAnyTokenCount" in name for name in passed) == len(FORMATS)


def test_the_platform_tests_pass(arm):
    assert "FastCpus.AreTheBigAndMiddleCoresOfAPhone" in arm.passed_tests("cortex-a53", "test_platform")


def test_the_lifetime_tests_pass_with_memory_tagging(arm):
    passed = arm.passed_tests("max", "test_capi", "Lifetime.*", LODGER_TEST_EMULATED="1", **TAGGING)
    assert "Lifetime.TwoHundredRoundsInEveryOrderLeaveNothingBehind" in passed


def test_memory_tagging_catches_a_planted_use_after_free(arm):
    assert arm.output("max", "arm_read_buffer", **TAGGING).stdout == b"read %d\n" % ord("a")
    assert arm.output("max", "arm_read_buffer", "planted").stdout.startswith(b"read ")
    caught = arm.run("max", "arm_read_buffer", "planted", **TAGGING)
    assert (caught.returncode, caught.stdout) == (-signal.SIGSEGV, b"")
