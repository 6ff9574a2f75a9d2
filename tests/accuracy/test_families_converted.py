"""Each decoder family, from the GGUF file that llama.cpp's converter makes of it, against Transformers."""

import json
import re
import subprocess

import gguf
import numpy as np
import pytest

from bench import workspace
from tests.accuracy.oracle import assert_matches_transformers, assert_same_bits, logits
from tests.support.families import FAMILIES

pytestmark = pytest.mark.slow

JOBS = [(name, "") for name, case in FAMILIES.items() if case.converts]
JOBS += [("qwen3.5-multimodal", "--no-mtp")]
JOBS += [("qwen2", "--fuse-qkv"), ("smollm3", "--fuse-qkv"), ("qwen3", "--fuse-qkv")]


@pytest.fixture(scope="module")
def converted(folder_of, tmp_path_factory):
    root = tmp_path_factory.mktemp("converted")
    paths = {(name, flag): root / f"{name}{flag}.gguf" for name, flag in JOBS}
    # In float32, so that no weight is rounded.
    commands = [
        [str(folder_of(name)), "--outtype", "f32", "--outfile", str(path), *flag.split()]
        for (name, flag), path in paths.items()
    ]
    work = workspace.Workspace(workspace.default_folder())
    script = workspace.ROOT / "tools" / "fixtures" / "convert.py"
    subprocess.run([work.python(), script, work.peer_source(), json.dumps(commands)], check=True)
    return paths


@pytest.mark.parametrize(("name", "flag"), JOBS)
def test_gguf_gives_the_log_probabilities_of_transformers(lodger_lib, converted, name, flag):
    assert_matches_transformers(lodger_lib, converted[name, flag], FAMILIES[name])


def respelt(source, path, drop=(), keys=None, rename=("", ""), extra=()):
    """Copies a file, with other keys under its architecture's name, renamed tensors and more tensors."""
    reader = gguf.GGUFReader(source)
    architecture = reader.fields["general.architecture"].contents()
    writer = gguf.GGUFWriter(path, architecture)
    keys = {f"{architecture}.{key}": value for key, value in (keys or {}).items()}
    dropped = {f"{architecture}.{key}" for key in drop}
    assert dropped <= reader.fields.keys()
    for key, field in reader.fields.items():
        if key not in {*dropped, *keys, "general.architecture"} and not key.startswith("GGUF."):
            writer.add_key_value(key, field.contents(), *field.types)
    for key, value in keys.items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for tensor in reader.tensors:
        writer.add_tensor(re.sub(*rename, tensor.name), tensor.data)
    for name in extra:
        writer.add_tensor(name, np.ones((4, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


GEMMA3, QWEN3_5 = ("gemma3-multimodal", ""), ("qwen3.5-multimodal", "--no-mtp")
# Published files lack keys that today's converter writes, as llama.cpp's logs of loading them show.
DIALECTS = {
    "gemma3-of-2025": (GEMMA3, {"drop": ["rope.freq_base_swa"]}),
    "qwen3.5-as-first-published": (QWEN3_5, {"drop": ["attention.recurrent_layers"]}),
    "gemma4-with-its-towers": (
        ("gemma4-multimodal", ""),
        {"extra": ["v.blk.0.attn_q.weight", "a.blk.0.attn_q.weight", "mm.input_projection.weight"]},
    ),
}
# Ollama's own files, by the corrections that it makes as it loads them, and the mark that the refusal must name.
# Its larger Gemma 3 files leave out the RoPE scaling that they need.
OLLAMA = {
    "rope.global.freq_base": (GEMMA3, {"drop": ["rope.freq_base"], "keys": {"rope.global.freq_base": 1e6}}),
    "mm.tokens_per_image": (
        GEMMA3,
        {"drop": ["rope.scaling.type", "rope.scaling.factor"], "keys": {"mm.tokens_per_image": 256}},
    ),
    "ssm_dt": (QWEN3_5, {"rename": (r"ssm_dt\.bias", "ssm_dt")}),
    "per_expert_scale": (
        ("gemma4-experts", ""),
        {"rename": (r"ffn_down_exps\.scale", "ffn_gate_inp.per_expert_scale")},
    ),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_spelling_of_published_files_gives_the_same_bits(lodger_lib, converted, tmp_path, dialect):
    job, changes = DIALECTS[dialect]
    path, case = respelt(converted[job], tmp_path / "model.gguf", **changes), FAMILIES[job[0]]
    assert_same_bits(logits(lodger_lib, path, case), logits(lodger_lib, converted[job], case))


@pytest.mark.parametrize("mark", OLLAMA)
def test_a_dialect_that_would_give_other_numbers_is_refused(lodger_lib, converted, tmp_path, mark):
    job, changes = OLLAMA[mark]
    with pytest.raises(RuntimeError, match=re.escape(mark)):
        logits(lodger_lib, respelt(converted[job], tmp_path / "model.gguf", **changes), FAMILIES[job[0]])
