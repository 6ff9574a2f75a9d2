"""tokenize, template, inspect, quantize, perplexity and bench."""

import dataclasses
import json
import re
import resource
import shutil

import gguf
import numpy as np
import pytest
from tokenizers import Tokenizer
from tokenizers.processors import TemplateProcessing

from tests.cli.tiny import TINY, chat_prompt, log_probabilities
from tests.support.families import FAMILIES

REQUEST = json.dumps({"messages": [{"role": "user", "content": "hi"}]}).encode()
STORY = "The rain in the north is on the hills, and the sun is not at the door. " * 3


@pytest.fixture
def unknown_model(model, tmp_path):
    """Has no weights, and an architecture that cannot run."""
    folder = shutil.copytree(model, tmp_path / "unknown", ignore=shutil.ignore_patterns("*.safetensors"))
    (folder / "config.json").write_text('{"model_type": "quokka", "architectures": ["QuokkaForCausalLM"]}')
    return folder


@pytest.mark.parametrize("text", ["", "the rain\n", "\ufeff one\r\ntwo \0 模型 🙂 "])
def test_tokenize_reads_its_input_byte_for_byte(lodger, model, gguf_model, tokenizer, text):
    ids = tokenizer.encode(text).ids
    assert lodger.json("tokenize", model, stdin=text.encode()) == {"tokens": ids}
    assert lodger("tokenize", gguf_model, stdin=text.encode()).stdout.decode() == " ".join(map(str, ids)) + "\n"


def test_tokenize_reads_control_tokens_only_when_asked(lodger, model, tokenizer):
    assert lodger.json("tokenize", model, "--special", stdin=b"</s>")["tokens"] == [tokenizer.token_to_id("</s>")]
    assert lodger.json("tokenize", model, stdin=b"</s>")["tokens"] == [tokenizer.token_to_id(c) for c in "</s>"]


def test_detokenize_takes_ids_in_each_form_that_the_command_prints(lodger, model, tokenizer):
    text = "Žé 🙂\r\n"
    ids = [*tokenizer.encode(text).ids, tokenizer.token_to_id("</s>")]
    for form in (" ".join(map(str, ids)), "\r\n".join(map(str, ids)), json.dumps(ids), json.dumps({"tokens": ids})):
        assert lodger("detokenize", model, stdin=form.encode("utf-16")).stdout == text.encode()
    assert lodger.json("detokenize", model, "--special", stdin=str(ids).encode()) == {"text": text + "</s>"}
    for wrong, cause in {
        b"1 2.5": '"2.5"',
        b"-1": '"-1"',
        b"4294967297": "not a token id",
        b"{}": 'no "tokens"',
    }.items():
        assert cause in lodger.error("detokenize", model, stdin=wrong)


def test_a_template_file_takes_variables_and_keeps_numbers(lodger, tmp_path):
    (tmp_path / "t.jinja").write_text("{{ bos_token }}{{ tools | tojson }}")
    tools = [{"type": "function", "function": {"name": "f", "z": 1.0, "a": 10**18}}]
    request = json.loads(REQUEST) | {"tools": tools, "chat_template_kwargs": {"bos_token": "<B>"}}
    result = lodger("template", "--file", "t.jinja", "-", stdin=json.dumps(request).encode())
    assert result.stdout.decode() == "<B>" + json.dumps(tools)


def test_a_template_may_come_in_the_json_file_of_a_model(lodger, model, tmp_path):
    config = model / "tokenizer_config.json"
    assert lodger("template", "--file", config, "-", stdin=REQUEST).stdout.decode() == chat_prompt("hi")
    (tmp_path / "t.json").write_text('{"said": "{{ messages[0].content }}"}')
    assert lodger("template", "--file", "t.json", "-", stdin=REQUEST).stdout == b'{"said": "hi"}'
    (tmp_path / "t.json").write_text(json.dumps({"chat_template": [{"name": "default", "template": "{{ 1 }}"}]}))
    assert "no single template" in lodger.error("run", model, "hi", "--chat-template", "t.json")


