"""One measurement of each kind, from each engine's own programs."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.workspace import Argument, BenchError, Workspace, failure, run

THREADS = 2
PLAIN = "--speculate", "off"  # for every figure but those of speculation
START_PROMPT = "The capital of France is"
START_CONTEXT = 4096
KL_CONTEXT = 512
MIB = 1 << 20
LOG_TIME = r"(\d+)\.(\d\d)\.(\d{3})\.(\d{3})"
# llama.cpp asks for no large pages, but gets them this way when it reads the file in, and generates faster.
LARGE_PAGES = ["env", "GLIBC_TUNABLES=glibc.malloc.hugetlb=1"]

# Figures by name: "prompt", "generation" and "embedding" in tokens a second, "seconds", "MiB".
Sample = dict[str, float]


@dataclass(frozen=True)
class Embeddings:
    vectors: list[list[float]]
    tokens: int


def watch(*arguments: Argument) -> Sample:
    """The time to a program's first byte of output, and its peak resident memory."""
    command = [str(argument) for argument in arguments]
    with tempfile.TemporaryFile() as errors:
        started = time.perf_counter()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors) as process:
            assert process.stdout
            process.stdout.read(1)
            seconds = time.perf_counter() - started
            process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            raise failure(command, process.returncode, errors.read().decode(errors="replace"))
    return {"seconds": seconds, "MiB": usage.ru_maxrss * 1024 / MIB}


@dataclass(frozen=True)
class Lodger:
    program: Path
    cache: Path

    def version(self) -> str:
        return run(self.program, "--version").strip()

    def speed(
        self,
        file: Path,
        prompt: int,
        generate: int,
        depth: int = 0,
        parallel: int = 1,
        threads: int = THREADS,
        kv: str = "f16",
    ) -> Sample:
        command = self._bench(file, prompt, generate, threads)
        result = json.loads(run(*command, "--depth", depth, "--parallel", parallel, "--kv", kv))
        sample = {"prompt": result["prompt_tokens_per_second"], "generation": result["generate_tokens_per_second"]}
        return {half: speed for half, speed in sample.items() if speed}

    def embedding_speed(self, file: Path, texts: list[str]) -> Sample:
        result = self._embed(file, texts)
        return {"embedding": 1000 * result["prompt_tokens"] / result["timings"]["compute_ms"]}

    def embed(self, file: Path, texts: list[str]) -> Embeddings:
        result = self._embed(file, texts)
        return Embeddings(result["embeddings"], result["prompt_tokens"])

    def working_memory(self, file: Path, prompt: int, generate: int) -> float:
        return watch(*self._bench(file, prompt, generate, THREADS))["MiB"]

    def start(self, file: Path) -> Sample:
        options: list[Argument] = ["--raw", "--max-tokens", 1, "--temperature", 0, "--context", START_CONTEXT]
        return watch(*self.command("run", file), START_PROMPT, *options)

    def count_tokens(self, file: Path, text: str) -> int:
        return len(json.loads(run(self.program, "tokenize", file, "--json", text=text))["tokens"])

    def divergence(self, file: Path, original: Path, text: Path) -> float:
        command = self.command("perplexity", file)
        return float(json.loads(run(*command, text, "--against", original, "--context", KL_CONTEXT, "--json"))["kl"])

    def quantize(self, original: Path, quant: str, result: Path) -> None:
        run(self.program, "quantize", original, result, "--quant", quant)

    def command(self, verb: str, file: Path, threads: int = THREADS) -> list[Argument]:
        return [self.program, verb, file, "--device", "cpu", "--threads", threads, "--cache-dir", self.cache]

    def _bench(self, file: Path, prompt: int, generate: int, threads: int) -> list[Argument]:
        command = self.command("bench", file, threads)
        return [*command, "--prompt", prompt, "--generate", generate, "--repeat", 1, "--json"]

    def _embed(self, file: Path, texts: list[str]) -> Any:
        return json.loads(run(*self.command("embed", file), "--json", text="\n".join(texts)))


