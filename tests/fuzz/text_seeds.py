"""Seeds of tokenizers, templates, grammars and requests, mostly from the cases of their own tests."""

import json
import random
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors
from tokenizers import pre_tokenizers as pre

from tests.fuzz.app_seeds import hub_seeds
from tests.structured.schemas import RandomSchema, emitted_schemas
from tests.structured.test_patterns import random_pattern
from tests.text.tokenizer_support import NAMED_PIPELINES, random_texts
from tools.fixtures.template_requests import REQUESTS

_FIXTURES = Path(__file__).parents[1] / "fixtures" / "template"
_CONTROL = ["<unk>", "<s>", "</s>"]


def _fixture(name):
    return json.loads((_FIXTURES / name).read_text("utf-8"))


def _tokenizer(model, normalizer=None, pre_tokenizer=None, decoder=None, processor=None):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, pre_tokenizer
    tokenizer.decoder, tokenizer.post_processor = decoder, processor
    tokenizer.add_special_tokens(_CONTROL)
    tokenizer.add_tokens([AddedToken("Éa", lstrip=True, single_word=True), AddedToken("  ", normalized=False)])
    return json.loads(tokenizer.to_str())


def _tokenizers():
    def bpe(space, **options):
        tokens = [*_CONTROL, space, "a", "b", "Ã", "©", "<0xC3>", "<0xA9>", "ab", space + "a", space + "ab"]
        merges = [("a", "b"), (space, "a"), (space, "ab")]
        return models.BPE({token: id for id, token in enumerate(tokens)}, merges, **options)

    for names, (normalizer, splitter, whole) in NAMED_PIPELINES.items():
        name = names.split()[0]
        if name != "deepseek-llm":  # its pattern is slow to compile, and has nothing that the others lack
            yield name, _tokenizer(bpe("Ġ", ignore_merges=whole), normalizer, splitter, decoders.ByteLevel())
    pieces = bpe("▁", unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    marking = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    framing = processors.TemplateProcessing("<s> $A", "<s> $A </s> $B:1 </s>:1", [("<s>", 1), ("</s>", 2)])
    yield "sentencepiece", _tokenizer(pieces, marking, None, decoders.Sequence(steps), framing)
    yield "metaspace", _tokenizer(pieces, None, pre.Metaspace(prepend_scheme="first"), decoders.Metaspace())
    cleaning = [normalizers.NFKD(), normalizers.Lowercase(), normalizers.Strip(), normalizers.Replace(Regex(" +"), " ")]
    splitting = pre.Sequence([pre.WhitespaceSplit(), pre.Split("b", "merged_with_next", invert=True)])
    roberta = processors.RobertaProcessing(("</s>", 2), ("<s>", 1))
    yield "cleaning", _tokenizer(pieces, normalizers.Sequence(cleaning), splitting, None, roberta)
    words = {token: id for id, token in enumerate([*_CONTROL, "a", "ab", "##a", "##b", ".", "e"])}
    bert = [normalizers.BertNormalizer(), pre.BertPreTokenizer(), decoders.WordPiece()]
    yield (
        "bert",
        _tokenizer(models.WordPiece(words, unk_token="<unk>"), *bert, processors.BertProcessing(*[("<s>", 1)] * 2)),
    )


def _vocabularies():
    def outline(model, tokens, architecture="llama", **more):
        keys = {"model": model, "tokens": tokens, "token_type": [2, 3, 3, 4] + [1] * (len(tokens) - 4), **more}
        return {"keys": {"general.architecture": architecture} | {f"tokenizer.ggml.{key}": keys[key] for key in keys}}

    for name in ("llama-bpe", "qwen2", "gpt-4o", "falcon"):
        tokens = ["<unk>", "<|im_end|>", "<|end|>", "[PAD3]", "Ġ", "a", "b", "ab", "Ġa"]
        yield name, outline("gpt2", tokens, "phi3", pre=name, merges=["a b", "Ġ a"], eos_token_id=1, add_eos_token=True)
    tokens = ["<unk>", "<bos>", "<eos>", "  ", "▁", "a", "b", "ab", "▁a", "<0xC3>", "<0xA9>"]
    for architecture in ("llama", "gemma3"):
        yield architecture, outline("llama", tokens, architecture, scores=[-0.5 * id for id in range(len(tokens))])
    yield "gemma4", outline("gemma4", tokens, "gemma4", merges=["a b", "▁ a"], bos_token_id=1)
    yield "bert", outline("bert", ["[UNK]", "[CLS]", "[SEP]", "[MASK]", "▁a", "b", "▁ab"], "bert")


def _tokenizer_seeds():
    texts = (f"ab a<s> é Éa{text[:40]}</s>  ab" for text in random_texts(1, 100))
    config = {"bos_token": {"content": "<s>"}, "eos_token": "</s>", "add_bos_token": True}
    for name, tokenizer in _tokenizers():
        yield name, {"tokenizer.json": tokenizer, "tokenizer_config.json": config, "text": next(texts)}
    for name, outline in _vocabularies():
        yield f"gguf-{name}", {"vocabulary.gguf": outline, "text": next(texts)}


def _template_seeds():
    cases = _fixture("jinja.json")
    for index, (source, rendered) in enumerate(cases["chosen"] + cases["seeded"][:300]):
        if rendered is not None:
            yield str(index), {"template.jinja": source, "variables.json": cases["variables"][0]}
    chat = (_FIXTURES / "chat.jinja").read_text("utf-8")
    yield "chat", {"template.jinja": chat, "variables.json": REQUESTS["two calls, with tools"]}


_GBNF = [
    'root ::= root "a" | ""',
    'root ::= "(" root ")" root | ""',
    '# a\nroot ::= it ("," sp it){1,2} | <|q|> <[33]> .\nsp ::= | " "\nit ::= [a-c\\x41-]+ | "\\u00e9" [^\\]a-z]?',
    'root ::= ((x?){1000} "b"){2,}\nx ::= "a" [\\U0001F600-\\U0001F64F]* "\\n"',
]
_REGEXES = [r"^(?=.*\d)(?!ab)[\w\-]{2,9}$", r"\p{Lu}\P{L}\s\x41\u00e9\u{1F642}\cJ\0", r"(?<year>[0-9]{4})-(?:a|b+?)"]
_FORMATS = "date time date-time duration email hostname ipv4 ipv6 uri uuid"


def _grammar_seeds():
    schemas = {name: schema for name, (schema, _) in emitted_schemas().items()}
    schemas |= {f"random-{seed}": RandomSchema(seed).schema for seed in range(120)}
    schemas |= {name: {"type": "string", "format": name} for name in _FORMATS.split()}
    dialects = ["", "", "", "ES", "", "BQOC", "", "R", "", "E"]
    for index, (name, schema) in enumerate(schemas.items()):
        if isinstance(schema, dict) and len(json.dumps(schema)) < 1200:
            yield name, {"schema.json": schema, "choices": dialects[index % len(dialects)] + str(index)}
    generator = random.Random(1)
    patterns = _REGEXES + [random_pattern(generator, 3, with_assertions=False) for _ in range(20)]
    yield from ((f"regex-{index}", {"regex": text, "choices": ""}) for index, text in enumerate(patterns))
    yield from ((f"gbnf-{index}", {"gbnf": text, "choices": ""}) for index, text in enumerate(_GBNF))


# Of a family's template, these have only what its format of calls is recognised by.
_SIGNS = {
    "Qwen-Qwen3-0.6B": '<tool_call> "arguments </think>',
    "Qwen3.5-4B": "<tool_call> <function= <parameter= </think>",
    "meta-llama-Llama-3.2-3B-Instruct": '<|start_header_id|> ipython "parameters": ',
    "mistralai-Ministral-3-14B-Reasoning-2512": "[TOOL_CALLS] [ARGS] [THINK]",
    "mistralai-Mistral-Nemo-Instruct-2407": "[TOOL_CALLS]",
    "google-gemma-4-31B-it": '<|tool_call>call: <|"|> <|channel>',
    "LFM2.5-Instruct": "List of tools: <|im_start|>",
}
_PLAIN = "{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>{% endfor %}"
_WITH_CALLS = (
    _PLAIN + "{{ [not tools, messages[-1].tool_calls, documents, enable_thinking, thinking, reasoning_effort] }}"
)
_ASK = [{"role": "user", "content": "Hi"}]
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "min_p": 0.05, "repeat_penalty": 1.1, "seed": 3}
_OBJECT = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
_OPTIONS = {
    "sampling": (_SAMPLING | {"presence_penalty": 0.5, "logit_bias": {"65": -2}, "top_logprobs": 2}, "Hé 模型"),
    "stops": ({"stop": ["ab", "aé", "<|python_tag|>"], "max_tokens": 30, "temperature": 0}, "xaaé"),
    "reasoning": ({"parse_reply": True, "think": True}, "<think>\nHm.\n</think>\n\nYes."),
    "schema": ({"response_format": {"type": "json_schema", "json_schema": {"schema": _OBJECT}}}, '{"a": 1}'),
    "object": ({"response_format": {"type": "json_object"}}, '{"a": [null]}'),
    "regex": ({"regex": "[ab]+c"}, "abc"),
    "grammar": ({"grammar": _GBNF[1]}, "(())"),
    "own-template": ({"chat_template": _PLAIN + "{{ mood }}", "chat_template_kwargs": {"mood": 1}}, "a"),
}
_OTHER_REQUESTS = {
    "render": {"messages": _ASK, "parse_reply": True},
    "embed": {"input": ["a", "é" * 20], "truncate": True, "prompt_name": "query", "normalize": True},
    "rerank": {"query": "a" * 30, "documents": ["b", "c" * 30], "truncate": True},
    "bench": {"prompt": 8, "generate": 4, "depth": 2, "parallel": 2, "repeat": 1, "steps": True},
    "load": {"device": "cpu", "threads": 1, "context": 9, "quant": "q8_0", "kv": "f16", "no_cache": True}
    | {"lora": [{"path": "a", "scale": 2}, "b.gguf"], "draft": "c"},
}


