"""The model that the command's tests run, and its arithmetic in NumPy as an oracle."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tests.support.random_models import RandomModel, write_tokenizer

TINY = RandomModel(
    "cli",
    hidden=64,
    heads=2,
    kv_heads=2,
    head_size=32,
    feed_forward=96,
    settings={"max_position_embeddings": 1 << 20},
)

# Asked to "show", it refuses with the conversation so far, which is how a test learns what the model was given.
CHAT_TEMPLATE = (
    "{% if messages[-1].content == 'show' %}"
    "{{ raise_exception('<<' + messages[:-1] | map(attribute='content') | list | tojson + '>>') }}"
    "{% endif %}"
    "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)

# A tokenizer.json of a kind that Lodger does not read.
UNIGRAM = b'{"model": {"type": "Unigram", "unk_id": 0, "vocab": [["<unk>", 0.0], ["a", -1.0]]}}'


def write_thinker(folder: Path) -> Path:
    """TINY with tokens for reasoning, which its template opens. With THINK_Z it reasons "Z" and then answers."""
    from tokenizers import Tokenizer

    template = CHAT_TEMPLATE.replace("assistant\n{% endif %}", "assistant\n<think>\n{% endif %}")
    size = TINY.vocabulary - 2
    replace(TINY, settings={"bos_token_id": size - 2, "eos_token_id": size - 1}).write(folder)
    write_tokenizer(folder, size, chat_template=template)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


# Each token is favoured until it has been used once.
THINK_Z = {"logit_bias": {ord("Z") - ord("!"): 100, TINY.vocabulary - 1: 50}, "presence_penalty": 100}


def chat_prompt(user: str, system: str | None = None) -> str:
    start = "" if system is None else f"<s>system\n{system}</s>\n"
    return f"{start}<s>user\n{user}</s>\n<s>assistant\n"


def log_probabilities(ids: list[int], model: RandomModel = TINY) -> NDArray[np.float64]:
    """A row for the token after each of `ids`."""
    weights = {name.removesuffix(".weight"): values.astype(np.float64) for name, values in model.weights().items()}
    angles = np.outer(np.arange(len(ids)), 10000.0 ** -np.linspace(0, 1, model.head_size // 2, endpoint=False))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5) * weights[name]

    def heads(x, name):
        return (x @ weights[name].T).reshape(len(ids), model.heads, -1).swapaxes(0, 1)

    def rotated(x):
        first, second = np.split(x, 2, axis=-1)
        turned = (first + 1j * second) * np.exp(1j * angles)
        return np.concatenate([turned.real, turned.imag], axis=-1)

    def log_softmax(x):
        return x - np.logaddexp.reduce(x, axis=-1, keepdims=True)

    x = weights["model.embed_tokens"][ids]
    for layer in (f"model.layers.{index}" for index in range(model.layers)):
        h = norm(x, f"{layer}.input_layernorm")
        q, k, v = (heads(h, f"{layer}.self_attn.{part}_proj") for part in "qkv")
        scores = rotated(q) @ rotated(k).swapaxes(1, 2) / model.head_size**0.5
        attended = np.exp(log_softmax(np.where(np.tri(len(ids)), scores, -np.inf))) @ v
        x = x + attended.swapaxes(0, 1).reshape(len(ids), -1) @ weights[f"{layer}.self_attn.o_proj"].T
        h = norm(x, f"{layer}.post_attention_layernorm")
        gate, up = (h @ weights[f"{layer}.mlp.{part}_proj"].T for part in ("gate", "up"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ weights[f"{layer}.mlp.down_proj"].T
    return log_softmax(norm(x, "model.norm") @ weights["lm_head"].T)
