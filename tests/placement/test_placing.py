"""The command on GPUs that are stand-ins, and that fail on cue."""

import json
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.support import cuda_stand_in, vulkan_drivers
from tests.support.families import FAMILIES
from tests.support.pooled_models import POOLED

pytestmark = pytest.mark.slow
ANSWER = ["Hello", "--raw", "--max-tokens", 3, "--temperature", 0, "--context", 64, "--json"]


@pytest.fixture
def cuda(lodger, lodger_build, tmp_path):
    """Gives the machine one GPU, behind CUDA alone."""

    def use(self_test="on", **settings):
        variables = cuda_stand_in.stand_in(lodger_build, **settings)
        variables["LD_LIBRARY_PATH"] += ":" + vulkan_drivers.no_loader(tmp_path)["LD_LIBRARY_PATH"]
        install(lodger, variables, self_test)

    return use


@pytest.fixture
def vulkan(lodger, lodger_build):
    """Likewise behind Vulkan. An empty list of devices hides those of a real CUDA driver."""

    def use(self_test="on", **settings):
        variables = vulkan_drivers.stand_in(lodger_build, "lavapipe-4", **{"kinds": "discrete"} | settings)
        install(lodger, variables | {"CUDA_VISIBLE_DEVICES": ""}, self_test)

    return use


@pytest.fixture(params=["cuda", "vulkan"])
def gpu(request):
    use = request.getfixturevalue(request.param)
    use.device = f"{request.param}:0"
    return use


def install(lodger, variables, self_test):
    kept = {name: value for name, value in lodger.environment.items() if "_STAND_IN_" not in name}
    settings = {"LODGER_GPU": "on", "LODGER_SELF_TEST": self_test, "LODGER_CACHE": str(lodger.folder / "cache")}
    lodger.environment = kept | variables | settings


def answer(lodger, model, *flags):
    result = lodger("run", model, *ANSWER, *flags)
    return json.loads(result.stdout), result.stderr.decode()


def entry(report, name):
    return next(device for device in report["devices"] if device["name"] == name)


def killed(lodger, *arguments):
    with lodger.start(*arguments) as process:
        process.communicate(timeout=60)
    return process.returncode < 0


# A software driver takes too long to compile every kernel, so Vulkan meets only the start of the self-test here.
@pytest.mark.parametrize("gpu", ["cuda"], indirect=True)
def test_a_sound_gpu_is_tested_once_and_then_used(lodger, model, gpu):
    gpu()
    report = lodger.json("doctor")
    found = entry(report, gpu.device)
    assert (report["ok"], report["default_device"], found["usable"]) == (True, gpu.device, True)
    assert (found["self_test"], found["kind"]) == ("passed", "discrete")
    assert "real GPU" in entry(report, "cuda")["note"]
    text = lodger("doctor").stdout.decode()
    assert all(part in text for part in (found["product"], found["driver"], *found["features"], "real GPU"))
    result, messages = answer(lodger, model)
    assert (result["device"], messages) == (gpu.device, "")
    assert result["tokens"] == answer(lodger, model, "--device", "cpu")[0]["tokens"]
    gpu(crash=1)  # which only a second self-test would meet
    assert lodger.json("inspect", model)["backend"]["device"] == gpu.device


def test_gibberish_is_caught_before_the_user_sees_it(lodger, model, gpu):
    gpu(wrong_results=1)
    result, messages = answer(lodger, model)
    assert result["device"] == "cpu" and f"not on {gpu.device}" in messages and "failed its self-test" in messages
    assert "failed its self-test" in lodger.error("run", model, *ANSWER, "--device", gpu.device)
    report = lodger.json("doctor", status=1)
    assert (entry(report, gpu.device)["self_test"], report["default_device"]) == ("failed", "cpu")
    assert "Its results for" in report["problems"][0]["why"]


def test_a_driver_that_crashed_is_left_alone_until_the_user_says(lodger, model, gpu):
    gpu(crash=1)
    assert killed(lodger, "run", model, *ANSWER)
    result, messages = answer(lodger, model)
    assert result["device"] == "cpu" and "crashed" in messages
    assert entry(lodger.json("doctor", status=1), gpu.device)["self_test"] == "crashed"
    Path(re.search(r"delete (.*)\.$", messages, re.MULTILINE)[1]).unlink()
    assert killed(lodger, "inspect", model)


def test_a_crash_in_the_search_is_not_repeated_and_commands_on_text_never_search(lodger, model, vulkan, tmp_path):
    vulkan(crash="survey")
    (tmp_path / "request.json").write_text(json.dumps({"messages": [{"role": "user", "content": "Hi"}]}))
    lodger("tokenize", model, stdin=b"Hello")
    lodger("template", model, "request.json")
    lodger("quantize", model, "out.gguf", "--quant", "q8_0")
    assert answer(lodger, model, "--device", "cpu")[1] == ""
    assert killed(lodger, "run", model, *ANSWER)
    result, messages = answer(lodger, model)
    assert result["device"] == "cpu" and "looking for Vulkan devices" in messages


def test_pythons_doctor_outlives_a_driver_that_crashes(lodger, lodger_lib, cuda):
    cuda(crash=1)
    environment = lodger.environment | {"PYTHONPATH": str(ROOT / "bindings/python"), "LODGER_LIBRARY": str(lodger_lib)}
    script = "import json, lodger; print(json.dumps(lodger.libinfo()))"
    report = json.loads(subprocess.check_output([sys.executable, "-c", script], env=environment))
    assert report["library"]["loads"] and not report["ok"]
    assert entry(report, "cuda:0")["self_test"] == "crashed"


