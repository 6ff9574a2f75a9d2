"""Runs the chosen rows, keeps their results, and prints the tables."""

import argparse
import datetime
import os
import platform
import re
import shutil
import sys
import tempfile
from pathlib import Path

from bench import report, results
from bench.engines import THREADS, Lodger
from bench.rows import ROWS, Setup
from bench.workspace import ROOT, BenchError, Workspace, default_folder, note, run

WITHOUT_CPU_PEER = ("constraints/", "speculation/", "python/", "restore", "gpu/")


def absolute(text: str) -> Path:
    return Path(text).expanduser().resolve()


def choose_rows(text: str) -> list[str]:
    wanted = text.lower().replace(",", " ").split()
    known = {part for name in ROWS for part in (name, *name.split("/"))}
    if unknown := [word for word in wanted if word not in known]:
        raise argparse.ArgumentTypeError(f"there is no row {unknown[0]}; the rows are {', '.join(ROWS)}")
    return [name for name in ROWS if {name, *name.split("/")} & set(wanted)]


def parse_options() -> argparse.Namespace:
    on_cpu = [name for name in ROWS if not name.startswith("gpu/")]
    parser = argparse.ArgumentParser(prog="python -m bench", description="Lodger beside llama.cpp, as ratios.")
    parser.add_argument("--lodger", type=absolute, default=ROOT / "build/release/bin/lodger", help="the command")
    parser.add_argument("--peer", type=absolute, help="a llama.cpp build folder, with bin/llama-bench")
    parser.add_argument("--work", type=absolute, default=default_folder(), help="where tools and models are kept")
    parser.add_argument("--rows", type=choose_rows, default=on_cpu, help=f"from: {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--results", type=absolute, help="the JSON file to merge into (results.json in --work)")
    parser.add_argument("--smoke", action="store_true", help="only check that the rows run: few tokens, nothing kept")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not options.lodger.is_file():
        parser.error(f"{options.lodger} does not exist; run `make build`")
    if options.peer and not (options.peer / "bin" / "llama-bench").is_file():
        parser.error(f"{options.peer} has no bin/llama-bench; name the folder that llama.cpp was built in")
    return options


def describe_machine() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    features = [flag for flag in ("avx2", "avx_vnni", "avx512_vnni", "asimddp", "i8mm") if flag in info.split()]
    cpu = f"{name[1] if name else platform.machine()} ({', '.join(features)})"
    return f"{cpu}, {len(os.sched_getaffinity(0))} CPUs, {THREADS} threads"


def describe_commit() -> str:
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        return ""
    return f" ({run('git', 'describe', '--always').strip()})"


def main() -> int:
    options = parse_options()
    workspace = Workspace(options.work, options.peer)
    workspace.folder.mkdir(parents=True, exist_ok=True)
    measured = {}
    for index, name in enumerate(options.rows):
        note(f"[{index + 1}/{len(options.rows)}] {name}")
        with tempfile.TemporaryDirectory(dir=workspace.folder) as scratch:
            lodger = Lodger(options.lodger, Path(scratch) / "packed")
            setup = Setup(workspace, lodger, Path(scratch), options.rounds, options.smoke)
            try:
                peer = "" if name.startswith(WITHOUT_CPU_PEER) else setup.peers[0].version()
                versions = lodger.version() + describe_commit(), peer
                comparisons = ROWS[name](setup)
            except BenchError as error:
                note(f"{name} failed: {error}")
                continue
        note("      " + ", ".join(f"{entry.measure} {entry.ratio:.2f}x" for entry in comparisons))
        measured[name] = results.RowResult(str(datetime.date.today()), describe_machine(), *versions, comparisons)
        if not measured[name].publishable:
            note("      The device is not a GPU, so this result is not kept.")
        elif not options.smoke:
            results.merge(options.results or workspace.folder / "results.json", name, measured[name], list(ROWS))
    print(report.markdown(measured), end="")
    if failed := [name for name in options.rows if name not in measured]:
        note(f"Not measured: {', '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
