"""`lodger doctor`: what it tells, and what it keeps to itself."""

import re
import shutil
from pathlib import Path

import pytest


def only_problem(lodger, *arguments):
    report = lodger.json("doctor", *arguments, status=1)
    assert report["ok"] is False
    (problem,) = report["problems"]
    assert all(problem[key] for key in ("what", "why", "fix"))
    assert problem["fix"] in lodger("doctor", *arguments, status=1).stdout.decode()
    return problem


def test_a_sound_machine_is_described(lodger):
    report = lodger.json("doctor")
    assert (report["ok"], report["problems"]) == (True, [])
    assert lodger("--version").stdout.decode().split()[1] == report["build"]["version"]
    assert report["build"]["backends"][:2] == ["reference", "cpu"] and report["default_device"] == "cpu"
    assert {device["name"]: device["usable"] for device in report["devices"]} == {
        "cpu": True,
        "vulkan": False,
        "cuda": False,
    }
    assert "self-test" in report["devices"][0]["reason"]
    for device in report["devices"][1:]:
        assert ("LODGER_GPU" if device["name"] in report["build"]["backends"] else "not in this build") in device[
            "reason"
        ]
    assert b"No problems found." in lodger("doctor").stdout


def test_it_agrees_with_the_kernel_about_the_cpu_and_the_memory(lodger):
    report = lodger.json("doctor")
    cpuinfo = Path("/proc/cpuinfo").read_text()
    assert ("avx2" in report["cpu"]["features"]) == ("avx2" in cpuinfo.split())
    assert report["cpu"]["name"] in cpuinfo
    assert report["cpu"]["instruction_set"] == report["cpu"]["features"][-1]
    total = 1024 * int(re.search(r"MemTotal: +(\d+)", Path("/proc/meminfo").read_text())[1])
    assert 10**8 < report["memory"]["available_bytes"] <= total
    lodger.environment["LODGER_CPU"] = "portable"
    assert lodger.json("doctor")["cpu"]["instruction_set"] == "portable"


@pytest.mark.parametrize(
    ("name", "value"),
    [("LODGER_CPU", "avx9"), ("LODGER_GPU", "yes"), ("LODGER_CACHE_SIZE", "much"), ("HF_HUB_DOWNLOAD_TIMEOUT", "long")],
)
def test_a_bad_variable_is_named(lodger, name, value):
    lodger.environment |= {name: value, "HF_HUB_OFFLINE": "0"}
    assert name in only_problem(lodger)["why"]


def test_a_cache_that_cannot_be_written_is_a_problem_and_a_good_one_is_left_empty(lodger, tmp_path):
    lodger.environment["LODGER_CACHE"] = str(tmp_path / "cache")
    assert lodger.json("doctor")["cache"]["folder"] == "~/cache/packed"
    assert list((tmp_path / "cache/packed").iterdir()) == []
    (tmp_path / "file").touch()
    lodger.environment["LODGER_CACHE"] = str(tmp_path / "file")
    assert "LODGER_CACHE" in only_problem(lodger)["fix"]


def test_it_tells_whether_a_model_fits(lodger, model, tmp_path):
    assert lodger.json("doctor", model)["model"]["memory"]["verdict"] == "fits"
    assert b"With a full context the model needs" in lodger("doctor", model).stdout
    memory = lodger.json("doctor", model, "--context", 1 << 24)["model"]["memory"]
    assert memory["verdict"] == ("fits" if memory["total_bytes"] <= memory["available_bytes"] else "tight")
    assert memory["state_bytes"] == memory["state_bytes_per_token"] << 24
    assert "need a MODEL" in lodger.error("doctor", "--context", 5, status=2)
    assert "--context" in lodger.error("doctor", model, "--context", 0, status=2)


def test_a_bad_model_is_a_problem_in_a_whole_report(lodger, model, gguf_model, tmp_path):
    (tmp_path / "cut.gguf").write_bytes(gguf_model.read_bytes()[:-1000])
    assert "~/cut.gguf is cut short" in only_problem(lodger, tmp_path / "cut.gguf")["why"]
    assert "does not exist" in only_problem(lodger, "absent.gguf")["why"]
    config = shutil.copytree(model, tmp_path / "other") / "config.json"
    config.write_text(config.read_text().replace("llama", "mamba").replace("Llama", "Mamba"))
    assert "mamba" in only_problem(lodger, "other")["why"].lower()


def test_it_downloads_no_weights(lodger, hub):
    assert "lodger pull org/folder" in only_problem(lodger, "org/folder")["fix"]
    assert not list(lodger.folder.rglob("*.safetensors"))
    lodger("pull", "org/folder")
    assert lodger.json("doctor", "org/folder")["model"]["memory"]["verdict"] == "fits"


@pytest.mark.parametrize("scheme", ["http://", "ftp://"])
@pytest.mark.parametrize("form", [[], ["--json"]])
def test_the_report_holds_no_secret_and_no_home_folder(lodger, hub, tmp_path, scheme, form):
    endpoint = hub.url.replace("http://", f"{scheme}someone:hunter2@") + "/"
    lodger.environment |= {"HF_TOKEN": "hf_topsecret", "HF_ENDPOINT": endpoint}
    result = lodger("doctor", "org/absent", *form, status=1)
    report = (result.stdout + result.stderr).decode()
    assert "~/hf/hub" in report
    assert [word for word in ("topsecret", "hunter2", "someone", str(tmp_path)) if word in report] == []


@pytest.mark.parametrize("proxy", ["proxy", "false", "cpu", '":"', "/", ":"])
def test_hiding_a_variable_leaves_the_rest_of_the_report_alone(lodger, tmp_path, proxy):
    lodger.environment |= {"https_proxy": proxy, "HOME": f"{tmp_path}/"}
    report = lodger.json("doctor", f"{tmp_path}2/proxy.gguf", status=1)
    assert report["problems"][0]["why"].startswith(f"{tmp_path}2/proxy.gguf does not exist")
    assert (report["devices"][0]["name"], report["hub"]["cache"]) == ("cpu", "~/hf/hub")