def test_ctrl_c_in_the_self_test_is_no_crash(lodger, model, cuda):
    for arguments in (["run", model, *ANSWER], ["inspect", model]):
        cuda()
        folder = lodger.folder / arguments[0]
        lodger.environment["LODGER_CACHE"] = str(folder)
        with lodger.start(*arguments, stdin=subprocess.DEVNULL) as process:
            while not any("search" not in path.name for path in folder.glob("gpu/*.trying")):
                assert process.poll() is None
                time.sleep(0.002)
            process.send_signal(signal.SIGINT)
            process.communicate(timeout=60)
        assert process.returncode == 130
        assert not list(folder.glob("gpu/*.trying"))
        assert not any("crashed" in path.read_text() for path in folder.glob("gpu/*.verdict"))


def test_auto_is_silent_about_software_and_reports_an_old_driver(lodger, model, cuda, vulkan):
    vulkan(kinds="")
    result, messages = answer(lodger, model)
    assert (result["device"], messages) == ("cpu", "")
    cuda(driver=11040)
    result, messages = answer(lodger, model)
    assert result["device"] == "cpu" and "not on cuda:0" in messages
    assert "driver" in lodger.error("run", model, *ANSWER, "--device", "cuda")
    assert lodger.json("doctor")["ok"]


def test_no_memory_while_loading_is_a_reported_fallback_or_an_error(lodger, model, gpu):
    gpu("off", **({"fail_call": "cuMemAlloc:3:2"} if gpu.device == "cuda:0" else {"fail_allocation": 3}))
    result, messages = answer(lodger, model)
    assert result["device"] == "cpu" and "Loading it there failed" in messages
    assert "memory" in lodger.error("run", model, *ANSWER, "--device", gpu.device)


def test_a_device_that_is_lost_in_a_reply_gives_an_error_and_is_let_go(lodger, model, gpu, tmp_path):
    report = tmp_path / "report.json"
    counted, setting = ("graph_launches", "fail_launch") if gpu.device == "cuda:0" else ("submissions", "lose_at")
    gpu("off", report=report)
    answer(lodger, model)
    gpu("off", report=report, **{setting: json.loads(report.read_text())[counted]})
    message = lodger.error("run", model, *ANSWER)
    assert f"because {gpu.device}" in message and "open it again" in message
    assert gpu.device == "cuda:0" or json.loads(report.read_text())["live_objects"] == 0


def all_but_a_byte(lodger, folder, *flags):
    return ["--gpu-memory", lodger.json("inspect", folder, *flags)["memory"]["gpu_bytes"] - 1]


@pytest.mark.parametrize("name", ["gemma4", "qwen3.5", "lfm2"])
def test_a_model_that_does_not_fit_is_divided(lodger, cuda, tmp_path, name):
    cuda("off")
    folder = FAMILIES[name].write(tmp_path / "model")
    limit = all_but_a_byte(lodger, folder, "--context", 64)
    result, messages = answer(lodger, folder, "--logprobs", 0, *limit)
    wanted = answer(lodger, folder, "--logprobs", 0, "--device", "cpu")[0]
    assert result["device"] == "cuda:0+cpu" and "So the CPU runs 1 of its" in messages
    assert result["tokens"] == wanted["tokens"]
    assert [item["logprob"] for item in result["logprobs"]] == pytest.approx(
        [item["logprob"] for item in wanted["logprobs"]], abs=5e-3
    )
    lines = lodger("inspect", folder, "--plan", "--context", 64, *limit).stdout.decode().splitlines()
    places = [line.split()[0] for line in lines]
    first = next(index for index, line in enumerate(lines) if "blk.1." in line)
    assert places == ["[cpu]"] * first + ["[cuda:0]"] * (len(lines) - first)


def test_an_encoder_is_divided_too(lodger, cuda, tmp_path):
    cuda("off")
    folder = next(iter(POOLED.values())).write(tmp_path / "model")
    result = lodger.json("embed", folder, "Hello", *all_but_a_byte(lodger, folder))
    assert result["device"] == "cuda:0+cpu"
    wanted = lodger.json("embed", folder, "Hello", "--device", "cpu")
    assert result["embeddings"][0] == pytest.approx(wanted["embeddings"][0], abs=2e-3)


def test_the_benchmarks_counts_are_the_drivers_own(lodger, model, cuda, tmp_path):
    def measure(repeat):
        cuda("off", report=tmp_path / "report.json")
        result = lodger.json("bench", model, "--prompt", 0, "--generate", 4, "--repeat", repeat, "--context", 64)
        return result, cuda_stand_in.read_report(tmp_path / "report.json")

    (result, once), (_, twice) = measure(1), measure(2)
    counts = result["generate_counts"]
    for ours, theirs in (("submissions", "graph_launches"), ("dispatches", "kernels"), ("allocations", "allocations")):
        assert counts[ours] == (twice[theirs] - once[theirs]) / 4
    assert (counts["submissions"], counts["allocations"]) == (1, 0) and 0 < counts["bytes_read_back"] < 4096
    assert counts["dispatches_per_layer"] == counts["dispatches"] / result["backend"]["gpu_layers"]
    assert 0 < result["generate_bandwidth_share"] < 1
    assert b"a layer" in lodger("bench", model, "--prompt", 0, "--generate", 1, "--repeat", 1).stdout
    assert lodger.json("bench", model, "--prompt", 0, "--generate", 1, "--device", "cpu")["generate_counts"] is None
