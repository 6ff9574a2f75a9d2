"""What the Python package costs: its import, and generating through it."""

import shutil
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from statistics import median

from bench.engines import PLAIN, THREADS, Lodger, Sample
from bench.workspace import ROOT, Argument, BenchError, Workspace, failure, note, run, whole_or_absent

_PROMPT = "Once upon a time"
_END_TOKENS = (0, 2)  # SmolLM2's; banning them makes a reply as long as it may be
_STARTS = 20
_PROGRAM = f"""
import sys, lodger
file, cache, tokens = sys.argv[1:]
with lodger.Model(file, device="cpu", threads={THREADS}, cache_dir=cache, speculate="off") as model:
    bias = dict.fromkeys({_END_TOKENS}, -10000)
    for piece in model.stream({_PROMPT!r}, raw=True, temperature=0, max_tokens=int(tokens), logit_bias=bias):
        print(piece.text, end="", flush=True)
    print(flush=True)
"""


def install(folder: Path, lodger: Lodger) -> Path:
    """A Python that has only the package, laid out as by a wheel. Other packages would slow the bare start."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    package = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(folder)})) / "lodger"
    shutil.copytree(ROOT / "bindings" / "python" / "lodger", package)
    (package / "_native").mkdir(exist_ok=True)
    shutil.copy(lodger.program.parents[1] / "lib" / "liblodger.so", package / "_native")
    run(sys.executable, "-m", "compileall", package)
    return folder / "bin" / "python"


def start_up(python: Path, statement: str) -> Sample:
    times = []
    for _ in range(_STARTS):
        started = time.perf_counter()
        run(python, "-I", "-c", statement)
        times.append(time.perf_counter() - started)
    return {"ms": 1000 * median(times)}


def quantised_file(workspace: Workspace, lodger: Lodger) -> Path:
    """Made by Lodger, since no other engine takes part."""
    path = workspace.folder / "models" / "360M-Q4_0-lodger.gguf"
    if not path.exists():
        note(f"Making {path}")
        with whole_or_absent(path) as partial:
            run(lodger.program, "quantize", "HuggingFaceTB/SmolLM2-360M-Instruct", partial, "--quant", "Q4_0")
    return path


class Race:
    """The same reply, streamed into a pipe by the command or by Python, and timed from its first byte to its last."""

    def __init__(self, lodger: Lodger, file: Path, tokens: int) -> None:
        self._lodger = lodger
        self._file = file
        self._tokens = tokens
        self._text: bytes | None = None

    def command(self) -> Sample:
        bias = ",".join(f"{token}=-10000" for token in _END_TOKENS)
        options: list[Argument] = ["--raw", "--temperature", 0, "--max-tokens", self._tokens, "--logit-bias", bias]
        return self._time(*self._lodger.command("run", self._file), _PROMPT, *options, *PLAIN)

    def python(self, program: Path) -> Sample:
        return self._time(program, "-I", "-X", "utf8", "-c", _PROGRAM, self._file, self._lodger.cache, self._tokens)

    def _time(self, *arguments: Argument) -> Sample:
        command = [str(argument) for argument in arguments]
        text, arrivals = b"", []
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, bufsize=0) as process:
            assert process.stdout
            while chunk := process.stdout.read(1 << 16):
                arrivals.append(time.perf_counter())
                text += chunk
        if process.returncode or len(arrivals) < 2:
            raise failure(command, process.returncode, "It did not stream a reply.")
        self._text = self._text or text
        if text != self._text:
            raise BenchError("The command and Python gave different replies.")
        return {"generation": (self._tokens - 1) / (arrivals[-1] - arrivals[0])}
