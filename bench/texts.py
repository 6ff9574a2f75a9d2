"""English that every machine has: Python's own help topics."""

import random
import re
from pydoc_data.topics import topics

PASSAGE_CHARACTERS = range(300, 900, 100)


def help_text() -> str:
    return "\n".join(topics[name] for name in sorted(topics))


def _sentences() -> list[str]:
    """Those of plain prose, each once, without their markup."""
    prose = (text for text in help_text().split("\n\n") if text[:1].isupper())
    paragraphs = (" ".join(re.sub('["*]', "", text).split()) for text in prose)
    sentences = (sentence for text in paragraphs for sentence in re.split(r"(?<=\.) (?=[A-Z])", text))
    return list(dict.fromkeys(text for text in sentences if re.fullmatch(r"[A-Za-z0-9 ,;:()-]{30,250}\.", text)))


def sentences_and_passages(sentences: int, passages: int) -> list[str]:
    """Shuffled. No sentence is used twice, so no cache can help. Passages take each of the lengths in turn."""
    supply = iter(_sentences())

    def passage(index: int) -> str:
        text, length = "", PASSAGE_CHARACTERS[index % len(PASSAGE_CHARACTERS)]
        while len(text) <= length:
            text += next(supply) + " "
        return text[:length].rsplit(" ", 1)[0]

    texts = [next(supply) for _ in range(sentences)] + [passage(index) for index in range(passages)]
    random.Random(0).shuffle(texts)
    return texts