@dataclass(frozen=True)
class Peer:
    """llama.cpp at one setting."""

    workspace: Workspace
    flash_attention: str
    options: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return " ".join(["llama.cpp -fa", self.flash_attention, *self.options])

    def version(self) -> str:
        return " ".join(run(self.workspace.peer_program("llama-bench"), "--version", with_errors=True).split())

    def speed(self, file: Path, prompt: int, generate: int) -> Sample:
        output = run(*self._bench(file), "-p", prompt, "-n", generate)
        prompt_test, generation_test = map(json.loads, output.splitlines())
        return {"prompt": prompt_test["avg_ts"], "generation": generation_test["avg_ts"]}

    @contextmanager
    def deep_speeds(self, file: Path, depth: int, generate: int, rounds: int) -> Iterator[Callable[[], Sample]]:
        """Filling the context takes a minute, so one process serves every round, and is suspended between them.

        It sleeps for a second before each test, which is when the signal finds it.
        """
        tests = ",".join([str(generate)] * rounds)
        command = [str(part) for part in (*self._bench(file), "-p", 0, "-n", tests, "-d", depth, "--delay", 1)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:

            def next_round() -> Sample:
                assert process.stdout
                process.send_signal(signal.SIGCONT)
                line = process.stdout.readline()
                if not line:
                    raise failure(command, process.wait(), "Run it by hand to see why.")
                process.send_signal(signal.SIGSTOP)
                return {"generation": json.loads(line)["avg_ts"]}

            try:
                process.send_signal(signal.SIGSTOP)
                yield next_round
            finally:
                process.kill()

    def batched_speed(self, file: Path, depth: int, generate: int, parallel: int) -> Sample:
        options: list[Argument] = ["-c", 256 * parallel, "-npp", depth, "-ntg", generate, "-npl", parallel]
        output = run(*self._fastest("llama-batched-bench", file), *options, "--output-format", "jsonl")
        return {"generation": _find(r'"speed_tg": ([\d.]+)', output)}

    def embedding_speed(self, file: Path, texts: list[str]) -> Sample:
        """In a format that it does not know it prints no vectors, so the time is that of the batches alone."""
        tokens, seconds = read_embedding_log(self._embed(file, texts, "none"))
        return {"embedding": tokens / seconds}

    def embed(self, file: Path, texts: list[str]) -> Embeddings:
        output = self._embed(file, texts, "array")
        return Embeddings(json.loads(output.partition("\n")[0]), read_embedding_log(output)[0])

    def start(self, file: Path, repack: bool = True) -> Sample:
        options: list[Argument] = ["-p", START_PROMPT, "-n", 1, "--temp", 0, "-c", START_CONTEXT, "-no-cnv"]
        quick = ["--no-display-prompt", "--no-warmup", "--fit", "off", "--repack" if repack else "--no-repack"]
        return watch(*self._command("llama-completion", file), *options, *quick)

    def save_logits(self, original: Path, text: Path, logits: Path) -> None:
        run(*self._command("llama-perplexity", original), "-c", KL_CONTEXT, "-f", text, "--kl-divergence-base", logits)

    def divergence(self, file: Path, logits: Path) -> float:
        options: list[Argument] = ["-c", KL_CONTEXT, "--kl-divergence-base", logits, "--kl-divergence"]
        return _find(r"Mean +KLD: +([\d.]+)", run(*self._command("llama-perplexity", file), *options))

    def _command(self, program: str, file: Path) -> list[Argument]:
        """With no layers on a GPU, a build that has one would still send it a prompt's products."""
        options: list[Argument] = ["-t", THREADS, "-ngl", 0, "-dev", "none", "-fa", self.flash_attention, *self.options]
        return [self.workspace.peer_program(program), "-m", file, *options]

    def _fastest(self, program: str, file: Path) -> list[Argument]:
        return [*LARGE_PAGES, *self._command(program, file), "--load-mode", "none"]

    def _bench(self, file: Path) -> list[Argument]:
        return [*self._fastest("llama-bench", file), "-r", 1, "-o", "jsonl"]

    def _embed(self, file: Path, texts: list[str], output_format: str) -> str:
        options: list[Argument] = ["--fit", "off", "--verbosity", 4, "--embd-output-format", output_format]
        # Its log has a thread of its own, and the program sometimes exits before that has written everything.
        for _ in range(4):
            log = run(*self._fastest("llama-embedding", file), *options, "-p", "\n".join(texts), with_errors=True)
            if "llama_perf_context_print:" in log:
                break
        return log


def read_embedding_log(log: str) -> tuple[int, float]:
    """The tokens, and the seconds from the start of the first batch to the summary.

    The summary's own "prompt eval time" is of no use: it can leave out whole batches, and still counts their tokens.
    """

    def seconds_at(source: str) -> float:
        minutes, seconds, milliseconds, microseconds = map(int, _search(rf"{LOG_TIME} I {source}:", log).groups())
        return 60 * minutes + seconds + milliseconds / 1e3 + microseconds / 1e6

    tokens = sum(map(int, re.findall(r"batch_decode: n_tokens = (\d+)", log)))
    return tokens, seconds_at("llama_perf_context_print") - seconds_at("batch_decode")


def _search(pattern: str, output: str) -> re.Match[str]:
    match = re.search(pattern, output)
    if not match:
        raise BenchError(f"llama.cpp's output has nothing like {pattern}:\n{output[-3000:]}")
    return match


def _find(pattern: str, output: str) -> float:
    return float(_search(pattern, output)[1])
