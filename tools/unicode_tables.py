#!/usr/bin/env python3
"""Writes the tables in src/text/unicode. Needs `pip install unicodedata2==16.0.0 tokenizers`.

Lodger must give the ids that `tokenizers` gives, and the parts of that library follow different versions of Unicode.
In release 0.23 its regular expressions follow 16, its digits and lower case 17, its normal forms 9 and its
punctuation and BERT's classes 8. So general categories come from unicodedata2, and everything else is read off
`tokenizers` itself.
"""

import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

ucd = importlib.import_module("unicodedata2")
tokenizers = importlib.import_module("tokenizers")

UNICODE_VERSION = "16.0.0"
FOLDER = Path(__file__).resolve().parent.parent / "src" / "text" / "unicode"
# In the order of unicode::Category.
CATEGORIES = "Lu Ll Lt Lm Lo Mn Mc Me Nd Nl No Pc Pd Ps Pe Pi Pf Po Sm Sc Sk So Zs Zl Zp Cc Cf Cs Co Cn"
NUMERIC, PUNCTUATION = 0x20, 0x40
HANGUL = range(0xAC00, 0xD7A4)  # composed by arithmetic
# No later plane holds a digit, a punctuation mark, a cased letter or a decomposition.
PROBED = [code for code in range(1, 0x30000) if not 0xD800 <= code < 0xE000 and code not in HANGUL]


def mapping(convert: Callable[[str], str]) -> dict[int, str]:
    """The characters that `convert` changes. NUL keeps neighbours from affecting each other."""
    results = convert("\0".join(map(chr, PROBED))).split("\0")
    return {code: result for code, result in zip(PROBED, results, strict=True) if result != chr(code)}


def isolated(pre_tokenizer: object) -> set[int]:
    """The characters that a pre-tokeniser makes words of their own."""
    split = getattr(pre_tokenizer, "pre_tokenize_str")  # noqa: B009
    words = split("".join("aa" + chr(code) for code in PROBED) + "aa")
    return {ord(word) for word, _ in words if len(word) == 1}


def runs(values: Iterable[int]) -> list[int]:
    """`first code << 8 | value` for each run of equal values."""
    result: list[int] = []
    for code, value in enumerate(values):
        if not result or result[-1] & 0xFF != value:
            result.append(code << 8 | value)
    return result


def array(kind: str, name: str, values: Iterable[int]) -> str:
    lines = [f"constexpr {kind} {name}[] = {{", ""]
    for value in values:
        if len(lines[-1]) > 104:
            lines.append("")
        lines[-1] += f"{value:#x},"
    return "\n".join([*lines, "};\n"])


def string_map(name: str, table: dict[int, str]) -> str:
    """Sorted keys, and where each one's UTF-8 starts in a common text."""
    text = b""
    starts = [0]
    for code in sorted(table):
        text += table[code].encode()
        starts.append(len(text))
    escaped = "".join(f"\\x{byte:02x}" for byte in text)
    literal = "\n".join(f'"{escaped[at : at + 116]}"' for at in range(0, len(escaped), 116))
    return (
        array("char32_t", f"{name}Keys", sorted(table))
        + array("uint16_t", f"{name}Starts", starts)
        + f"constexpr char {name}Text[] =\n{literal};\n"
        + f"constexpr StringMap {name} = {{{name}Keys, {name}Starts, {name}Text}};\n"
    )


def bert_classes() -> Iterable[int]:
    """For each code, a unicode::BertClass."""
    clean, ideographs, accents = (
        tokenizers.normalizers.BertNormalizer(step == 0, step == 1, step == 2, False).normalize_str for step in range(3)
    )
    for code in range(sys.maxunicode + 1):
        text = "a" if 0xD800 <= code < 0xE000 else chr(code)
        found = [not clean(text), clean(text) != text, ideographs(text) != text, not accents(text)]
        yield found.index(True) + 1 if any(found) else 0


def character_tables() -> list[str]:
    numeric = isolated(tokenizers.pre_tokenizers.Digits(individual_digits=True))
    punctuation = isolated(tokenizers.pre_tokenizers.Punctuation())
    index = {name: number for number, name in enumerate(CATEGORIES.split())}
    properties = (
        index[ucd.category(chr(code))] | NUMERIC * (code in numeric) | PUNCTUATION * (code in punctuation)
        for code in range(sys.maxunicode + 1)
    )
    lower = mapping(tokenizers.normalizers.Lowercase().normalize_str)
    # Case pairs newer than this Python are one to one, so the inverse of `lower` supplies them.
    upper = {ord(small): chr(code) for code, small in lower.items() if chr(code).lower() == chr(code)}
    upper |= mapping(str.upper)
    return [
        array("uint32_t", "kPropertyRuns", runs(properties)),
        array("uint32_t", "kBertClassRuns", runs(bert_classes())),
        string_map("kLower", lower),
        string_map("kUpper", upper),
    ]


def normalization_tables() -> list[str]:
    nfd = tokenizers.normalizers.NFD().normalize_str
    nfc = tokenizers.normalizers.NFC().normalize_str
    canonical = mapping(nfd)
    compatible = mapping(tokenizers.normalizers.NFKD().normalize_str)
    compatible = {code: text for code, text in compatible.items() if canonical.get(code) != text}

    def combining_class(code: int) -> int:
        # A mark too new for `tokenizers` does not move between marks of the highest and the lowest class.
        value = int(ucd.combining(chr(code)))
        probe = f"\u0345{chr(code)}\u0334"
        return value if value and nfd(probe) != probe else 0

    compositions = []
    for code in canonical:
        parts = [int(part, 16) for part in ucd.decomposition(chr(code)).split()]
        if len(parts) == 2 and nfc(chr(code)) == chr(code):
            compositions.append(parts[0] << 42 | parts[1] << 21 | code)
    return [
        array("uint32_t", "kCombiningClassRuns", runs(map(combining_class, range(sys.maxunicode + 1)))),
        string_map("kCanonical", canonical),
        string_map("kCompatible", compatible),
        array("uint64_t", "kCompositions", sorted(compositions)),
    ]


def main() -> None:
    if ucd.unidata_version != UNICODE_VERSION:
        sys.exit(f"unicodedata2 is at {ucd.unidata_version}. Install unicodedata2=={UNICODE_VERSION}.")
    heading = f"// Written by tools/unicode_tables.py for tokenizers {tokenizers.__version__}. Do not edit.\n"
    for name, tables in (("character", character_tables()), ("normalization", normalization_tables())):
        (FOLDER / f"{name}_tables.inc").write_text("\n".join([heading + "// clang-format off", *tables]), "ascii")


if __name__ == "__main__":
    main()
