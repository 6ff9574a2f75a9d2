"""Saved state on a GPU, and what the front ends make of its fallbacks and failures. The driver is the CUDA stand-in."""

import json

import pytest

from tests.conversations.support import unpack
from tests.support.cuda_stand_in import read_report, stand_in
from tests.support.serving import Server

pytestmark = pytest.mark.slow

GPU = ("--device=cuda", "--threads=1", "--context=256", "--speculate=off")
TURN = (*GPU, "--regex=[0-9]{2}", "--temperature=0", "--logprobs=3")
COMPLETION = {"prompt": "Hi", "max_tokens": 3, "temperature": 0, "ignore_eos": True}
LIVE = """
import json, sys, lodger
folder, file, secret = sys.argv[1:]
with lodger.Model(folder, device="cuda", threads=1, context=256, speculate="off") as model:
    model.logits(model.tokenize(secret * 40), first=-1)
    chat = model.conversation(regex="[0-9]{2}", temperature=0, logprobs=3)
    chat.chat("1")
    chat.save(file)
    print(json.dumps(chat.chat("2").logprobs))
"""


@pytest.mark.parametrize("kind", ["window", "scan"])
def test_state_is_reused_on_the_same_device_and_holds_nothing_else(command, python, lodger_build, folders, file, kind):
    command.environment |= stand_in(lodger_build)
    states = []
    for secret in "XY":
        file.unlink(missing_ok=True)
        live = python("-c", LIVE, folders[kind], file, secret).stdout
        states.append(unpack(file.read_bytes())[1])
    assert states[0] == states[1] and any(states[0])
    reply = command.json("run", folders[kind], "2", "--conversation", file, *TURN)
    assert reply["device"] == "cuda:0" and reply["cached_tokens"] == reply["restored_tokens"] > 15
    assert reply["logprobs"] == json.loads(live)
    assert command.json("run", folders[kind], "3", "--conversation", file, *TURN[1:])["rebuild_reason"] == "device"


def test_a_size_limits_the_gpu_and_a_split_is_told(command, python, lodger_build, model):
    command.environment |= stand_in(lodger_build)
    for size, number in {"9000000": 9 * 10**6, "8MB": 8 * 10**6, "7.5 MiB": 15 << 19, "1g": 1 << 30}.items():
        assert command.json("inspect", model, *GPU, "--gpu-memory", size)["memory"]["gpu_budget_bytes"] == number
    whole = command.json("inspect", model, *GPU)["memory"]["gpu_bytes"]
    [warning] = command.json("inspect", model, *GPU, "--gpu-memory", whole - 1)["warnings"]
    assert warning in command("run", model, "1", *TURN, "--json", "--gpu-memory", whole - 1).stderr.decode()
    program = f"import lodger; lodger.Model({str(model)!r}, device='cuda', context=256, gpu_memory={whole - 1})"
    assert f"UserWarning: {warning}" in python("-c", program).stderr.decode()


def test_the_server_tells_of_a_fallback_while_loading(command, lodger_build, model):
    command.environment |= stand_in(lodger_build, fail_call="cuMemAlloc:1:2") | {"LODGER_GPU": "on"}
    with Server(command, model, *GPU[1:]) as server:
        assert server.json("/v1/completions", COMPLETION)["choices"] and "runs on cpu, not on cuda:0" in server.log


def test_a_failed_device_has_its_own_error_and_the_server_loads_anew(command, python, lodger_build, model, tmp_path):
    command.environment |= stand_in(lodger_build, report=tmp_path / "report")
    command("run", model, "Hi", "--raw", "--max-tokens=2", *GPU)
    command.environment |= stand_in(lodger_build, fail_launch=read_report(tmp_path / "report")["graph_launches"])
    program = f"import lodger; lodger.Model({str(model)!r}, device='cuda', context=256).complete('Hi', ignore_eos=True)"
    assert b"lodger.DeviceError" in python("-c", program, status=1).stderr

    command.environment["LODGER_GPU"] = "on"
    with Server(command, model, *GPU[1:]) as server:
        failed = server.ask("/v1/completions", COMPLETION)
        assert (failed.status, failed.json["error"]["code"]) == (503, "device_failed")
        assert server.json("/v1/completions", COMPLETION)["choices"]
        assert "because its device failed" in server.log and server.metric("model_loads_total") == 2
