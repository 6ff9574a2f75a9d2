"""`lodger bench`'s counts, and the check for a real GPU, which here has only software to run on."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import gguf
import pytest

from bench import gpu_check, plain_gguf
from bench.devices import Device
from bench.gpu_check import MODELS, distance_of, share_and_target
from bench.vulkan import read_peer
from bench.workspace import BenchError
from tests.gpu.targets import checked
from tests.support.cuda_stand_in import stand_in
from tests.support.families import FAMILIES
from tests.support.vulkan_drivers import driver
from tools import gpu_kit

CARD = Device("cuda:0", "NVIDIA GeForce RTX 2060", "560", "discrete", 6 << 30, 336e9)


@pytest.fixture(params=["vulkan:0", "cuda:0"])
def device(request, lodger_build):
    """Its name, and the variables that lead to it."""
    return request.param, stand_in(lodger_build) if request.param == "cuda:0" else driver("lavapipe-8")


@pytest.mark.parametrize("name", ["qwen3", "gemma3"])
def test_bench_reports_what_a_token_costs(lodger_bin, folder_of, device, name):
    sizes = ["--prompt", 0, "--generate", 2, "--repeat", 1]
    result = json.loads(
        checked([lodger_bin, "bench", folder_of(name), "--device", device[0], *sizes, "--json"], device[1])
    )
    counts, layers = result["generate_counts"], FAMILIES[name].settings["num_hidden_layers"]
    assert (counts["submissions"], counts["allocations"]) == (1, 0)
    # The logits and the best of them take three more, and Gemma scales its embedding.
    assert 6 * layers <= counts["dispatches"] <= 8 * layers + 4
    assert 0 < counts["bytes_read_back"] < 4000


@pytest.fixture(scope="module")
def kit(lodger_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kit") / "gpu check"
    gpu_kit.gather(lodger_build, folder)
    return folder


def run_kit(kit, variables, *options):
    """With no package, and away from the repository."""
    command = [sys.executable, "-E", "-S", kit, "--model", "tiny", *options]
    return subprocess.run(command, env=os.environ | variables, cwd=kit.parent, capture_output=True, text=True)


def test_the_check_runs_from_its_own_folder_and_calls_software_no_gpu(kit, device):
    name, variables = device
    assert sum(path.lstat().st_size for path in kit.rglob("*")) < 48 << 20
    done = run_kit(kit, variables, "--device", name, "--tests", "Steps.Elementwise*")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "[  PASSED  ] 1 test" in done.stdout and "%" not in done.stdout
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()[-2:]]
    assert [row[:2] for row in rows] == [[f"{name}, NOT A GPU", f"tiny {quant}"] for quant in ("BF16", "Q4_K_M")]
    assert all(float(cell.replace(",", "")) > 0 for row in rows for cell in row[2:4])


def test_the_check_fails_on_a_cuda_device_that_computes_wrongly(kit, lodger_build):
    options = ["--device", "cuda:0", "--quant", "BF16", "--tests", "Steps.NormsUse*"]
    done = run_kit(kit, stand_in(lodger_build, wrong_results=1), *options)
    assert done.returncode == 1
    assert "cuda:0 failed the device tests" in done.stderr and "tiny BF16" not in done.stdout


def test_the_check_takes_neither_lavapipe_nor_the_cuda_stand_in_unasked(kit, lodger_build):
    for variables in (driver("lavapipe-8"), stand_in(lodger_build) | {"VK_DRIVER_FILES": os.devnull}):
        done = run_kit(kit, variables)
        assert done.returncode == 1 and "no real GPU" in done.stderr and "NOT A GPU" in done.stdout


@pytest.mark.parametrize(
    ("drivers", "absence", "options", "failure"),
    [
        ({"cuda:0": "NVIDIA, for CUDA 12.6", "vulkan:0": "NVIDIA 560.35"}, "", [], ""),
        ({"vulkan:0": "radv Mesa 25.0"}, "cuda: NVIDIA's driver cannot be loaded.", [], ""),
        ({"vulkan:0": "NVIDIA 560.35"}, "cuda: CUDA is not in this build.", [], "checked through cuda"),
        ({"vulkan:0": "NVIDIA 560.35"}, "cuda: CUDA is not in this build.", ["--device", "vulkan:0"], ""),
        ({"cuda:0": "NVIDIA, for CUDA 12.6"}, "vulkan: There is no loader.", [], "checked through vulkan"),
        ({"vulkan:0": "radv Mesa 25.0"}, "cuda:0: Update the driver.", [], "Not checked: cuda:0: Update"),
    ],
)
def test_the_check_fails_if_it_cannot_reach_a_gpu_unless_devices_are_named(
    monkeypatch, capsys, tmp_path, drivers, absence, options, failure
):
    (tmp_path / "bin").mkdir()
    for name in ("lodger", "test_gpu"):
        (tmp_path / "bin" / name).touch(0o755)
    # With no memory, no model is written or run.
    devices = [replace(CARD, name=name, driver=text, memory_bytes=0) for name, text in drivers.items()]
    monkeypatch.setattr(gpu_check, "find_devices", lambda _: (devices, [absence]))
    monkeypatch.setattr(sys, "argv", ["gpu-check", "--build", str(tmp_path), "--tests", "none", *options])
    assert gpu_check.main() == (1 if failure else 0)
    assert failure in capsys.readouterr().err


@pytest.mark.parametrize("quant", ["BF16", "Q4_K_M"])
def test_the_random_weights_are_centred_and_of_a_models_size(tmp_path, quant):
    plain_gguf.write(MODELS["tiny"], quant, tmp_path / "model.gguf")
    matrices = [tensor for tensor in gguf.GGUFReader(tmp_path / "model.gguf").tensors if len(tensor.shape) == 2]
    assert {tensor.tensor_type.name for tensor in matrices} == ({"BF16"} if quant == "BF16" else {"Q4_K", "Q6_K"})
    for tensor in matrices:
        weights = gguf.dequantize(tensor.data, tensor.tensor_type)
        assert abs(weights.mean()) < 0.003 and weights.std() == pytest.approx(0.02, rel=0.15), tensor.name


def test_a_share_of_bandwidth_stands_beside_its_target():
    assert share_and_target(CARD, 252, 0.65) == ["75%", "65%"]
    assert share_and_target(CARD, 252, 0.85) == ["75%", "85%, missed"]
    assert share_and_target(CARD, 252, None) == ["75%", "none"]


def test_replies_are_compared_until_they_part():
    def step(first, second):
        return {"id": first[0], "top": [{"id": token, "logprob": value} for token, value in (first, second)]}

    wanted = [step((1, -1), (2, -1.25)), step((3, -1), (4, -2))]
    assert distance_of([step((2, -1), (1, -1.125)), step((8, -1), (9, -2))], wanted) == 0.25
    assert distance_of([wanted[0], step((3, -1), (9, -2))], wanted) == float("inf")


def test_the_peer_counts_only_on_the_same_device():
    def output(gpu_info):
        return "\n".join(
            json.dumps({"gpu_info": gpu_info, "samples_ts": speeds}) for speeds in ([1, 90, 80], [7, 9, 8])
        )

    assert read_peer(output(CARD.product), CARD) == {"prompt": 80, "generation": 8}
    with pytest.raises(BenchError, match="ran on the CPU"):
        read_peer(output(""), CARD)
