"""Seeds of requests to the server, and of the hub's answers."""

import json

_TOKENS = ["<unk>", "<s>", "<|end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"]
_PIECES = ['{"name":', "arguments", "▁", "Hi"]
# The prompt is short, so that a run is quick. The comment has what the format of calls is recognised by.
_TEMPLATE = (
    "{% for m in messages %}{{ m.content }}<|end|>{% endfor %}"
    "{{ [not tools, messages[-1].tool_calls, documents] | length }}"
    '{{ "<think>" if add_generation_prompt and enable_thinking }}{# <tool_call> "arguments </think> #}'
)
_ASK = [{"role": "user", "content": "Hi"}]
_SCHEMA = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
_TEXT = [{"type": "text", "text": "a"}]
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "repetition_penalty": 1.1, "seed": 3, "ignore_eos": True}
_END_REASONING = {"logit_bias": {str(_TOKENS.index("</think>")): 50}}
_TOOL = {"name": "f", "description": "F", "strict": True}
_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"a": true}'}}


def _chats():
    short = {"messages": _ASK, "max_tokens": 3}
    tools = {"tools": [{"type": "function", "function": _TOOL | {"parameters": _SCHEMA}}], "parallel_tool_calls": False}
    yield short | _SAMPLING | {"n": 2, "stop": ["ab"], "logprobs": True, "top_logprobs": 2, "user": "u"}
    yield short | {"reasoning_effort": "low", "stream_options": {"include_usage": True}, "modalities": ["text"]}
    yield short | {"model": "chat:style", "lora_scale": 0.5, "think": True, "on_full": "drop-oldest"} | _END_REASONING
    yield short | {"response_format": {"type": "json_schema", "json_schema": {"schema": _SCHEMA}}, "lora": "style"}
    yield {"messages": _ASK, "max_completion_tokens": 60, "tool_choice": "required"} | tools
    opening = [{"role": "system", "content": "s"}, {"role": "developer", "content": _TEXT}]
    called = [{"role": "assistant", "tool_calls": [_CALL]}, {"role": "tool", "tool_call_id": "c", "content": "1"}]
    yield short | tools | {"messages": opening + _ASK + called}


def _completions():
    yield {"prompt": ["a", "é"], "max_tokens": 2, "echo": True, "n": 2, "best_of": 2, "suffix": ""} | _SAMPLING
    yield {"prompt": [1, 20], "max_tokens": 3, "logprobs": 2, "regex": "é+"}


def _responses():
    short = {"input": "Hi", "max_output_tokens": 3}
    tools = {"tools": [_TOOL | {"type": "function", "parameters": _SCHEMA}], "parallel_tool_calls": False}
    yield short | {"instructions": "s", "include": ["message.output_text.logprobs"], "top_logprobs": 1, "metadata": {}}
    yield short | {"reasoning": {"effort": "high", "summary": "auto"}, "truncation": "auto", "background": False}
    yield short | {"text": {"format": {"type": "json_schema", "name": "n", "schema": _SCHEMA}, "verbosity": "medium"}}
    yield short | tools | {"max_output_tokens": 60, "tool_choice": {"type": "function", "name": "f"}}
    items = [{"role": role, "content": [{"type": "input_text", "text": "a"}]} for role in ("developer", "user")]
    items += [{"type": "reasoning", "content": [{"type": "reasoning_text", "text": "r"}]}]
    items += [{"role": "assistant", "content": "b"}, {"type": "function_call", "call_id": "c", **_CALL["function"]}]
    yield short | tools | {"input": [*items, {"type": "function_call_output", "call_id": "c", "output": "1"}]}


def _conversations():
    tools = {"tools": [_TOOL | {"input_schema": _SCHEMA}]}
    used = [{"type": "thinking", "thinking": "r"}, *_TEXT, {"type": "tool_use", "id": "c", "name": "f", "input": {}}]
    result = [{"type": "tool_result", "tool_use_id": "c", "content": _TEXT, "is_error": True}, *_TEXT]
    turns = [*_ASK, {"role": "assistant", "content": used}, {"role": "user", "content": result}]
    yield tools | {"messages": turns, "system": _TEXT, "context_management": {"edits": [{"keep": "all"}]}}
    yield {"messages": _ASK, "thinking": {"type": "enabled", "budget_tokens": 9, "display": "summarized"}}
    yield {"messages": [*_ASK, {"role": "assistant", "content": "a"}], "mcp_servers": []}
    yield {"messages": _ASK, "output_config": {"effort": "low", "format": {"type": "json_schema", "schema": _SCHEMA}}}
    yield tools | {"messages": _ASK, "tool_choice": {"type": "tool", "name": "f", "disable_parallel_tool_use": True}}


