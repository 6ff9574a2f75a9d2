"""SmolLM2-135M-Instruct, unquantised, against Transformers in float32."""

import json
import subprocess
from pathlib import Path

import pytest

from bench import workspace
from tests.support.gguf_export import export_gguf

FIXTURE = Path(__file__).parent.parent / "fixtures" / "accuracy" / "smollm.jsonl"
CASES = [json.loads(line) for line in FIXTURE.read_text().splitlines()]
TOLERANCE = 0.03


def convert_with_llama_cpp(folder, path):
    work = workspace.Workspace(workspace.default_folder())
    python, converter = work.python(), work.peer_source() / "convert_hf_to_gguf.py"
    subprocess.run([python, converter, folder, "--outtype", "bf16", "--outfile", path], check=True)


@pytest.fixture(scope="module", params=["folder", "gguf", pytest.param("converter", marks=pytest.mark.slow)])
def model(request, smollm, tmp_path_factory):
    path = tmp_path_factory.mktemp("smollm") / "model.gguf"
    if request.param == "gguf":
        export_gguf(smollm, path, "BF16", "smollm")
    elif request.param == "converter":
        convert_with_llama_cpp(smollm, path)
    yield smollm if request.param == "folder" else path
    path.unlink(missing_ok=True)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["prompt"][:16])
def test_greedy_tokens_and_top_five_match_transformers(lodger_bin, model, case):
    options = ["--json", "--logprobs", "5", "--temperature", "0", "--max-tokens", "64"] + ["--raw"] * case["raw"]
    command = [lodger_bin, "run", model, case["prompt"], *options]
    reply = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL, timeout=300))

    assert reply["prompt_tokens"] == len(case["ids"])
    assert reply["tokens"] == [step[0][0] for step in case["steps"]]
    for step, actual in zip(case["steps"], reply["logprobs"], strict=True):
        values = [entry["logprob"] for entry in actual["top"]]
        assert values == pytest.approx([value for _, value in step[:5]], abs=TOLERANCE)
        assert values == pytest.approx([dict(step)[entry["id"]] for entry in actual["top"]], abs=TOLERANCE)
