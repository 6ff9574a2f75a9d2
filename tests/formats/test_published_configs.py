"""Published checkpoints at their true sizes, with zeros for weights in files that take no room."""

import json
import resource
import subprocess
from math import prod
from pathlib import Path

import pytest

from tests.accuracy.oracle import resaved
from tests.support.families import FAMILIES
from tests.support.family_model import CLASSES
from tests.support.family_tensors import spare_shapes, text_shapes
from tests.support.native import open_model
from tests.support.published import PUBLISHED
from tests.support.random_models import write_tokenizer
from tests.support.safetensors_files import write_hollow


def hollow_folder(folder, config):
    (folder / "config.json").write_text(json.dumps({"architectures": [CLASSES[config["model_type"]]], **config}))
    write_hollow(folder / "model.safetensors", text_shapes(config) | spare_shapes(config))
    write_tokenizer(folder, 300)
    return folder


def inspect(program, folder, *options):
    description = json.loads(subprocess.check_output([program, "inspect", folder, "--json", "--plan", *options]))
    assert description["problem"] is None
    return description


def bytes_of(config, part):
    return sum(2 * prod(shape) for name, shape in text_shapes(config).items() if part in name)


@pytest.mark.parametrize("name", PUBLISHED)
def test_it_is_runnable_and_both_spellings_give_one_plan(lodger_bin, tmp_path, name):
    config, today = PUBLISHED[name], resaved("published")[name]
    first = inspect(lodger_bin, hollow_folder(tmp_path, config))
    (tmp_path / "config.json").write_text(json.dumps(today))
    second = inspect(lodger_bin, tmp_path)

    text = today.get("text_config", today)
    assert first["runnable"] and first["warnings"] == []
    assert (first["vocabulary"], first["trained_context"]) == (text["vocab_size"], text["max_position_embeddings"])
    assert first["plan"] == second["plan"]
    assert first["memory"]["total_bytes"] == second["memory"]["total_bytes"]
    # Towers, draft layers and the table of per-layer embeddings take no memory.
    needed = bytes_of(config, "") - bytes_of(config, "embed_tokens_per_layer")
    assert first["memory"]["weight_bytes"] == pytest.approx(needed, rel=0.01)


@pytest.mark.parametrize("name", PUBLISHED)
def test_it_can_be_quantised_on_load(lodger_bin, tmp_path, name):
    config = PUBLISHED[name]
    memory = inspect(lodger_bin, hollow_folder(tmp_path, config), "--quant", "Q4_K_M", "--kv", "q8_0")["memory"]
    needed = bytes_of(config, "") - bytes_of(config, "embed_tokens_per_layer")
    assert 4.5 / 16 <= memory["weight_bytes"] / needed <= 8.5 / 16


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize("quant", [None, "Q8_0"])
def test_gemma4_leaves_its_per_layer_embeddings_on_disk(lodger_lib, tmp_path, quant):
    case = FAMILIES["gemma4-multimodal"]
    config = case.changed(vocab_size=32768, vocab_size_per_layer_input=32768, hidden_size_per_layer_input=1024).config()
    table = bytes_of(config, "embed_tokens_per_layer")
    assert table > 400e6
    folder, cache = hollow_folder(tmp_path, config), tmp_path / "cache"

    before = resident_bytes()
    with open_model(lodger_lib, folder, quant=quant, cache_dir=str(cache)) as model:
        model.logits([5, 20000, 32767])
        assert resident_bytes() - before < table / 5
    assert 0 < sum(file.stat().st_size for file in cache.rglob("*.pack")) < table / 5
