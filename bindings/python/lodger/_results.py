"""What a model gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypedDict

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
class Progress:
    """How far a stage has come, from 0 to 1. Only downloads count bytes."""

    stage: Literal["download", "load", "save"]
    fraction: float
    done_bytes: int | None = None
    total_bytes: int | None = None


# Pickles outlive this file's name.
Piece.__module__ = Reply.__module__ = Progress.__module__ = "lodger"

ProgressCallback = Callable[[Progress], object]
