"""A saved conversation beside reading it again: from a loaded model to the first token of the next reply."""

import json
from pathlib import Path

from bench.engines import THREADS, Lodger
from bench.texts import help_text
from bench.workspace import BenchError, run

_PROGRAM = f"""
import json, sys, time, lodger
file, cache, saved, tokens = sys.argv[1:]
text = sys.stdin.read()
with lodger.Model(file, device="cpu", threads={THREADS}, cache_dir=cache) as model:
    chat = model.conversation(temperature=0, max_tokens=1, logprobs=5)
    ids = model.tokenize(text)[: int(tokens)]
    for at in range(0, len(ids), 250):
        chat.messages.append(dict(role=("user", "assistant")[at // 250 % 2], content=model.detokenize(ids[at:][:250])))
    started = time.perf_counter()
    restored = 0 if text else chat.restore(saved).restored_tokens
    reply = chat.chat("Go on.")
    ms = 1000 * (time.perf_counter() - started)
    if text:
        del chat.messages[-2:]
        chat.save(saved)
print(json.dumps([ms, restored, reply.logprobs]))
"""


def milliseconds(python: Path, lodger: Lodger, file: Path, saved: Path, tokens: int, rounds: int) -> list[list[float]]:
    """Those of restoring, and those of rereading, which is slow and steady enough to be done only twice."""

    def reply(text: str) -> tuple[float, int, object]:
        arguments = ("-I", "-X", "utf8", "-c", _PROGRAM, file, lodger.cache, saved, tokens)
        ms, restored, logprobs = json.loads(run(python, *arguments, text=text))
        return float(f"{ms:.5g}"), restored, logprobs

    reread = [reply(help_text()[: 10 * tokens]) for _ in range(min(rounds, 2))]
    restored = [reply("") for _ in range(rounds)]
    if any(count < tokens or logprobs != reread[0][2] for _, count, logprobs in restored):
        raise BenchError("The restored conversation lacked state, or went on differently.")
    return [[ms for ms, _, _ in replies] for replies in (restored, reread)]
