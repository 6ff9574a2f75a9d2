"""What a model gives back."""

from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    Vector = array[float]
else:
    Vector = array  # it takes no parameter at run time before Python 3.12

FinishReason = Literal["stop", "length", "cancelled"]


class Candidate(TypedDict):
    id: int
    logprob: float


class Logprob(Candidate):
    top: list[Candidate]


class Timings(TypedDict):
    load_ms: float
    prompt_ms: float
    generate_ms: float


class TextTimings(TypedDict):
    load_ms: float
    compute_ms: float


@dataclass(frozen=True, slots=True)
class Piece:
    """What has been generated since the piece before. Only the last has a `finish_reason`."""

    text: str
    tokens: list[int]
    logprobs: list[Logprob] | None
    finish_reason: FinishReason | None

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Reply:
    """A whole reply, with the keys of `lodger run --json`."""

    text: str
    tokens: list[int]
    logprobs: list[Logprob] | None
    finish_reason: FinishReason
    context_full: bool
    prompt_tokens: int
    cached_tokens: int
    device: str
    seed: int
    timings: Timings

    def __str__(self) -> str:
        return self.text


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


# Pickles outlive this file's name.
Piece.__module__ = Reply.__module__ = Embeddings.__module__ = Ranking.__module__ = Progress.__module__ = "lodger"

ProgressCallback = Callable[[Progress], object]
