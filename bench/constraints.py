"""What constrained output costs: masks and start-up beside llguidance, and generation beside free generation."""

import json
from pathlib import Path
from statistics import mean, median
from typing import Any

from bench.constraint_work import Work, documents, tools
from bench.engines import PLAIN, Lodger, Sample
from bench.workspace import Argument, BenchError, Workspace, note, run, whole_or_absent

PEER = "llguidance 1.9.1"
_STARTS = 9


def _vocabulary(workspace: Workspace) -> str:
    path = workspace.folder / "models" / "llama-3-vocabulary.json"
    if not path.exists():
        note(f"Making {path}")
        source = workspace.peer_source() / "models" / "ggml-vocab-llama-bpe.gguf"
        with whole_or_absent(path) as partial:
            partial.write_text(run(workspace.python(), "-m", "bench.llguidance_probe", source))
    return path.read_text()


class Masks:
    """Both engines follow the same tokens through the same schemas, with a whole mask before each token."""

    def __init__(self, workspace: Workspace, lodger: Lodger) -> None:
        self._ours = [lodger.program.parent / "grammar_probe"]
        if not self._ours[0].exists():
            raise BenchError(f"{self._ours[0]} does not exist; `make bench` builds it.")
        run(workspace.python(), "-m", "pip", "install", "--no-deps", PEER.replace(" ", "=="))
        self._theirs: list[Argument] = [workspace.python(), "-m", "bench.llguidance_probe"]
        self._vocabulary = _vocabulary(workspace)
        agent = tools()
        self._work = [Work(agent.schema, agent.texts[:1])] * _STARTS + [agent, *documents()]
        self._tokens = [[replay["tokens"] for replay in answer["replays"]] for answer in self._ask_peer()]

    def ours(self) -> Sample:
        requests = [{"schema": work.schema, "replays": ids} for work, ids in zip(self._work, self._tokens, strict=True)]
        return _figures(self._ask(list(self._ours), requests))

    def theirs(self) -> Sample:
        return _figures(self._ask_peer())

    def _ask_peer(self) -> list[Any]:
        return self._ask(self._theirs, [work._asdict() for work in self._work])

    def _ask(self, command: list[Argument], requests: list[dict[str, Any]]) -> list[Any]:
        lines = run(*command, text=self._vocabulary + "".join(json.dumps(request) + "\n" for request in requests))
        answers = [json.loads(line) for line in lines.splitlines()[1:]]
        for index, answer in enumerate(answers):
            if "error" in answer or not all(replay["matches"] for replay in answer["replays"]):
                raise BenchError(f"{command[-1]} refused document {index}. {answer.get('error', '')}")
        return answers


def _figures(answers: list[Any]) -> Sample:
    """In microseconds. Start-up runs from the schema's text to the end of the first mask."""
    starts = [answer["compile_ns"] + answer["replays"][0]["token_ns"][0] for answer in answers[:_STARTS]]
    masks = [time for answer in answers[_STARTS:] for replay in answer["replays"] for time in replay["token_ns"]]
    return {"mean mask": mean(masks) / 1000, "start-up": median(starts) / 1000}


def generation(lodger: Lodger, file: Path, tokens: int, schema_file: Path | None) -> Sample:
    """Sampled, so that a token is not merely tested. The schema is of a list too long to end."""
    options: list[Argument] = ["--raw", "--json", "--temperature", 1, "--seed", 1, "--max-tokens", tokens]
    if schema_file:
        schema_file.write_text(json.dumps({"type": "array", "items": tools().schema, "minItems": tokens}))
        options += ["--schema", schema_file]
    reply = json.loads(run(*lodger.command("run", file), "The calls, as JSON:", *options, *PLAIN))
    count = len(reply["tokens"])
    if count < tokens / 2:
        raise BenchError(f"The reply ended after only {count} of {tokens} tokens.")
    return {"generation": 1000 * (count - 1) / reply["timings"]["generate_ms"]}