def _exchanges():
    """Gives (head, body)."""
    messages = [each | {"max_tokens": 60 if "tool_choice" in each else 3} for each in _conversations()]
    messages[1]["stop_sequences"] = ["ab"]
    replying = {"chat/completions": _chats(), "completions": _completions(), "responses": _responses()}
    for route, bodies in (replying | {"messages": messages}).items():
        yield from (
            ({"path": f"/v1/{route}"}, body | {"stream": stream}) for body in bodies for stream in (False, True)
        )
    yield from (({"path": "/v1/messages/count_tokens"}, body) for body in _conversations())
    yield {"path": "/v1/embeddings"}, {"input": ["a", "b c"], "dimensions": 3, "encoding_format": "base64"}
    yield {"path": "/v1/embeddings"}, {"model": "embed", "input": [[1, 2] * 30], "truncate": True, "normalize": True}
    yield (
        {"path": "/v1/rerank"},
        {"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1, "return_documents": True},
    )
    yield {"path": "/tokenize"}, {"content": "Hi<|end|>", "add_special": True, "parse_special": True}
    yield {"path": "/detokenize"}, {"tokens": [2, 20, 200], "special": True}
    for path in ("/", "/health", "/metrics", "/v1/models", "/v1/models/chat:style"):
        yield {"method": "GET", "path": path}, ""
    headers = {"Host": "[::1]:80", "Origin": "http://page.example", "X-Api-Key": "sesame", "Anthropic-Version": "1"}
    yield from (({"method": method, "path": "/v1/models", "headers": headers}, "") for method in ("GET", "OPTIONS"))


def server_seeds(llama, embedder, reranker):
    """Takes the outlines of three models, and gives (name, parts)."""
    tokens = [*_TOKENS, *_PIECES, *(f"<0x{byte:02X}>" for byte in range(256))]
    types = [2, 3, 3, 4, 4, 4, 4] + [1] * len(_PIECES) + [6] * 256
    vocabulary = {"tokens": tokens, "token_type": types, "scores": [0.0] * len(tokens), "eos_token_id": 2}
    keys = llama["keys"] | {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
    keys |= {"tokenizer.chat_template": _TEMPLATE, "llama.context_length": 80, "general.sampling.temp": 0.0}
    chat = {"keys": keys, "tensors": llama["tensors"] | {"token_embd.weight": [1, len(tokens), 8]}}
    style = {
        "keys": {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"},
        "tensors": {"blk.0.ffn_up.weight.lora_a": [0, 2, 8], "blk.0.ffn_up.weight.lora_b": [0, 6, 2]},
    }
    models = {"chat": chat, "style": style, "embed": embedder, "rerank": reranker}
    for index, (head, body) in enumerate(_exchanges()):
        headers = {"headers": {"Host": "chat.example", "Authorization": "Bearer sesame"}}
        yield str(index), {"models.json": models, "head.json": headers | head, "request.json": body}


def hub_seeds():
    """Gives (name, parts). The length of a repository's name says what is needed of it: 3 text, 4 weights."""

    def parts(name, *answers):
        answers = [("200 OK", {"sha": "a" * 40}), *answers]
        heads = {f"{index}.head": f"HTTP/1.1 {head}\r\n" for index, (head, _) in enumerate(answers)}
        return {"name": name} | heads | {f"{index}.json": body for index, (_, body) in enumerate(answers)}

    def listing(*paths, size=2):
        return [{"type": "file", "path": path, "size": size, "oid": "b", "lfs": {"oid": "c"}} for path in paths]

    file = ("200 OK", "{}")
    ggufs = listing("m-Q4_K_M.gguf", "mmproj.gguf", *(f"Q8_0/m-Q8_0-0000{part}-of-00002.gguf" for part in (1, 2)))
    yield "default", parts("a/bc", ("200 OK", ggufs), file)
    yield "parts", parts("a/bc:q8_0", ("200 OK", ggufs), file, file)
    moved = ("302 Found\r\nLocation: https://files.invalid/x?y", "")
    yield (
        "resumed",
        parts("a/bc", ("200 OK", ggufs), moved, ("200 OK", "{"), ("206\r\nContent-Range: bytes 1-1/2", "}")),
    )
    busy = ("429\r\nRetry-After: 2\r\nX-Error-Message: Wait\r\nX-Error-Code: GatedRepo", "")
    folder = listing("config.json", "tokenizer.json", "1_Pooling/config.json", "model.safetensors")
    paged = ('200 OK\r\nLink: <https://hub.invalid/next>; rel="next"', folder[:2])
    yield "pages", parts("a/bc", busy, paged, ("200 OK", folder[2:]), *[file] * 4)
    yield "text", parts("a/b", ("200 OK", folder), *[file] * 3)
    index = json.dumps({"weight_map": {"x": "1.safetensors"}}, separators=(",", ":"))
    shards = folder[:2] + listing("1.safetensors") + listing("model.safetensors.index.json", size=len(index))
    yield "shards", parts("a/bc", ("200 OK", shards), ("200 OK", index), *[file] * 3, ("200 OK", index))
