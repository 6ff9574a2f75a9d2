"""Work of each kind at its usual size and at multiples of it.

`python -m tests.limits.growth [WORD...]` prints the CPU time of each kind whose name has one of the words.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.cli.tiny import CHAT_TEMPLATE
from tests.conftest import ROOT
from tests.limits.call import Client
from tests.limits.past import HELLO, chain
from tests.support.random_models import RandomModel, write_tokenizer

# With its window, every token costs this model the same, and little.
STEADY = RandomModel(
    "steady",
    *(32, 1, 1, 32, 32),
    layers=1,
    family="mistral",
    settings={"sliding_window": 16, "max_position_embeddings": 1 << 20},
)
OPTIONS = b'{"threads": 1, "no_cache": true, "speculate": "off", "context": %d}'


@dataclass(frozen=True)
class Work:
    function: str
    usual: int
    make: Callable[[int], object]  # the call's input, of a size
    vocabulary: str = ""  # one of the shared ones, in place of the model
    added_tokens: int = 0  # for each unit of size
    context: int = 1 << 18

    def seconds(self, library, folder, shared, scale):
        """The CPU time of the quickest of a few calls, on all threads."""
        size = self.usual * scale
        model = (
            shared / "vocab" / f"ggml-vocab-{self.vocabulary}.gguf" if self.vocabulary else self._model(folder, size)
        )
        made = self.make(size)
        data = made.encode() if isinstance(made, str) else json.dumps(made).encode()
        times = []
        with Client(library, model, OPTIONS % self.context) as client:
            client("tokenize", b"a")
            while len(times) < (3 if sum(times) < 0.1 else 2):
                start = time.process_time()
                result = client(self.function, data)
                times.append(time.process_time() - start)
        assert self.function != "generate" or json.loads(result)["finish_reason"] == "length"
        return min(times)

    def _model(self, folder, size):
        model = folder / f"steady-{self.added_tokens * size}"
        if not model.exists():
            write_tokenizer(STEADY.write(model), STEADY.vocabulary, chat_template=CHAT_TEMPLATE)
            tokenizer = json.loads((model / "tokenizer.json").read_bytes())
            tokenizer["added_tokens"] += [{"id": 0, "content": f"<t{i}>"} for i in range(self.added_tokens * size)]
            (model / "tokenizer.json").write_text(json.dumps(tokenizer))
        return model


def repeated(unit, size):
    return unit * (size // len(unit.encode()))


TEXTS = {
    "prose": "It was 1859, and the ship's crew had not seen land for nine weeks.\n",
    "one letter": "a",
    "spaces": " ",
    "Chinese": "模型在本地运行速度很快",
}
VOCABULARIES = {"byte-level BPE": "gpt-2", "SentencePiece": "llama-spm", "WordPiece": "bert-bge"}


def tool(index, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": f"t{index}", "description": "Looks it up.", "parameters": parameters},
    }


def tools(count):
    return [tool(i, city={"type": "string", "maxLength": 50 + i, "description": "Where."}) for i in range(count)]


def chat(size, with_calls=False):
    messages = []
    while len(messages) < size:
        messages.append({"role": "user", "content": TEXTS["prose"]})
        if with_calls:
            call = {"id": f"{len(messages):09}", "function": {"name": "t0", "arguments": {"city": "Oslo"}}}
            messages.append({"role": "assistant", "content": "", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": "Rain."})
        messages.append({"role": "assistant", "content": TEXTS["prose"] * 3})
    return messages + HELLO


def rendering(path, messages, tool_count):
    source = path.read_text()
    ends = {name: "<s>" for name in ("bos_token", "eos_token") if name in source}
    request = {"messages": messages, "chat_template": source, "chat_template_kwargs": ends, "parse_reply": True}
    return request | {"tools": tools(tool_count)}


def reply(tokens, **request):
    """The prompt is short whatever the request has, and the end token never comes."""
    source = request.pop("signs", "") + "{{ tools is defined }}"
    base = {"messages": HELLO, "chat_template": source, "logit_bias": {STEADY.vocabulary - 1: -100}}
    return base | {"max_tokens": tokens, "seed": 1} | request


def record(size, required=True):
    properties = {f"p{index}": {"type": "integer", "minimum": 0, "maximum": index} for index in range(size)}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | ({"required": list(properties)} if required else {})


def definitions(size):
    properties = {f"p{index}": {"$ref": f"#/$defs/d{index}"} for index in range(size)}
    return {"type": "object", "properties": properties, "$defs": {f"d{index}": record(3) for index in range(size)}}


def long_call(signs, size):
    request = reply(size, signs=f"{{# {signs} #}}", tools=[tool(0, text={"type": "string"})], tool_choice="required")
    request["logit_bias"][ord('"') - ord("!")] = -100  # so that the string never ends
    return request


HERMES, QWEN_XML = '<tool_call>"arguments', "<tool_call><function=<parameter="
WORKS = {
    "tokenize, added tokens": Work("tokenize", 1000, lambda n: "".join(f"<t{i}> <t" for i in range(n)), added_tokens=1),
    "compile, properties": Work("generate", 20, lambda n: reply(1, schema=record(n))),
    "compile, optional properties": Work("generate", 20, lambda n: reply(2, schema=record(n, required=False))),
    "compile, enum": Work("generate", 100, lambda n: reply(2, schema={"enum": [f"value {i}" for i in range(n)]})),
    "compile, nesting": Work(
        "generate", 5, lambda n: reply(1, schema=chain(n, lambda rest: {"type": "array", "items": rest}))
    ),
    "compile, references": Work("generate", 10, lambda n: reply(1, schema=definitions(n))),
    "compile, tools": Work(
        "generate", 10, lambda n: reply(30, signs=f"{{# {HERMES} #}}", tools=tools(n), tool_choice="required")
    ),
    "reply, free": Work("generate", 200, reply),
    "reply, stop strings": Work("generate", 200, lambda n: reply(n, stop=["a" * 99 + str(i) for i in range(16)])),
    "reply, list of records": Work(
        "generate", 200, lambda n: reply(n, schema={"type": "array", "minItems": n, "items": record(3)})
    ),
    "reply, one wide record": Work("generate", 200, lambda n: reply(n, schema=record(n // 4))),
    "reply, JSON call": Work("generate", 200, partial(long_call, HERMES)),
    "reply, XML call": Work("generate", 200, partial(long_call, QWEN_XML)),
    "turn, cached": Work("generate", 10, lambda n: {"messages": chat(n), "max_tokens": 1}),
    "turn, dropping the oldest": Work(
        "generate", 20, lambda n: {"messages": chat(n), "max_tokens": 1, "on_full": "drop-oldest"}, context=1024
    ),
}


def shared_works(shared):
    """Those that need other people's vocabularies and templates."""
    works = {
        f"tokenize, {kind}, {text}": Work("tokenize", 10_000, partial(repeated, unit), vocabulary)
        for kind, vocabulary in VOCABULARIES.items()
        for text, unit in TEXTS.items()
    }
    for path in sorted((shared / "templates").glob("*.jinja")):
        works[f"messages, {path.stem}"] = Work("render_prompt", 20, lambda n, p=path: rendering(p, chat(n, True), 1))
        works[f"tools, {path.stem}"] = Work("render_prompt", 10, lambda n, p=path: rendering(p, HELLO, n))
    return works


def main(words):
    library = ROOT / os.environ.get("LODGER_BUILD", "build/release") / "lib" / "liblodger.so"
    shared = ROOT.parent / "shared" / "data"
    print(f"{'milliseconds at':60} {'1x':>8} {'10x':>8} {'100x':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name, work in (WORKS | (shared_works(shared) if shared.is_dir() else {})).items():
            if not words or any(word in name for word in words):
                times = [1000 * work.seconds(library, Path(folder), shared, scale) for scale in (1, 10, 100)]
                print(f"{name:60}", *(f"{each:8.2f}" for each in times), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