def _request_seeds():
    def parts(request, reply, signs="</think>"):
        return {"request.json": request, "template.jinja": f"{_WITH_CALLS}{{# {signs} #}}", "reply": reply}

    calls = _fixture("tool_calls.json")
    for family, case, reply, _ in calls["replies"]:
        if family in _SIGNS and case != "lookalikes":
            yield f"{family}-{case}", parts(calls["request"][0] | {"parse_reply": True}, reply, _SIGNS[family])
    for index, (name, request) in enumerate(REQUESTS.items()):
        request = request | {"parse_reply": True} | ({"tools": request["tools"][-1:]} if "tools" in request else {})
        yield name.replace(" ", "-").replace(",", ""), parts(request, "Yes.", [*_SIGNS.values()][index % len(_SIGNS)])
    for name, (options, reply) in _OPTIONS.items():
        yield name, parts({"messages": _ASK} | options, reply) | {"generation_config.json": {"do_sample": False}}
    tools = {"messages": _ASK, "tools": [{"name": "f", "parameters": _OBJECT}], "parse_reply": True}
    named = {"tool_choice": {"type": "function", "function": {"name": "f"}}, "parallel_tool_calls": False}
    for family, signs in _SIGNS.items():
        yield f"{family}-named", parts(tools | named, " " * 70, signs)
    yield "generic-calls", parts(tools | {"tool_choice": "required"}, " " * 70) | {"template.jinja": _PLAIN}
    turns = [{"role": role, "content": "a" * 40} for role in ["system", *["user", "assistant"] * 4, "user"]]
    yield "drop-oldest", parts({"messages": turns, "on_full": "drop-oldest", "max_tokens": 9}, "a")
    yield "prompt", parts({"prompt": "<think>a", "parse_reply": True, "ignore_eos": True}, "b</think>c")
    yield from ((name, {f"{name}-request.json": request}) for name, request in _OTHER_REQUESTS.items())


def text_seeds():
    """Gives (target, name, parts)."""
    makers = {"tokenizer": _tokenizer_seeds, "template": _template_seeds}
    makers |= {"grammar": _grammar_seeds, "request": _request_seeds, "hub": hub_seeds}
    for target, make in makers.items():
        yield from ((target, name, parts) for name, parts in make())
