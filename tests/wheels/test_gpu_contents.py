"""The shipped libraries have the kernels for every GPU, and nothing of the tests' drivers."""

import itertools

import pytest

from tests.support.binaries import cuda_images
from tools.cuda_kernels import listed_kernels
from tools.package import PLATFORMS

pytestmark = pytest.mark.parametrize("preset", PLATFORMS)
CUDA_TARGETS = ["75", "80", "90", "100", "120", "ptx"]
SPIR_V = b"\x03\x02\x23\x07\x00"


@pytest.mark.parametrize("kind", ["wheel", "archive"])
def test_the_library_has_every_kernel_for_cuda_and_vulkan(unpack, preset, kind):
    library = unpack(preset, kind).library.read_bytes()
    assert sorted(cuda_images(library)) == sorted(itertools.product(CUDA_TARGETS, listed_kernels()))
    assert library.count(SPIR_V) >= len(listed_kernels())


def test_a_wheel_is_under_25_mb(unpack, preset):
    assert unpack(preset, "wheel").platform.wheel.stat().st_size < 25_000_000


@pytest.mark.parametrize("kind", ["wheel", "archive"])
def test_no_stand_in_is_shipped(unpack, preset, kind):
    files = [path for path in unpack(preset, kind).folder.rglob("*") if path.is_file()]
    assert [path for path in files if "cuda" in path.name or "vulkan" in path.name] == []
    # Each stand-in reads its settings from variables with such names.
    assert [path for path in files if b"_STAND_IN_" in path.read_bytes()] == []
