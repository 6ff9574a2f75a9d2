"""A model that gives one reply to any prompt: reasoning, a sentence and two tool calls. Each token names the next."""

import dataclasses
import json
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.cli.tiny import TINY
from tests.support.random_models import write_checkpoint

REASONING = "Two cities, so two calls."
ANSWER = "I will look\u2028them up."  # some clients split lines at this character
CITIES = ["Zürich", "Oslo"]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
SCRIPT = [
    *("<think>", "Two cities,", " so two calls.", "</think>", "I will look", "\u2028them up."),
    *('\n<tool_call>\n{"name": "weather", "arguments": {"ci', 'ty": "Zü', 'rich"}}\n</tool_call>'),
    *('\n<tool_call>\n{"name": "weather", "arguments": {"city": "Os', 'lo"}}\n</tool_call>'),
]
# Like Qwen3's. After a message that ends in "show" it refuses, with all that it was given.
TEMPLATE = (
    "{% if (messages[-1].content or '').endswith('show') %}"
    "{{ raise_exception('<<' + {'messages': messages, 'tools': tools, 'switch': enable_thinking | default(none)}"
    " | tojson + '>>') }}"
    "{% endif %}"
    "{% if tools %}{{ '<s>system\n' + tools | tojson + '</s>' }}{% endif %}"
    "{% for message in messages %}{{ '<s>' + message.role + '\n' }}"
    "{% if message.reasoning_content %}{{ '<think>' + message.reasoning_content + '</think>' }}{% endif %}"
    "{{ message.content or '' }}"
    "{% for call in message.tool_calls or [] %}"
    """{{ '\n<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}"""
    "{{ call.function.arguments | tojson + '}\n</tool_call>' }}"
    "{% endfor %}</s>{% endfor %}"
    "{% if add_generation_prompt %}{{ '<s>assistant\n' }}"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)


def write_scripted(folder: Path) -> Path:
    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    pieces = [spell.pre_tokenize_str(piece)[0][0] for piece in SCRIPT]
    tokens = sorted(pre_tokenizers.ByteLevel.alphabet()) + pieces
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = spell, decoders.ByteLevel()
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.add_special_tokens(["<s>", "</s>"])

    shape = dataclasses.replace(TINY, vocabulary=tokenizer.get_vocab_size(), layers=1)
    weights = {name: np.full_like(values, "norm" in name) for name, values in shape.weights().items()}
    script = [tokenizer.token_to_id(token) for token in [*pieces, "</s>"]]
    for token in range(shape.vocabulary):
        step = script.index(token) + 1 if token in script[:-1] else 0
        weights["model.embed_tokens.weight"][token, step] = 1
        weights["lm_head.weight"][script[step], step] = 5
    write_checkpoint(folder, shape.config(), weights, "F32")
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return folder
