"""What a model gives back, other than replies."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    Vector = array[float]
else:
    Vector = array  # it takes no parameter at run time before Python 3.12


class TextTimings(TypedDict):
    load_ms: float
    compute_ms: float


@dataclass(frozen=True, slots=True)
class Embeddings:
    """A float32 vector for each text, which `numpy.asarray` makes a matrix. `truncated` has the indexes of cut ones."""

    vectors: list[Vector]
    token_counts: list[int]
    truncated: list[int]
    device: str
    timings: TextTimings


@dataclass(frozen=True, slots=True)
class Ranking:
    """A raw logit for each document, where higher is better. `order` has their indexes, best first."""

    scores: list[float]
    order: list[int]
    token_counts: list[int]
    truncated: list[int]
    device: str
    timings: TextTimings


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a stage has come, from 0 to 1. Only downloads count bytes."""

    stage: Literal["download", "load", "save"]
    fraction: float
    done_bytes: int | None = None
    total_bytes: int | None = None


@dataclass(frozen=True, slots=True)
class Restored:
    """What became of a saved conversation's state. If the next reply has to rebuild it, the last two say why."""

    restored_tokens: int
    rebuild_reason: str | None
    notice: str | None


# Pickles outlive this file's name.
Embeddings.__module__ = Ranking.__module__ = Progress.__module__ = Restored.__module__ = "lodger"

ProgressCallback = Callable[[Progress], object]
