"""Each family's published template, from the command line to a tiny model's first token."""

import json
import re
import subprocess
from datetime import datetime

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors

from tests.cli.tiny import TINY, log_probabilities
from tools.fixtures.template import render

GEMMA4 = "google-gemma-4-31B-it"
# Whether the template has a switch for reasoning, and whether the model wants BOS.
FAMILIES = {
    "Qwen-Qwen2.5-7B-Instruct": (False, False),
    "Qwen-Qwen3-0.6B": (True, False),
    "Qwen3.5-4B": (True, False),
    "microsoft-Phi-3.5-mini-instruct": (False, False),
    "HuggingFaceTB-SmolLM3-3B": (True, False),
    GEMMA4: (True, True),
    "LFM2-8B-A1B": (False, True),
    "LFM2.5-Instruct": (False, True),
}
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}


def write_model(folder, template, add_bos):
    """Its vocabulary is the bytes and the template's control tokens."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", *sorted(set(re.findall(r"<\|\w+\|?>|<\w+\|>|</?think>", template)))])
    if add_bos:
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    tokenizer.save(str(TINY.write(folder) / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    return tokenizer


def run(lodger_bin, folder, *flags):
    command = [lodger_bin, "run", folder, "Hi", "--json", "--max-tokens=1", "--threads=1", *flags]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_model_reads_the_prompt_that_transformers_would_give_it(lodger_bin, shared_data, tmp_path, name):
    thinks, add_bos = FAMILIES[name]
    template = (shared_data / "templates" / f"{name}.jinja").read_text(encoding="utf-8")
    tokenizer = write_model(tmp_path, template, add_bos)
    switches = {"--think=on": {"enable_thinking": True}, "--think=off": {"enable_thinking": False}}
    lengths = set()
    for flag, variables in (switches if thinks else {"--seed=1": {}}).items():
        before = datetime.now()
        done = run(lodger_bin, tmp_path, "--system=Be brief.", "--logprobs=5", flag)
        assert done.returncode == 0, done.stderr
        reply = json.loads(done.stdout)
        top = {entry["id"]: entry["logprob"] for entry in reply["logprobs"][0]["top"]}
        request = {"messages": MESSAGES, "chat_template_kwargs": TOKENS | variables}
        expected = []
        for prompt in {render(template, request, now) for now in (before, datetime.now())}:  # midnight may pass
            ids = tokenizer.encode(prompt, add_special_tokens=False).ids
            assert ids.count(256) == add_bos
            expected.append((len(ids), pytest.approx(log_probabilities(ids)[-1][list(top)].tolist(), abs=0.02)))
        assert (reply["prompt_tokens"], list(top.values())) in expected
        lengths.add(reply["prompt_tokens"])
    if thinks:
        assert len(lengths) == 2
    else:
        assert "--think would have no effect" in run(lodger_bin, tmp_path, "--think=on").stderr


@pytest.mark.parametrize(("family", "shown"), [("smollm3", True), ("llama", False)])
def test_a_reply_shows_the_markers_of_reasoning_but_from_a_llama(lodger_bin, shared_data, tmp_path, family, shown):
    template = (shared_data / "templates" / f"{GEMMA4}.jinja").read_text(encoding="utf-8")
    tokenizer = write_model(tmp_path, template, add_bos=True)
    config = tmp_path / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"model_type": family}))
    for token, text in {"<|channel>": "<|channel>", "<channel|>": "<channel|>", "<|turn>": ""}.items():
        reply = json.loads(run(lodger_bin, tmp_path, f"--logit-bias={tokenizer.token_to_id(token)}=100").stdout)
        assert (reply["tokens"], reply["text"]) == ([tokenizer.token_to_id(token)], text if shown else "")
