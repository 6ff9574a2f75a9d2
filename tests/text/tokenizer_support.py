"""Random text, the pipelines of real models, and both tokenizers behind the same calls."""

import ctypes
import json
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import gguf
from tokenizers import Regex, Tokenizer, normalizers
from tokenizers import pre_tokenizers as pre

from tests.support.native import Model

SPECIAL, ADD_BOS = 1, 2


class Lodger(Model):
    def encode(self, text: str | bytes, flags: int = SPECIAL) -> list[int]:
        data = text.encode() if isinstance(text, str) else text
        result = self._result("lodger_tokenize", data, ctypes.c_uint64(len(data)), ctypes.c_uint32(flags))
        return memoryview(result).cast("i").tolist()

    def decode(self, ids: Sequence[int]) -> bytes:
        array = (ctypes.c_int32 * len(ids))(*ids)
        return self._result("lodger_detokenize", array, ctypes.c_uint64(len(ids)), ctypes.c_uint32(SPECIAL))


@contextmanager
def opened(library: Path, path: Path) -> Iterator[Lodger]:
    model = Lodger(library, path, {})
    try:
        yield model
    finally:
        model.release()


def save_folder(tokenizer: Tokenizer, folder: Path) -> Path:
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


@contextmanager
def write_gguf(path: Path, architecture: str) -> Iterator[gguf.GGUFWriter]:
    writer = gguf.GGUFWriter(path, architecture)
    yield writer
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def save_gguf(tokenizer: Tokenizer, folder: Path, name: str, scores: list[float] | None = None) -> Path:
    """A file with a vocabulary and no tensors: SentencePiece if there are scores, and otherwise byte-level."""
    tokens = [tokenizer.id_to_token(index) for index in range(tokenizer.get_vocab_size())]
    types = [gguf.TokenType.BYTE if token.startswith("<0x") else gguf.TokenType.NORMAL for token in tokens]
    for index, token in tokenizer.get_added_tokens_decoder().items():
        types[index] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
        # The converter writes Gemma's runs of spaces with spaces.
        tokens[index] = token.content.replace("▁", " ")
    path = folder / "vocabulary.gguf"
    with write_gguf(path, "llama") as writer:
        writer.add_tokenizer_model("llama" if scores else "gpt2")
        writer.add_tokenizer_pre(name)
        writer.add_token_list(tokens)
        writer.add_token_types(types)
        if scores:
            writer.add_token_scores(scores)
            writer.add_add_space_prefix(tokenizer.normalizer.normalize_str("a") != "a")
        else:
            writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    return path


WORDS = [
    "the quick Brown FOX camelCase HTTPServer a b ab abc aaa x_y 0 12 345 6789012 3.14 1,000 / // . ... ! ?! -",
    "'s 'S 't 're 'RE 've 'm 'll 'Ll 'd 'ſ ' \" ( ) [ ] { } < > <| |> $ + = ^ ` ~ \\ # _ — … “ 。 ！",
    "é e\u0301 \u0301 \u0323\u0307 \u0338 Å \u212b ß İ Σ ǅ ʰ ﬁ ㍿ ² ½ Ⅷ ٣ ３ ⓐ",
    "привет мир 中文 日本語 かな カナ ｶﾞ",
    "한국어 \u1112\u1161\u11ab \u11a8 हिन्दी ไทย עברית 🙂 👩\u200d👧 ▁ ▁▁ Ġ \ufeff \ufffd \0 \x04 \x1c \x7f \xad",
]
BLANKS = [*" " * 4, "  ", "    ", "\n", "\n\n", "\r\n", "\r", "\t", " \n", "\x0b", "\x85", "\xa0", "\u2028", "\u3000"]
FRAGMENTS = [*" ".join(WORDS).split(" "), *BLANKS]


def random_texts(seed: int, count: int, extra: Sequence[str] = ()) -> list[str]:
    generator = random.Random(seed)

    def part() -> str:
        choice = generator.random()
        if choice < 0.25 and extra:
            return generator.choice(extra)
        if choice < 0.9:
            return generator.choice(FRAGMENTS)
        code = generator.randrange(generator.choice([0x80, 0x800, 0x3400, 0x20000, 0x110000]))
        return " " if 0xD800 <= code < 0xE000 else chr(code)

    return ["".join(part() for _ in range(generator.choice([0, 1, 2, 3, 5, 10, 20, 40]))) for _ in range(count)]


CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"|\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
LLAMA3 = CONTRACTIONS + "|" + LEAD + r"\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*" + SPACES
QWEN2 = LLAMA3.replace("{1,3}", "")
QWEN35 = CONTRACTIONS + "|" + LEAD + r"[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*" + SPACES
TEKKEN = f"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*" + r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*" + SPACES
GPT4O = (
    f"{LEAD}{UPPER}*{LOWER}+{CONTRACTIONS}?|{LEAD}{UPPER}+{LOWER}*{CONTRACTIONS}?"
    + r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*"
    + SPACES
)
DEEPSEEK_V3 = (
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*"""
    + SPACES
)
DEEPSEEK_ASIAN = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"
DEEPSEEK_SIGNS = "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+"
DEEPSEEK_LETTERS = (
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293\u0295-\u02af\u0370-\u0373"
    "\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f"
    "\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77"
    "\u1d79-\u1d9a\u1e00-\u1f15\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d"
    "\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb\u1fe0-\u1fec\u1ff2-\u1ff4"
    "\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139"
    "\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d"
    "\ua680-\ua69b\ua722-\ua76f\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a"
    "\uff41-\uff5a\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943]+"
)

BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
GPT2 = pre.ByteLevel(add_prefix_space=False)
DIGITS = pre.Digits(individual_digits=True)
NFC = normalizers.NFC()


def steps(*parts: str | pre.PreTokenizer) -> pre.PreTokenizer:
    return pre.Sequence([pre.Split(Regex(part), "isolated") if isinstance(part, str) else part for part in parts])


# Values of tokenizer.ggml.pre, with the normaliser, pre-tokeniser and ignore_merges of the models that have them.
NAMED_PIPELINES = {
    "gpt-2 phi-2": (None, GPT2, False),
    "olmo mpt": (NFC, GPT2, False),
    "smollm starcoder refact": (None, steps(DIGITS, GPT2), False),
    "command-r": (NFC, steps(DIGITS, GPT2), False),
    "falcon": (None, steps(pre.Punctuation("contiguous"), GPT2, pre.Digits(), "[0-9][0-9][0-9]"), False),
    "llama-bpe llama3 llama-v3 lfm2 glm4": (None, steps(LLAMA3, BYTES), True),
    "dbrx smaug-bpe": (None, steps(LLAMA3, BYTES), False),
    "qwen2 deepseek-r1-qwen": (NFC, steps(QWEN2, BYTES), False),
    "stablelm2": (None, steps(QWEN2, BYTES), False),
    "qwen35": (NFC, steps(QWEN35, BYTES), False),
    "tekken": (None, steps(TEKKEN, BYTES), True),
    "gpt-4o llama4": (None, steps(GPT4O, BYTES), True),
    "deepseek-llm": (
        None,
        steps("[\r\n]", DEEPSEEK_LETTERS, DEEPSEEK_SIGNS, r"\s+$", DEEPSEEK_ASIAN, DIGITS, BYTES),
        False,
    ),
    "deepseek-coder": (None, steps("[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", DEEPSEEK_ASIAN, DIGITS, BYTES), False),
    "deepseek-v3": (
        None,
        steps(r"\p{N}{1,3}", "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+", DEEPSEEK_V3, BYTES),
        False,
    ),
}