def test_text_commands_need_neither_weights_nor_a_known_architecture(lodger, unknown_model):
    assert lodger.json("tokenize", unknown_model, stdin=b"I")["tokens"] == [40]
    assert lodger("template", unknown_model, "-", stdin=REQUEST).stdout.decode() == chat_prompt("hi")
    assert re.search(r"Cannot run +.*(?i:quokka)", lodger("inspect", unknown_model).stdout.decode())
    assert "quokka" in lodger.error("inspect", unknown_model, "--plan").lower()
    assert "quokka" in lodger.error("run", unknown_model, "hi").lower()


def test_inspect_counts_contents_and_memory(lodger, model, gguf_model):
    parameters = sum(values.size for values in TINY.weights().values())
    description = lodger.json("inspect", model, "--context", 100)
    assert description["parameters"] == parameters
    assert description["memory"]["state_bytes"] == 100 * TINY.layers * 2 * TINY.kv_heads * TINY.head_size * 2
    text = lodger("inspect", gguf_model).stdout.decode()
    for line in (f"Parameters +{parameters:,}", "Context +8,192 tokens", "Total +[0-9.]+ MB", r"llama\.block_count +2"):
        assert re.search(line, text)


def test_inspect_prints_the_plan(lodger, model):
    lines = lodger("inspect", model, "--plan", "--quant", "q4_0").stdout.decode().splitlines()
    assert lines == lodger.json("inspect", model, "--plan", "--quant", "q4_0")["plan"]
    assert sum("attention" in line.lower() for line in lines) == TINY.layers
    assert any("Q4_0" in line for line in lines)


def test_a_models_own_text_cannot_steer_the_terminal(lodger, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "loud.gguf", "quokka")
    writer.add_name("a\x1b[2J\x9bb")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert rb"a\x1b[2J\x9bb" in lodger("inspect", "loud.gguf").stdout
    assert rb"a\u001b[2J\u009bb" in lodger("inspect", "loud.gguf", "--json").stdout


def test_quantize_is_as_exact_as_the_gguf_package(lodger, model, tmp_path):
    result = lodger.json("quantize", model, "out.gguf", "--quant", "q8_0")
    assert result == {"path": "out.gguf", "bytes": (tmp_path / "out.gguf").stat().st_size}
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "out.gguf").tensors}
    source, q8_0 = TINY.weights()["model.layers.1.mlp.up_proj.weight"], gguf.GGMLQuantizationType.Q8_0
    ours, theirs = (
        np.linalg.norm(gguf.dequantize(blocks, q8_0) - source)
        for blocks in (tensors["blk.1.ffn_up.weight"].data, gguf.quantize(source, q8_0))
    )
    assert ours <= theirs


@pytest.mark.parametrize("quant", ["Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"])
def test_quantize_makes_a_file_that_runs(lodger, gguf_model, tmp_path, quant):
    assert b"bits a weight" in lodger("quantize", gguf_model, "out.gguf", "--quant", quant).stdout
    file_type = gguf.GGUFReader(tmp_path / "out.gguf").fields["general.file_type"].contents()
    assert file_type == gguf.LlamaFileType[f"MOSTLY_{quant}"]
    assert lodger.json("run", "out.gguf", "hi", "--max-tokens", 1)["tokens"]


def test_quantize_counts_only_the_weights_that_it_writes(lodger, tmp_path):
    source = FAMILIES["qwen3.5-multimodal"].write(tmp_path / "source")  # it also has a vision tower
    line = lodger("quantize", source, "out.gguf", "--quant", "Q8_0").stdout.decode()
    weights = sum(tensor.n_elements for tensor in gguf.GGUFReader(tmp_path / "out.gguf").tensors)
    assert f" {8 * (tmp_path / 'out.gguf').stat().st_size / weights:.2f} bits a weight" in line


def test_a_failed_quantize_loses_nothing(lodger, gguf_model, tmp_path):
    assert "is the model itself" in lodger.error("quantize", gguf_model, gguf_model, "--quant", "Q8_0", status=2)
    (tmp_path / "out.gguf").write_bytes(b"earlier")
    small_disk = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))}
    assert "out.gguf" in lodger.error("quantize", gguf_model, "out.gguf", "--quant", "Q8_0", **small_disk)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"earlier"]


