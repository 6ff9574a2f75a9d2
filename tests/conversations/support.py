"""Chats on small models, and the file format as docs/conversations.md gives it."""

import json
import struct
from pathlib import Path
from typing import Any

import xxhash

import lodger
from tests.support.families import FAMILIES

FAMILY_OF = {"dense": "qwen3", "window": "gemma3", "convolution": "lfm2", "scan": "qwen3.5"}
TURNS = "{% for m in messages %}<s>{{ m.role }}\n{{ m.content }}</s>\n{% endfor %}"
PLAIN = TURNS + "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
# As in Qwen3's template, only the last reply has its reasoning.
REWRITING = (
    "{% for m in messages %}<s>{{ m.role }}\n{% if loop.last and m.role == 'assistant' %}<think></think>{% endif %}"
    "{{ m.content }}</s>\n{% endfor %}{% if add_generation_prompt %}<s>assistant\n<think></think>{% endif %}"
)
# Each digit is a token, so a reply is read back as it was written. It is longer than Gemma's window and a page.
DIGITS = {"regex": "[0-9]{105}", "seed": 1, "temperature": 1, "logprobs": 3}
SHORT = DIGITS | {"regex": "[0-9]{9}"}

MAGIC = b"\x89LodgerChat\n"
FRAME = struct.Struct("<12sIQQ")


def write_chat_model(kind: str, folder: Path) -> Path:
    FAMILIES[FAMILY_OF[kind]].changed(max_position_embeddings=1024, head_dim=32).write(folder)
    (folder / "chat_template.jinja").write_text(PLAIN)
    return folder


def open_model(path: Path, **options: Any) -> lodger.Model:
    return lodger.Model(path, **{"device": "cpu", "threads": 1, "no_cache": True} | options)


def chat_of(model: lodger.Model, turns: int, **options: Any) -> lodger.Conversation:
    chat = model.conversation(system="Answer in digits.", **options)
    for turn in range(turns):
        chat.chat(f"What follows {turn}?")
    return chat


def unpack(data: bytes) -> tuple[Any, bytes]:
    """The header and the state."""
    magic, version, header_size, state_size = FRAME.unpack_from(data)
    assert (magic, version, len(data)) == (MAGIC, 1, FRAME.size + header_size + state_size + 32)
    assert data[-32:].decode() == xxhash.xxh3_128_hexdigest(data[:-32])
    return json.loads(data[FRAME.size :][:header_size]), data[FRAME.size + header_size : -32]


def pack(header: object, state: bytes = b"", version: int = 1) -> bytes:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    data = FRAME.pack(MAGIC, version, len(text), len(state)) + text + state
    return data + xxhash.xxh3_128_hexdigest(data).encode()
