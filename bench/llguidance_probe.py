"""python -m bench.llguidance_probe: llguidance behind the lines of grammar_probe.cpp, but with "texts" to tokenise.

With the path of Llama 3's vocabulary as its argument, it only prints the first of those lines.
"""

import ctypes
import json
import sys
from time import perf_counter_ns
from typing import Any

from llguidance import LLMatcher, LLTokenizer

# Llama 3's ids are the ranks of its merges, so the tokens and this pattern make the whole tokenizer.
_SPLIT = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_ORDINARY_TOKENS = 128_000


def read_vocabulary(path: str) -> list[str]:
    from gguf import GGUFReader

    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    others = [byte for byte in range(256) if byte not in printable]
    byte_of = {chr(byte): byte for byte in printable} | {chr(256 + at): byte for at, byte in enumerate(others)}
    spellings = GGUFReader(path).fields["tokenizer.ggml.tokens"].contents()
    return [bytes(map(byte_of.__getitem__, text)).hex() * (at < _ORDINARY_TOKENS) for at, text in enumerate(spellings)]


def answer(tokenizer: Any, line: str) -> dict[str, Any]:
    request = json.loads(line)
    schema = json.dumps(request["schema"])
    mask = (ctypes.c_uint32 * ((tokenizer.vocab_size + 31) // 32))()
    address, size = ctypes.addressof(mask), ctypes.sizeof(mask)
    replays = []
    for text in request["texts"]:
        tokens = tokenizer.tokenize_str(text)
        started = perf_counter_ns()
        matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(schema))
        compile_ns = perf_counter_ns() - started
        times = []
        for token in tokens:
            started = perf_counter_ns()
            matcher.unsafe_compute_mask_ptr(address, size)
            matcher.consume_token(token)
            times.append(perf_counter_ns() - started)
        replays.append(
            {"tokens": tokens, "token_ns": times, "matches": matcher.is_accepting() and not matcher.is_error()}
        )
    return {"compile_ns": compile_ns, "replays": replays}


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps(read_vocabulary(sys.argv[1])))
        return
    pieces = [bytes.fromhex(piece) for piece in json.loads(input())]
    tokenizer = LLTokenizer.from_tiktoken(
        encoder={piece: at for at, piece in enumerate(pieces) if piece},
        special_tokens={f"<|{at}|>": at for at, piece in enumerate(pieces) if not piece},
        pattern=_SPLIT,
        eos_token=_ORDINARY_TOKENS + 1,
    )
    print("{}")
    for line in sys.stdin:
        print(json.dumps(answer(tokenizer, line)))


if __name__ == "__main__":
    main()