def test_perplexity_scores_the_second_half_of_each_window(lodger, model, tokenizer, tmp_path):
    other = dataclasses.replace(TINY, name="other")
    other.write(tmp_path / "other")
    ids, size = tokenizer.encode(STORY).ids, 32
    windows = [ids[start : start + size] for start in range(0, len(ids) - size + 1, size)]
    ours, theirs = (np.vstack([log_probabilities(w, m)[size // 2 : -1] for w in windows]) for m in (TINY, other))
    targets = [token for window in windows for token in window[size // 2 + 1 :]]

    result = lodger.json("perplexity", model, "-", "--context", size, "--against", "other", stdin=STORY.encode())
    assert result["tokens"] == len(targets)
    assert result["perplexity"] == pytest.approx(np.exp(-ours[range(len(targets)), targets].mean()), rel=1e-3)
    assert result["kl"] == pytest.approx((np.exp(theirs) * (theirs - ours)).sum(-1).mean(), rel=1e-3)


def test_perplexity_begins_each_window_with_bos_if_the_model_wants_it(lodger, model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "bos")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    bos = tokenizer.token_to_id("<s>")
    tokenizer.post_processor = TemplateProcessing(single="<s> $A", special_tokens=[("<s>", bos)])
    tokenizer.save(str(folder / "tokenizer.json"))
    ids = tokenizer.encode(STORY).ids
    windows = [[bos, *ids[start + 1 : start + 5]] for start in range(0, len(ids) - 4, 5)]
    surprise = [-log_probabilities(window)[at - 1, window[at]] for window in windows for at in (3, 4)]
    result = lodger.json("perplexity", folder, "-", "--context", 5, stdin=STORY.encode())
    assert result["perplexity"] == pytest.approx(np.exp(np.mean(surprise)), rel=1e-3)


def test_perplexity_quantises_only_the_first_model(lodger, model):
    def kl(*flags):
        return lodger.json("perplexity", model, "-", "--context", 32, *flags, stdin=STORY.encode())["kl"]

    assert kl() is None
    assert kl("--against", model) == 0
    assert 0 < kl("--against", model, "--quant", "Q8_0") < kl("--against", model, "--quant", "Q4_0")


def test_perplexity_refuses_what_it_cannot_measure(lodger, model, tmp_path):
    (tmp_path / "story.txt").write_text(STORY)
    dataclasses.replace(TINY, vocabulary=320).write(tmp_path / "other")
    command = ["perplexity", model, "story.txt"]
    assert "two windows need 1,024" in lodger.error(*command)
    assert "at least 3" in lodger.error(*command, "--context", 2, status=2)
    assert "different vocabularies" in lodger.error(*command, "--context", 32, "--against", "other")


def test_perplexity_shows_progress_and_stops_at_ctrl_c(lodger, model, tmp_path):
    (tmp_path / "long.txt").write_text(STORY * 5000)
    with lodger.in_terminal("perplexity", model, "long.txt", "--context", 64) as terminal:
        terminal.expect(r"Scoring \[[= ]{20}\] \d+%  perplexity \d")
        terminal.sendintr()
        terminal.read()
        assert terminal.wait() == 130


def test_bench(lodger, model):
    sizes = ["--prompt", 16, "--generate", 4, "--depth", 8, "--parallel", 2, "--repeat", 1]
    result = lodger.json("bench", model, *sizes)
    assert [result[key] for key in ("prompt", "generate", "depth", "parallel", "repeat")] == sizes[1::2]
    speeds = ("prompt_tokens_per_second", "generate_tokens_per_second", "generate_gigabytes_per_second")
    assert all(result[key] > 0 for key in speeds)
    plain, stepwise = (lodger("bench", model, *sizes, *flags).stdout.decode() for flags in ([], ["--steps"]))
    assert re.search(r"Generation +2 x 4 tokens +[0-9.]+ tokens/s +[0-9.]+ GB/s", plain)
    assert "attention" in stepwise.lower() and "attention" not in plain.lower()
    assert lodger.json("bench", model, "--prompt", 0, "--generate", 2)["prompt_tokens_per_second"] is None
