"""The Windows build finds nvcuda.dll, here the stand-in of tests/cuda."""

import shutil
from pathlib import Path

import pytest

from tests.cuda.test_cuda_drivers import GREEDY
from tests.support.cuda_stand_in import read_report, stand_in
from tests.windows.wine import windows_path


@pytest.fixture
def driver(windows_bin):
    stand_in(windows_bin.parent)
    return windows_bin.parent / "cuda-stand-in" / "nvcuda.dll"


@pytest.fixture
def system_copy(wine):
    """Where NVIDIA's installer puts the driver. Nothing is there before or after a test."""
    path = Path(wine.environment["WINEPREFIX"]) / "drive_c" / "windows" / "system32" / "nvcuda.dll"
    path.unlink(missing_ok=True)
    yield path
    path.unlink(missing_ok=True)


@pytest.mark.parametrize("quant", [[], ["--quant", "q8_0"]], ids=["floats", "q8_0"])
def test_it_generates_as_the_cpu_does(lodger, linux, model, windows_bin, driver, system_copy, tmp_path, quant):
    shutil.copy(driver, system_copy)
    lodger.environment |= stand_in(windows_bin.parent, report=windows_path(tmp_path / "report"))
    result = lodger.json("run", model, *GREEDY, *quant, "--device", "cuda")
    expected = linux.json("run", model, *GREEDY, *quant, "--device", "cpu")
    assert (result["device"], result["tokens"]) == ("cuda:0", expected["tokens"])
    report = read_report(tmp_path / "report")
    assert report["kernels"] > 0 and (report["live_objects"], report["swept_objects"]) == (0, 0)


def test_a_failed_launch_is_an_error(lodger, model, windows_bin, driver, system_copy):
    shutil.copy(driver, system_copy)
    lodger.environment |= stand_in(windows_bin.parent, fail_launch=2)
    assert "CUDA_ERROR_LAUNCH_FAILED" in lodger.error("run", model, *GREEDY, "--device", "cuda", "--json")


def test_a_driver_in_the_working_folder_is_no_driver(lodger, model, driver, system_copy):
    shutil.copy(driver, lodger.folder)
    assert "driver cannot be loaded (nvcuda.dll: " in lodger.error("run", model, *GREEDY, "--device", "cuda")
