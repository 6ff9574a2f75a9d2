"""WordPiece gives the same ids and text as `tokenizers`, on BERT's real vocabularies."""

import functools
import json

import gguf
import pytest
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from tokenizers import Tokenizer, decoders, normalizers

from tests.conftest import unavailable
from tests.text.tokenizer_support import SPECIAL, opened, random_texts, save_folder, write_gguf

UNCASED, CASED = "sentence-transformers/all-MiniLM-L6-v2", "google-bert/bert-base-cased"
EXTRA = ["[SEP]", "[MASK]", "[sep]", "##", "##ing", "unaffable", "Tokenization", "naïve", "don't", "x" * 50, "\u200b"]


@functools.cache
def published(repository):
    path = try_to_load_from_cache(repository, "tokenizer.json")
    try:
        return path if isinstance(path, str) else hf_hub_download(repository, "tokenizer.json")
    except Exception as error:  # the hub's client and its HTTP library share no base class
        unavailable(f"{repository} could not be downloaded: {error}")


def reference(repository):
    tokenizer = Tokenizer.from_file(published(repository))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def save_as_converter(tokenizer, folder, says_case):
    """llama.cpp's converter marks the tokens that begin a word. Its older files do not say whether case matters."""
    control = tokenizer.get_added_tokens_decoder()
    tokens = [tokenizer.id_to_token(index) for index in range(tokenizer.get_vocab_size())]
    marked = [token[2:] if token.startswith("##") else "▁" + token for token in tokens]
    with write_gguf(folder / "bert.gguf", "bert") as writer:
        writer.add_tokenizer_model("bert")
        writer.add_token_list([tokens[index] if index in control else token for index, token in enumerate(marked)])
        kinds = gguf.TokenType
        writer.add_token_types([kinds.CONTROL if index in control else kinds.NORMAL for index in range(len(tokens))])
        if says_case:
            writer.add_bool("tokenizer.ggml.normalizer.lowercase", tokenizer.normalizer.lowercase)
    return folder / "bert.gguf"


def assert_same_pieces(library, path, tokenizer, count):
    with opened(library, path) as lodger:
        for index, text in enumerate(random_texts(1, count, EXTRA)):
            trusted = index % 2
            tokenizer.encode_special_tokens = not trusted
            ids = tokenizer.encode(text, add_special_tokens=False).ids
            assert lodger.encode(text, SPECIAL * trusted) == ids, ascii(text)
            assert lodger.decode(ids).decode() == tokenizer.decode(ids, skip_special_tokens=False), ascii(text)


@pytest.mark.parametrize("repository", [UNCASED, CASED])
def test_berts_vocabularies_give_the_same_ids_from_a_folder_and_from_gguf(lodger_lib, tmp_path, repository):
    tokenizer = reference(repository)
    with open(published(repository), "rb") as file:
        (tmp_path / "tokenizer.json").write_bytes(file.read())
    assert_same_pieces(lodger_lib, tmp_path, tokenizer, 1000)
    for says_case in (True, False):
        assert_same_pieces(lodger_lib, save_as_converter(tokenizer, tmp_path, says_case), tokenizer, 300)


@pytest.mark.parametrize(
    "options",
    [
        {"clean_text": False},
        {"handle_chinese_chars": False},
        {"strip_accents": False},
        {"strip_accents": True, "lowercase": False},
    ],
    ids=json.dumps,
)
def test_each_option_of_the_normalizer_acts(lodger_lib, tmp_path, options):
    tokenizer = reference(CASED)
    tokenizer.normalizer = normalizers.BertNormalizer(**options)
    tokenizer.decoder = decoders.WordPiece(cleanup=False)
    tokenizer.model.max_input_chars_per_word = 7
    tokenizer.add_tokens(["Naïve"])
    assert_same_pieces(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer, 300)
