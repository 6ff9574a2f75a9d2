"""For each row of docs/limits.md that the library enforces: input just past the limit, and words of its refusal."""

import json
import struct
from dataclasses import dataclass, field
from itertools import product

from tests.limits.capped import ARRAY, MIB, STRING, U32, Hollow, gguf_key, gguf_start, gguf_text

HELLO = [{"role": "user", "content": "hi"}]


@dataclass(frozen=True)
class Call:
    """A call on a copy of a tiny model's folder, with `files` written into it. A GGUF file among them is the model."""

    words: str
    function: str = "model_load"
    data: object = b"{}"
    files: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)


def ask(words, **request):
    return Call(words, "generate", lambda: {"messages": HELLO, "max_tokens": 100} | request)


def schema(words, make):
    return Call(words, "generate", lambda: {"messages": HELLO, "schema": make()})


def template(words, source):
    return Call(words, "render_prompt", {"messages": HELLO, "chat_template": source})


def config(words, **settings):
    return Call(words, files={"config.json": settings})


def tokenizer(words, text=b"a", **parts):
    return Call(words, "tokenize", text, {"tokenizer.json": parts})


def pattern(words, regex, text=b"a"):
    return tokenizer(words, text, pre_tokenizer={"type": "Split", "pattern": {"Regex": regex}})


def gguf(words, contents):
    return Call(words, "tokenize", b"a", {"model.gguf": contents})


def gguf_tokens(count, start=b""):
    keys = gguf_key("tokenizer.ggml.model", "llama") + gguf_key("tokenizer.ggml.tokens", (STRING, count))
    return gguf_start(2) + keys + start


def many_settings():
    arrays = [gguf_key(f"llama.{index}", (U32, 4096)) + bytes(4 * 4096) for index in range(257)]
    keys = gguf_key("general.architecture", "llama") + b"".join(arrays)
    one_float = gguf_text("output_norm.weight") + struct.pack("<IQIQ", 1, 1, 0, 0)
    return Hollow(64, gguf_start(258, 1) + keys + one_float)


def safetensors(shapes):
    header, end = {}, 0
    for name, (rows, columns) in shapes.items():
        header[name] = {
            "dtype": "F32",
            "shape": [rows, columns],
            "data_offsets": [end, end := end + 4 * rows * columns],
        }
    text = json.dumps(header).encode()
    return Hollow(end, struct.pack("<Q", len(text)) + text)


def adapter(words, rank=8, **settings):
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    files = {
        "lora/adapter_config.json": {"peft_type": "LORA", "r": rank, "lora_alpha": 8} | settings,
        "lora/adapter_model.safetensors": safetensors(
            {f"{module}.lora_A.weight": (rank, 64), f"{module}.lora_B.weight": (64, rank)}
        ),
    }
    return Call(words, files=files, options={"lora": "model/lora"})


def chain(count, link):
    """A schema of `count` definitions, each of which `link` makes from a reference to the next."""
    definitions = {str(index): link({"$ref": f"#/$defs/{index + 1}"}) for index in range(count)}
    return {"$ref": "#/$defs/0", "$defs": definitions | {str(count): {"type": "null"}}}


def fork(rest):
    return {"anyOf": [{"minimum": 1}, {"maximum": 0}], "allOf": [rest]}


def more_tokens(spellings):
    """A tokenizer.json with ASCII's visible characters, and these tokens."""
    tokens = [*map(chr, range(33, 127)), *spellings()]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    return {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}, "added_tokens": [], "post_processor": None}


def constrained(words, spellings, **constraint):
    files = {"tokenizer.json": lambda: more_tokens(spellings), "tokenizer_config.json": b"{}"}
    return Call(words, "generate", {"prompt": "a", "max_tokens": 1} | constraint, files)


def tools(count, parameters=None):
    return {"tools": [{"name": f"t{index}", "parameters": parameters} for index in range(count)], "parse_reply": True}


DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aa"}
SPELL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}
FRAME = {
    "type": "TemplateProcessing",
    "single": [{"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "end"}}],
    "special_tokens": {"end": {"ids": [0] * 65}},
}
ENDLESS = "{% for a in range(100000) %}{% for b in range(100000) %}{% endfor %}{% endfor %}"
NESTING = "{% set n = namespace(v=0) %}{% for _ in range(160) %}{% set n.v = [n.v] %}{% endfor %}{{ [n.v] }}"
MODULES = [("", "Transformer"), ("pooling", "Pooling")]
EMBEDDER = {
    "config.json": {"architectures": ["LlamaModel"]},
    "modules.json": json.dumps(
        [{"path": path, "type": f"sentence_transformers.models.{kind}"} for path, kind in MODULES]
    ).encode(),
    "pooling/config.json": {"pooling_mode": "mean"},
}
LONG_PROSE = "Some words, and then more. " * 550_000

CALLS = {
    "A JSON argument": [Call("the limit is 67,108,864", "generate", Hollow(64 * MIB + 1))],
    "Any JSON, in an argument or a file": [
        Call("more than 128 levels", "generate", b"[" * 129),
        Call("more than 16,777,216 values", "generate", lambda: b"[" + b"0," * (1 << 24) + b"0]"),
    ],
    "A text or a path": [Call("the limit is 1,073,741,824", "tokenize", Hollow(1024 * MIB + 1))],
    "Text to tokenise": [Call("the limit is 268,435,456", "tokenize", Hollow(256 * MIB + 1))],
    "An array of tokens": [Call("the limit is 268,435,456", "detokenize", Hollow(1024 * MIB + 4))],
    "The context": [Call("from 1 to 16777216", options={"context": (1 << 24) + 1})],
    "A prompt": [
        Call("8,192 tokens, but the context holds 8,192", "generate", {"prompt": [1] * 8192}),
        Call("the context holds 8,192", "generate", {"prompt": LONG_PROSE}),
        Call("the context holds 131,072", "generate", {"prompt": LONG_PROSE}, options={"context": 1 << 17}),
        ask("the context holds 8,192", messages=[{"role": "user", "content": LONG_PROSE}]),
    ],
    "A text to embed, or a query with a text": [
        Call("the context holds 8,192", "embed", {"input": text}, EMBEDDER) for text in ([1] * 8193, LONG_PROSE)
    ],
    "Stop strings": [
        ask("the limit is 256", stop=list(map(str, range(257)))),
        ask("the limit is 4,096", stop="a" * 4097),
    ],
    "`top_logprobs`": [ask("from 0 to 1000", top_logprobs=1001)],
    "Tools": [
        ask("the limit is 1,024", **tools(1025)),
        ask("the limit is 256", tools=[{"name": "a" * 257}], parse_reply=True),
    ],
    "Threads": [Call("from 1 to 512", options={"threads": 513})],
    "Layers, heads, KV heads, head size, experts": [
        config("from 1 to 1,024", num_hidden_layers=1025),
        config("from 1 to 1,024", num_attention_heads=1026),
        config("from 1 to 1,024", head_dim=1026),
    ],
    "Hidden and feed-forward size": [
        config("from 1 to 1,048,576", hidden_size=MIB + 1),
        config("from 1 to 1,048,576", intermediate_size=MIB + 1),
    ],
    "A convolution": [config("from 1 to 64", model_type="lfm2", architectures=["Lfm2ForCausalLM"], conv_L_cache=65)],
    "A vocabulary": [
        gguf("the limits are 16,777,215", Hollow(8 << 24, gguf_tokens(1 << 24))),
        gguf("and 1,073,741,824", Hollow(1024 * MIB + 1, gguf_tokens(1, struct.pack("<Q", 1024 * MIB + 1)))),
        gguf("the limit is 4,096", gguf_tokens(1, gguf_text("a" * 4097))),
        tokenizer("1,048,576 ids may be unused", model={"type": "BPE", "vocab": {"a": 1 << 21}, "merges": []}),
        Call(
            "more than 4,096 tokens that end",
            "generate",
            {"prompt": "a"},
            {"generation_config.json": {"eos_token_id": list(range(4097))}},
        ),
    ],
    "A GGUF file": [
        gguf("the limit is 65,536", gguf_start(keys=65_537)),
        gguf("the limit is 262,144", gguf_start(tensors=262_145)),
        gguf("the limit is 8", gguf_start(0, 1) + gguf_text("t") + struct.pack("<I", 9)),
        gguf("from 1 to 1,073,741,824", gguf_start() + gguf_key("general.alignment", (1 << 30) + 1)),
        gguf("the limit is 99,999", gguf_start() + gguf_key("split.count", 100_000)),
        Call("more than 1,048,576 values", files={"model.gguf": many_settings}),
    ],
    "An array in a GGUF file": [
        gguf("the limit is 16,777,216", gguf_tokens((1 << 24) + 1)),
        gguf("more than 8 deep", gguf_start() + gguf_key("a", (ARRAY, 1)) + struct.pack("<IQ", ARRAY, 1) * 7),
    ],
    "`*config.json`, and a template's file": [
        Call("limit of 16,777,216", "render_prompt", {"messages": HELLO}, {name: Hollow(16 * MIB + 1)})
        for name in ("tokenizer_config.json", "chat_template.jinja")
    ],
    "`tokenizer.json`, and an index of shards": [
        Call("limit of 268,435,456", "tokenize", b"a", {"tokenizer.json": Hollow(256 * MIB + 1)}),
        Call(
            "limit of 268,435,456",
            files={"model.safetensors": None, "model.safetensors.index.json": Hollow(256 * MIB + 1)},
        ),
    ],
    "A safetensors header": [
        Call("at most 100,000,000", files={"model.safetensors": Hollow(10**8 + 1, struct.pack("<Q", 10**8 + 1))})
    ],
    "A tokenizer's steps": [
        tokenizer("more than 64 normalizers", normalizer={"type": "Sequence", "normalizers": [{"type": "NFC"}] * 65}),
        tokenizer("64 times as many", normalizer={"type": "Sequence", "normalizers": [DOUBLE] * 64}),
        tokenizer("64 times as many", b" ", pre_tokenizer={"type": "Sequence", "pretokenizers": [SPELL] * 64}),
        tokenizer("adds more than 64 tokens", post_processor=FRAME),
    ],
    "A tokenizer's pattern": [
        pattern("more than 4,096 steps", "a{4097}"),
        pattern("more than 32 deep", "(" * 33 + "a" + ")" * 33),
        pattern("takes too long", "(?=a*b)a", b"a" * 100_000 + b"b"),
    ],
    "Adapters": [
        Call("the limit is 256", options={"lora": ["a"] * 257}),
        Call("from 1 to 256 bytes", options={"lora": {"path": "a", "name": "a" * 257}}),
        adapter("the limit is 1,024", rank=1025),
    ],
    "An adapter's `rank_pattern` or `alpha_pattern`": [
        adapter("the limits are 10,000", rank_pattern={f"m{index}": 8 for index in range(10_001)}),
        adapter("10,000 and 100", alpha_pattern={f"m{index}+": 8 for index in range(101)}),
    ],
    "A template": [template("the limit is 1,048,576", "{" + "a" * MIB)],
    "Steps in one rendering": [template("within the limit of 10,0", ENDLESS)],
    "Memory in one rendering": [
        template("limit of 268,435,456 bytes", "{{ 'a' * (2 ** 27 + 1) }}"),
        template("limit of 268,435,456 bytes", "{% set s = 'a' * 2 ** 16 %}{{ s * 1100 }}"),
    ],
    "A list, and a `range`": [
        template("limit of 1,048,576 items", "{{ [0] * 1048577 }}"),
        template("limit of 100,000 items", "{{ range(100001) }}"),
    ],
    "Nesting in a template": [
        template("limit of 100 levels", "{{" + "(" * 100 + "1" + ")" * 100 + "}}"),
        template("limit of 400 levels", "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}"),
        template("limit of 160 levels", NESTING),
    ],
    "Checking all tools, and compiling a constraint": [
        schema("more than 33,554,432 steps", lambda: chain(40, fork)),
        ask("more than 33,554,432 steps", regex="(?=.*a.{40}$).*b.{40}"),
    ],
    "One token": [
        constrained("more than 8,388,608 steps", lambda: ["a" * 255], grammar='root ::= root root root | "a" | ""'),
        constrained("more than 65,000 states", lambda: map("".join, product("ab", repeat=16)), regex="[ab]*a[ab]{16}"),
    ],
    "A schema": [
        schema("past 100,000 subschemas", lambda: {"anyOf": [True] * 100_000}),
        schema(
            "more than 256 subschemas deep", lambda: chain(300, dict) | {"not": {"$ref": "#/$defs/0"}, "const": None}
        ),
    ],
    "A pattern or a grammar": [
        ask("longer than 4 MiB", regex="a" * (4 * MIB + 1)),
        ask("more than 64 deep", grammar="root ::= " + "(" * 65 + '"a"' + ")" * 65),
        ask("more than 1,024 named classes", regex="[" + r"\d" * 1025 + "]"),
    ],
    "A count in one, or a schema's least length or size": [
        ask("above 1,000,000,000", regex="a{1000000001}"),
        ask("above 1,000,000,000", schema={"minItems": 10**9 + 1}),
    ],
    "The vocabulary of a constrained reply": [
        constrained(
            "more than 16,777,215 different beginnings",
            lambda: (f"{index:05}".ljust(255, "a") for index in range(67_000)),
            regex="a",
        )
    ],
}
