"""The real vocabularies that come with llama.cpp's source, as GGUF, as a folder, and as `lodger quantize` writes them.

Beside each GGUF file are texts and the ids that the model's own tokenizer gave them. The folder's tokenizer.json is
rebuilt from the file's tokens with the family's pipeline, must give those ids too, and then judges random texts.
"""

import subprocess
import unicodedata

import gguf
import pytest
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers
from tokenizers import pre_tokenizers as pre

from tests.support.peer_files import peer_models, read_metadata
from tests.support.random_models import RandomModel
from tests.text.tokenizer_support import NAMED_PIPELINES, SPECIAL, opened, random_texts, save_folder

pytestmark = pytest.mark.slow

MARK_SPACES = normalizers.Replace(" ", "▁")
LEGACY = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])
# For each file, what its random texts hold beside the usual fragments.
VOCABULARIES = {
    "llama-bpe": ["<|begin_of_text|>", "<|eot_id|>", " Việt", " việc"],
    "qwen2": ["<|im_start|>", "<|im_end|>", "[PAD151646]"],
    "qwen35": ["<|im_start|>", "<|im_end|>"],
    "llama-spm": ["<s>", "</s>"],
    "phi-3": ["<s>", "</s>", "<|user|>", "<|end|>", "<|endoftext|>", "[PAD32011]"],
    "gemma-4": ["<bos>", "<|turn>", "<|channel>", '<|"|>', "<table>", "> </", "\n" * 33, " " * 33],
}


def published_ids(path):
    separator = "\n__ggml_vocab_test__\n"
    texts = path.with_suffix(".gguf.inp").read_bytes().decode().removesuffix(separator).split(separator)
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    assert len(texts) > 40
    return [(text, [int(word) for word in line.split()]) for text, line in zip(texts, lines, strict=True)]


def merges_by_score(vocabulary, scores):
    """Every way to cut a token into two, the best-scored token first."""
    cuts = [(token[:at], token[at:]) for token in vocabulary for at in range(1, len(token))]
    merges = [(left, right) for left, right in cuts if left in vocabulary and right in vocabulary]
    return sorted(merges, key=lambda pair: -scores[vocabulary["".join(pair)]])


def rebuilt(name, keys):
    tokens, types = keys["tokens"], keys["token_type"]
    vocabulary = {token: index for index, token in enumerate(tokens) if token != f"[PAD{index}]"}
    if keys["model"] == "llama":
        merges = merges_by_score(vocabulary, keys["scores"])
    else:
        merges = [tuple(merge.split(" ")) for merge in keys["merges"]]
    if keys["model"] == "gpt2":
        (row,) = (row for names, row in NAMED_PIPELINES.items() if keys["pre"] in names.split())
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=row[2]))
        tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = row[0], row[1], decoders.ByteLevel()
    else:
        tokenizer = Tokenizer(models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
        decoder = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        if name == "gemma-4":
            tokenizer.normalizer, tokenizer.pre_tokenizer = MARK_SPACES, pre.Split(" ", "merged_with_previous")
        else:
            tokenizer.normalizer = LEGACY
            decoder.append(decoders.Strip(" ", 1))
        tokenizer.decoder = decoders.Sequence(decoder)
    kinds = (gguf.TokenType.CONTROL, gguf.TokenType.UNKNOWN, gguf.TokenType.USER_DEFINED)
    for token in (token for token, kind in zip(tokens, types, strict=True) if kind in kinds and token in vocabulary):
        rstrip = name == "phi-3" and token not in ("<unk>", "<s>", "<|endoftext|>")
        special = (name, token) != ("phi-3", "</s>")
        tokenizer.add_tokens([AddedToken(token, rstrip=rstrip, normalized=False, special=special)])
    return tokenizer


def quantized(lodger_bin, folder, size):
    """A GGUF file of the least model that can have the tokenizer in `folder`."""
    model = RandomModel("least", 2, 1, 1, 2, 2, vocabulary=size, layers=1, tied=True)
    source = model.write(folder / "model")
    (source / "tokenizer.json").write_bytes((folder / "tokenizer.json").read_bytes())
    (source / "tokenizer_config.json").write_text("{}")
    subprocess.run([lodger_bin, "quantize", source, folder / "own.gguf", "--quant", "F16"], check=True, timeout=120)
    return folder / "own.gguf"


@pytest.mark.parametrize("name", VOCABULARIES)
def test_ids_equal_those_of_the_reference(lodger_bin, lodger_lib, tmp_path, name):
    path = peer_models() / f"ggml-vocab-{name}.gguf"
    keys = {key.removeprefix("tokenizer.ggml."): value for key, value in read_metadata(path).items()}
    tokenizer = rebuilt(name, keys)
    cases = []
    for text, ids in published_ids(path):
        # That file's ids were made without the NFC of Transformers' Qwen3_5Tokenizer.
        if name == "qwen35" and not unicodedata.is_normalized("NFC", text):
            continue
        assert tokenizer.encode(text).ids == ids, ascii(text)
        cases.append((text, 0, ids))
    for index, text in enumerate(random_texts(2, 1000, VOCABULARIES[name])):
        trusted = index % 4 != 0
        tokenizer.encode_special_tokens = not trusted
        cases.append((text, SPECIAL * trusted, tokenizer.encode(text).ids))

    folder = save_folder(tokenizer, tmp_path)
    for form in (path, folder, quantized(lodger_bin, folder, len(keys["tokens"]))):
        with opened(lodger_lib, form) as lodger:
            for text, flags, ids in cases:
                assert lodger.encode(text, flags) == ids, f"{form.name}: {text!a}"
                assert lodger.decode(ids).decode() == tokenizer.decode(ids, skip_special_tokens=False), ascii(text)
