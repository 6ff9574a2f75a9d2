"""The command meets drivers and GPUs of every age, and none."""

import re
import subprocess

import pytest

from tests.conftest import unavailable
from tests.support.cuda_stand_in import read_report, stand_in

GREEDY = ["--raw", "the rain in Spain " * 4, "--temperature", 0, "--max-tokens", 4, "--no-cache"]
ONLY_A_VERSION = "int cuDriverGetVersion(int* version) { *version = %d; return 0; }"


def refusal(lodger, model):
    """The error for CUDA by name. Left to choose, the command must answer on the CPU."""
    message = lodger.error("run", model, *GREEDY, "--device", "cuda")
    lodger.environment |= {"LODGER_GPU": "on", "VK_DRIVER_FILES": "none", "VK_ICD_FILENAMES": "none"}
    assert lodger.json("run", model, *GREEDY)["device"] == "cpu"
    return message


def test_no_driver_that_loads(lodger, lodger_build, model, tmp_path):
    """An empty file hides the driver of a machine that has one."""
    stand_in(lodger_build)
    (tmp_path / "libcuda.so.1").touch()
    lodger.environment["LD_LIBRARY_PATH"] = str(tmp_path)
    assert re.search(r"driver cannot be loaded .*libcuda\.so\.1.*install it", refusal(lodger, model))


@pytest.mark.parametrize(
    ("version", "words"), [(5050, "for CUDA 5.5, and Lodger needs 12.0"), (12060, "lacks the function cuInit")]
)
def test_a_driver_that_lacks_functions(lodger, lodger_build, model, tmp_path, tool, version, words):
    stand_in(lodger_build)
    command = [tool("cc"), "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(command, input=ONLY_A_VERSION % version, text=True, check=True)
    lodger.environment["LD_LIBRARY_PATH"] = str(tmp_path)
    assert words in refusal(lodger, model)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"driver": 11080}, "for CUDA 11.8, and Lodger needs 12.0 or later. Update the driver."),
        ({"capability": 61}, "compute capability is 6.1"),
        ({"capability": 70}, "need 7.5"),
        ({"devices": 0}, "finds no GPU"),
        ({"compute_mode": 2}, "compute mode"),
        ({"fail_call": "cuInit:1:803"}, "restart the machine"),
    ],
    ids=str,
)
def test_a_driver_or_gpu_that_cannot_be_used(lodger, lodger_build, model, settings, words):
    lodger.environment |= stand_in(lodger_build, **settings)
    assert words in refusal(lodger, model)


def require_target(build, target):
    cache = (build / "CMakeCache.txt").read_text()
    if target not in re.search(r"^LODGER_CUDA_TARGETS:\w+=(.*)", cache, re.MULTILINE)[1].split(";"):
        unavailable(f"{build} was configured without {target} in LODGER_CUDA_TARGETS")


# Each has the oldest driver that both it and Lodger can use. No cubin suits the last two.
@pytest.mark.parametrize(
    ("capability", "driver", "target"),
    [
        (75, 12000, "75"),
        (80, 12000, "80"),
        (89, 12000, "80"),
        (90, 12000, "90"),
        (100, 12080, "100"),
        (120, 12080, "120"),
        (110, 13000, "ptx"),
        (130, 12090, "ptx"),
    ],
)
def test_each_generation_loads_its_image_and_agrees_with_the_cpu(
    lodger, lodger_build, model, tmp_path, capability, driver, target
):
    lodger.environment |= stand_in(lodger_build, capability=capability, driver=driver, report=tmp_path / "report")
    require_target(lodger_build, target)
    flags = [model, *GREEDY, "--quant", "q8_0"]
    expected = lodger.json("run", *flags, "--device", "cpu")
    result = lodger.json("run", *flags, "--device", "cuda")
    assert (result["device"], result["tokens"]) == ("cuda:0", expected["tokens"])
    report = read_report(tmp_path / "report")
    tiles = [report["runs"][f"LodgerQuantisedTile sm_{sm}"] > 0 for sm in (75, 80)]
    assert tiles == [capability == 75, capability != 75]
    assert (report["live_objects"], report["swept_objects"]) == (0, 0)


def test_a_gpu_that_needs_ptx_with_a_driver_too_old_for_it(lodger, lodger_build, model):
    lodger.environment |= stand_in(lodger_build, capability=130, driver=12080)
    require_target(lodger_build, "ptx")
    assert "CUDA 12.9 or later" in refusal(lodger, model)


@pytest.mark.parametrize(
    ("fault", "words"), [("fail_launch", "CUDA_ERROR_LAUNCH_FAILED"), ("fail_allocation", "out of memory")]
)
def test_a_failure_of_the_gpu_is_the_commands_error(lodger, lodger_build, model, fault, words):
    lodger.environment |= stand_in(lodger_build, **{fault: 3})
    message = lodger.error("run", model, *GREEDY, "--device", "cuda", "--json")
    assert "cuda:0" in message and words in message


def test_a_driver_that_refuses_the_kernels(lodger, lodger_build, model):
    lodger.environment |= stand_in(lodger_build, fail_call="cuModuleLoadData:1:200")
    message = lodger.error("run", model, *GREEDY, "--device", "cuda", "--json")
    assert "loading the kernel" in message and "Update NVIDIA's driver" in message
