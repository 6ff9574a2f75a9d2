"""Lodger gives the same ids and text as `tokenizers`, which runs beside it."""

import functools
import itertools
import json
import subprocess

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre

from tests.support.random_models import RandomModel
from tests.text.tokenizer_support import (
    ADD_BOS,
    BYTES,
    DIGITS,
    GPT2,
    NAMED_PIPELINES,
    SPECIAL,
    opened,
    random_texts,
    save_folder,
    save_gguf,
    steps,
)

CONTROL = ["<unk>", "<s>", "</s>"]
ADDED = ["<think>", "<think>!"]
SPELLINGS = [*CONTROL, *ADDED, "<s", "s>"]
BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
MARK_SPACES = normalizers.Replace(" ", "▁")
LEGACY = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])


@functools.cache
def trained(byte_level):
    """Trained without splitting, so that tokens span every kind of word boundary and a wrong split shows."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = BYTES if byte_level else pre.Metaspace(split=False)
    alphabet = {"initial_alphabet": pre.ByteLevel.alphabet()} if byte_level else {"limit_alphabet": 130}
    trainer = trainers.BpeTrainer(vocab_size=1500, max_token_length=12, show_progress=False, **alphabet)
    tokenizer.train_from_iterator(random_texts(0, 1500), trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return sorted(model["vocab"], key=model["vocab"].get), [tuple(pair) for pair in model["merges"]]


def assemble(tokens, merges, normalizer, pre_tokenizer, decoder, **options):
    tokenizer = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, merges, **options))
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, pre_tokenizer, decoder
    tokenizer.add_special_tokens(CONTROL)
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in ADDED])
    return tokenizer


def byte_level(normalizer=None, pre_tokenizer=GPT2, ignore_merges=False):
    tokens, merges = trained(True)
    # Without some merges, there are tokens that only ignore_merges reaches.
    merges = [pair for rank, pair in enumerate(merges) if rank % 10]
    return assemble(tokens, merges, normalizer, pre_tokenizer, decoders.ByteLevel(), ignore_merges=ignore_merges)


def sentence_piece(normalizer, pre_tokenizer, strip=True, byte_tokens=BYTE_TOKENS, **options):
    tokens, merges = trained(False)
    decoder = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()] + [decoders.Strip(" ", 1)] * strip
    options = {"unk_token": "<unk>", "byte_fallback": True, "fuse_unk": True} | options
    tokens = CONTROL + byte_tokens + tokens
    return assemble(tokens, merges, normalizer, pre_tokenizer, decoders.Sequence(decoder), **options)


def assert_same(library, path, tokenizer, count=100, extra=SPELLINGS, decoding=True):
    with opened(library, path) as lodger:
        for index, text in enumerate(random_texts(1, count, extra)):
            trusted = index % 4 != 0
            tokenizer.encode_special_tokens = not trusted
            ids = tokenizer.encode(text, add_special_tokens=False).ids
            assert lodger.encode(text, SPECIAL * trusted) == ids, ascii(text)
            if decoding:
                expected = tokenizer.decode(ids, skip_special_tokens=False)
                assert lodger.decode(ids).decode(errors="replace") == expected, ascii(text)


def test_smollm_gives_the_same_ids_from_its_folder_and_from_gguf(lodger_lib, smollm, tmp_path):
    tokenizer = Tokenizer.from_file(str(smollm / "tokenizer.json"))
    for path in (smollm, save_gguf(tokenizer, tmp_path, "smollm")):
        assert_same(lodger_lib, path, tokenizer, 500, ["<|im_start|>", "<|im_end|>", "<|im_", "<repo_name>"])


@pytest.mark.parametrize("names", NAMED_PIPELINES)
def test_real_pipelines_give_the_same_ids_from_a_folder_and_by_their_gguf_names(lodger_lib, tmp_path, names):
    tokenizer = byte_level(*NAMED_PIPELINES[names])
    assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer)
    for name in names.split():
        assert_same(lodger_lib, save_gguf(tokenizer, tmp_path, name), tokenizer)


@pytest.mark.parametrize("behavior", ["isolated", "removed", "merged_with_previous", "merged_with_next", "contiguous"])
def test_splits_treat_delimiters_in_the_same_way(lodger_lib, tmp_path, behavior):
    patterns = [" ", Regex(r"[\s.]|a+"), Regex(r"\d*")]
    splits = [pre.Split(pattern, behavior, invert) for pattern in patterns for invert in (False, True)]
    for split in [*splits, pre.Punctuation(behavior)]:
        tokenizer = byte_level(None, steps(split, BYTES))
        assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer, 50)


@pytest.mark.parametrize(
    "split",
    [
        r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s+",
        r"[^\r\n\p{L}\p{N}]?(?:\p{L}\p{M}*(?: \p{L}\p{M}*)*)+|\s{4}(?!\S)|\s{1,2}",
        r" ?[^(\s|[.,!?…。，、।۔،])]+",
        r"(?=(\d{3})+(?!\d))",
        r"\p{N}{1,3}+|a{2}?b|\P{L}{,2}?\.|\D{5,}?",
        r"a*+a|(?>ab|a)c|\p{Lu}.*?\p{Ll}",
        r"^\S|\S$|\A..|..\z|^\s|[\x20\u3000\x{1F642}\t-]{2}",
        pre.ByteLevel(add_prefix_space=True),
        pre.Sequence([DIGITS, pre.ByteLevel(add_prefix_space=True)]),
        pre.Sequence([pre.WhitespaceSplit(), pre.Digits(), BYTES]),
    ],
    ids=lambda split: split[:12] if isinstance(split, str) else type(split).__name__,
)
def test_other_patterns_and_pre_tokenizers_split_in_the_same_places(lodger_lib, tmp_path, split):
    tokenizer = byte_level(None, steps(split, BYTES) if isinstance(split, str) else split)
    assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer)


@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.NFD(),
        normalizers.NFKC(),
        normalizers.NFKD(),
        normalizers.Lowercase(),
        normalizers.Strip(left=False),
        normalizers.Replace(Regex(r"\s+"), " "),
        normalizers.Sequence([normalizers.Strip(), normalizers.NFC(), normalizers.Replace("a", ""), LEGACY]),
    ],
    ids=lambda normalizer: type(normalizer).__name__,
)
def test_normalizers_agree_also_beside_normalized_added_tokens(lodger_lib, tmp_path, normalizer):
    first = pre.Metaspace(prepend_scheme="first", split=False)
    for tokenizer in (byte_level(normalizer), sentence_piece(normalizer, first)):
        tokenizer.add_tokens([AddedToken("Ｆi\u0301n", normalized=True)])
        tokenizer.add_special_tokens([AddedToken("<End>", normalized=True, special=True)])
        extra = [*SPELLINGS, "Ｆi\u0301n", "Fín", "ｆi\u0301n", "<End>", "<end>", " <End>"]
        assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer, extra=extra, decoding=False)


@pytest.mark.parametrize(("special", "normalized"), list(itertools.product([False, True], repeat=2)))
def test_added_tokens_take_up_spaces_and_respect_words(lodger_lib, tmp_path, special, normalized):
    flags = list(itertools.product([False, True], repeat=3))
    added = [
        AddedToken(f"[{n}]", lstrip=left, rstrip=right, single_word=word, special=special, normalized=normalized)
        for n, (left, right, word) in enumerate(flags)
    ]
    for tokenizer in (byte_level(normalizers.NFC()), sentence_piece(LEGACY, None)):
        tokenizer.add_tokens([*added, AddedToken("\n\n", normalized=normalized), AddedToken("]a", normalized=False)])
        extra = [" ", *(token.content for token in added)]
        # Lodger decodes a control token to its spelling, and `tokenizers` to its normalised form.
        decoding = not (special and normalized)
        assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer, 200, extra, decoding)


@pytest.mark.parametrize("prefix", [True, False])
def test_sentencepiece_gives_the_same_ids_by_merges_and_by_scores(lodger_lib, tmp_path, prefix):
    tokenizer = sentence_piece(LEGACY if prefix else MARK_SPACES, None, strip=prefix)
    assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer, 200)
    scores = [-float(index) for index in range(tokenizer.get_vocab_size())]
    assert_same(lodger_lib, save_gguf(tokenizer, tmp_path, "default", scores), tokenizer, 200)


def test_gemmas_runs_of_spaces_are_found_as_sentencepiece_finds_them(lodger_lib, tmp_path):
    tokenizer = sentence_piece(MARK_SPACES, pre.Split(" ", "merged_with_previous"), strip=False)
    tokenizer.add_tokens([AddedToken("▁" * count, normalized=True) for count in (2, 3, 4)])
    tokenizer.add_tokens([AddedToken("\n" * count, normalized=False) for count in (1, 2)])
    scores = [-float(index) for index in range(tokenizer.get_vocab_size())]
    assert_same(lodger_lib, save_gguf(tokenizer, tmp_path, "default", scores), tokenizer, 300, [*SPELLINGS, " ", "▁"])


@pytest.mark.parametrize("scheme", ["always", "first", "never"])
@pytest.mark.parametrize("split", [True, False])
def test_metaspace_puts_spaces_in_the_same_places(lodger_lib, tmp_path, scheme, split):
    metaspace = pre.Metaspace(prepend_scheme=scheme, split=split)
    for pre_tokenizer in (metaspace, steps(pre.Punctuation("removed"), metaspace)):
        tokenizer = sentence_piece(None, pre_tokenizer, strip=scheme != "never")
        assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer)


@pytest.mark.parametrize(
    "options",
    [
        {"byte_fallback": False},
        {"byte_fallback": False, "fuse_unk": False},
        {"byte_tokens": BYTE_TOKENS[:0xE0]},
    ],
    ids=["fused", "separate", "some bytes"],
)
def test_characters_outside_the_vocabulary_become_the_unknown_token(lodger_lib, tmp_path, options):
    tokenizer = sentence_piece(LEGACY, None, **options)
    assert_same(lodger_lib, save_folder(tokenizer, tmp_path), tokenizer)


def test_bos_comes_from_the_post_processor(lodger_lib, tmp_path):
    tokenizer = byte_level()
    template = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])
    for processor in (processors.ByteLevel(), template, processors.Sequence([processors.ByteLevel(), template])):
        tokenizer.post_processor = processor
        with opened(lodger_lib, save_folder(tokenizer, tmp_path)) as lodger:
            assert lodger.encode("the fox", ADD_BOS) == tokenizer.encode("the fox").ids


@pytest.mark.parametrize(
    ("special", "config", "refusal"),
    [(True, {}, ""), (False, {}, "302 tokens on a model of 301"), (True, {"pad_token": "<image>"}, "token_id 301")],
)
def test_quantize_leaves_out_only_an_unnamed_control_token_that_has_no_row(
    lodger_bin, lodger_lib, tmp_path, special, config, refusal
):
    folder = RandomModel("least", 2, 1, 1, 2, 2, vocabulary=301, layers=1).write(tmp_path)
    tokenizer, longer = (Tokenizer.from_file(str(folder / "tokenizer.json")) for _ in range(2))
    longer.add_tokens([AddedToken("<image>", special=special)])
    (save_folder(longer, folder) / "tokenizer_config.json").write_text(json.dumps(config))
    command = [lodger_bin, "quantize", folder, folder / "out.gguf", "--quant", "F16"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, refusal in done.stderr) == (1 if refusal else 0, True), done.stderr
    if not refusal:
        assert_same(lodger_lib, folder / "out.gguf", tokenizer, 50, ["<s>", "<image>"])


CLASSES = [
    r"\p{L}",
    r"\p{Lu}",
    r"\p{Ll}",
    r"[\p{Lt}\p{Lm}\p{M}]",
    r"\p{N}",
    r"\d",
    r"\p{P}",
    r"\p{S}",
    r"\s",
    "(?i:[b-z])",
]
PROPERTIES = {
    **{pattern: {"pre_tokenizer": steps(pre.Split(Regex(pattern), "removed"), BYTES)} for pattern in CLASSES},
    "Digits": {"pre_tokenizer": steps(DIGITS, BYTES)},
    "Punctuation": {"pre_tokenizer": steps(pre.Punctuation(), BYTES)},
    **{name: {"normalizer": getattr(normalizers, name)()} for name in ("NFC", "NFD", "NFKC", "NFKD", "Lowercase")},
    "BertNormalizer": {"normalizer": normalizers.BertNormalizer()},
    "single_word": {"added": AddedToken("a", single_word=True)},
    "rstrip": {"added": AddedToken("a", rstrip=True)},
}


@pytest.mark.parametrize("name", PROPERTIES)
@pytest.mark.parametrize("stride", [37, pytest.param(1, marks=pytest.mark.slow)])
def test_code_points_have_the_same_properties(lodger_lib, tmp_path, name, stride):
    # "a" merges with the first byte of the next character unless there is a split between them.
    alphabet = sorted(pre.ByteLevel.alphabet())
    tokens, merges = alphabet + ["a" + letter for letter in alphabet], [("a", letter) for letter in alphabet]
    setting = PROPERTIES[name]
    tokenizer = assemble(tokens, merges, setting.get("normalizer"), setting.get("pre_tokenizer", BYTES), None)
    tokenizer.add_tokens([setting["added"]] if "added" in setting else [])
    # The other planes are unassigned or private throughout.
    codes = [*range(0xD800), *range(0xE000, 0x34000), *range(0xE0000, 0xE0200), 0xF0000, 0x10FFFF][::stride]
    # Marks of the highest and lowest class show a character's own combining class.
    form = "a{0}\0a\u0345{0}\u0334\0" if name.startswith("NF") else "a{0}\0"
    with opened(lodger_lib, save_folder(tokenizer, tmp_path)) as lodger:
        for start in range(0, len(codes), 256):
            text = "".join(form.format(chr(code)) for code in codes[start : start + 256])
            assert lodger.encode(text) == tokenizer.encode(text).ids, f"from U+{codes[start]:04X}"
