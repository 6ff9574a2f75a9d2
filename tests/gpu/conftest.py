"""LODGER_SANITIZED_BUILD names the build that runs on the CUDA stand-in; by default it is build/asan."""

import os

import pytest

from tests.accuracy.conftest import folder_of  # noqa: F401
from tests.conftest import ROOT, built
from tests.gpu.targets import Target, sanitizer_of
from tests.support.cuda_stand_in import stand_in
from tests.support.vulkan_drivers import driver


@pytest.fixture(scope="session")
def sanitized_build():
    return (ROOT / os.environ.get("LODGER_SANITIZED_BUILD", "build/asan")).resolve()


@pytest.fixture(scope="session")
def vulkan(lodger_lib):
    return Target("vulkan:0", lodger_lib, driver("lavapipe-8"))


@pytest.fixture(scope="session")
def cuda(sanitized_build):
    library = built(sanitized_build / "lib" / "liblodger.so")
    return Target("cuda:0", library, stand_in(sanitized_build) | sanitizer_of(library))
