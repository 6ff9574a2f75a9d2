"""Greedy replies to fixed prompts from `lodger run`, with speculation and without."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from bench.engines import Lodger, Sample
from bench.workspace import Argument, BenchError, run


@dataclass(frozen=True)
class Replies:
    lodger: Lodger
    file: Path
    max_tokens: int
    _tokens: dict[str, list[int]] = field(default_factory=dict)  # of each prompt's first reply

    def measure(self, prompt: str, *options: Argument) -> Sample:
        """From the first token to the last. Each process starts with no knowledge of the machine or the prompt."""
        greedy: list[Argument] = ["--temperature", 0, "--max-tokens", self.max_tokens, "--json"]
        reply = json.loads(run(*self.lodger.command("run", self.file), prompt, *greedy, *options))
        if self._tokens.setdefault(prompt, reply["tokens"]) != reply["tokens"]:
            raise BenchError(f"With {' '.join(map(str, options))} the reply to this prompt changed:\n{prompt}")
        return {
            "tokens": len(reply["tokens"]) - 1,
            "seconds": reply["timings"]["generate_ms"] / 1000,
            "drafted": reply["drafted_tokens"],
            "accepted": reply["accepted_tokens"],
        }


def speeds(prompts: list[list[Sample]]) -> list[float]:
    """For each round, the tokens of all the prompts' replies over their time."""
    rounds = zip(*prompts, strict=True)
    return [round(sum(each["tokens"] for each in one) / sum(each["seconds"] for each in one), 2) for one in rounds]


def acceptance(prompts: list[list[Sample]]) -> str:
    accepted, drafted, tokens = (
        sum(sample[key] for samples in prompts for sample in samples) for key in ("accepted", "drafted", "tokens")
    )
    return f"{accepted:,.0f} of {drafted:,.0f} guesses accepted, in {tokens:,.0f} tokens"
