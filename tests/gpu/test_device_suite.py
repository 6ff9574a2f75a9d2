"""The native suite of this folder, on each driver that needs no GPU.

Software drivers spend their time compiling, once for each kernel and format. So each interface meets every format in
one configuration, and the others meet two.
"""

import re

import pytest

from tests.conftest import built
from tests.gpu.targets import checked
from tests.support.cuda_stand_in import stand_in
from tests.support.vulkan_drivers import driver

TWO_FORMATS = "-Formats.*:MixedFormats.*:*/AsWideAs*:Failures.*:Products.AreSplit*"


def check(build, device, variables, tests, features):
    program = built(build / "bin" / "test_gpu")
    coverage = ["--every-kernel"] if tests in ("*", TWO_FORMATS) else []
    output = checked([program, device, *coverage, f"--gtest_filter={tests}", "--gtest_brief=1"], variables)
    assert int(re.search(r"PASSED +\] (\d+) tests", output)[1]) > 10
    assert "; ".join(output.splitlines()[0].split("; ")[2:]) == features


@pytest.mark.parametrize(
    ("name", "cap", "tests", "features"),
    [
        ("lavapipe-8", "dot", "*", "subgroups of 8; integer dot products"),
        (
            "lavapipe-8",
            "matrices",
            "Products.*:Steps.*Expert*",
            "subgroups of 8; integer dot products; cooperative matrices of 8x8x8",
        ),
        ("lavapipe-4", "subgroups", TWO_FORMATS, "subgroups of 4"),
        ("lavapipe-16", "matrices", TWO_FORMATS, "subgroups of 16; integer dot products"),
        ("swiftshader", "portable", TWO_FORMATS, ""),
    ],
)
def test_vulkan(lodger_build, name, cap, tests, features):
    check(lodger_build, "vulkan:0", driver(name) | {"LODGER_VULKAN": cap}, tests, features)


# Turing has tensor-core instructions of its own.
@pytest.mark.parametrize(("capability", "tests"), [(75, "*"), (80, "*Formats.*:Products.*:Steps.*Expert*")])
def test_cuda(sanitized_build, capability, tests):
    check(
        sanitized_build,
        "cuda:0",
        stand_in(sanitized_build, capability=capability),
        tests,
        f"compute capability {capability / 10}; cubins for sm_{capability}; tensor cores",
    )
