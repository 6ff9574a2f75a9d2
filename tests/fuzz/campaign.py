"""Runs each fuzzer for a number of CPU seconds, or until its first finding. The corpus is kept for later runs."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.fuzz.seeds import write_seeds

ROOT = Path(__file__).resolve().parents[2]
_MODEL_SOURCES = ["formats", "models"]
# Each target, with the parts of src/ whose string literals are its dictionary.
TARGETS = {
    "gguf": [*_MODEL_SOURCES, "text/tokenizer/*gguf*"],
    "safetensors": ["formats/families", "formats/adapter*", "formats/safetensors*", "formats/tensor_names*"],
    "config": _MODEL_SOURCES,
    "tokenizer": ["text/tokenizer"],
    "template": ["text/template"],
    "grammar": ["text/grammar"],
    "request": ["chat", "runtime/blueprint*", "runtime/pooled_texts*", "text/grammar/schema_reader*"],
    "conversation": ["runtime/saved_state*", "runtime/model_conversation*", "chat/conversation*"],
    "server": ["../apps/server/*.cpp", "chat/request*", "chat/conversation*"],
    "hub": ["../apps/hub/re*.cpp"],
}
# fuzzer.cpp limits the time of each run, in ways that a pause does not set off.
OPTIONS = ["-max_len=24000", "-timeout=0", "-malloc_limit_mb=256", "-rss_limit_mb=2048", "-print_final_stats=1"]
OPTIONS += ["-entropic_scale_per_exec_time=1", "-reload=0", "-report_slow_units=1000000"]


def words_for(target):
    words = set()
    for part in TARGETS[target]:
        for path in (ROOT / "src").glob(part if "*" in part else f"{part}/**/*.*"):
            text = re.sub(r"#include .*", "", path.read_text("utf-8"))
            words.update(word.replace("#", "0") for word in re.findall(r'"([^\s"\\]{1,48})"', text))
    return sorted(words)


def fuzz(build, target, seconds):
    """Prints a line of figures, and tells whether there was no finding."""
    folder = build / "work" / target
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    words = words_for(target)
    (folder / "words.json").write_text(json.dumps(words))
    escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in words)
    (folder / "words.dict").write_text("".join(f'"{word}"\n' for word in escaped))
    command = [build / "bin" / "lodger_fuzzer", *OPTIONS, f"-dict={folder}/words.dict", f"-artifact_prefix={folder}/"]
    inputs = [folder / "corpus", build / "seeds" / target, *(ROOT / "tests" / "fuzz" / "findings").glob(target)]
    settings = {"TARGET": target, "WORDS": folder / "words.json", "SECONDS": seconds}
    status, cpu_seconds = run([*command, *inputs], settings, folder / "log")
    log = (folder / "log").read_text(errors="replace")
    runs = sum(map(int, re.findall(r"stat::number_of_executed_units: (\d+)", log)))
    edges = max(map(int, re.findall(r" cov: (\d+)", log)), default=0)
    finding = " ".join(["FOUND", *re.findall(r"Test unit written to (.*)", log), f"(see {folder}/log)"])
    figures = f"{cpu_seconds:6.0f} CPU s {runs:11,} runs {edges:7,} edges"
    print(f"{target:13}{figures}  {finding if status else 'no finding'}", flush=True)
    return status == 0


def run(command, settings, log_path):
    """Gives the exit status and the CPU seconds."""
    environment = {f"LODGER_FUZZ_{name}": str(value) for name, value in settings.items()}
    # Recording fewer callers for each allocation makes a run much quicker.
    environment |= {"UBSAN_OPTIONS": "print_stacktrace=1", "ASAN_OPTIONS": "malloc_context_size=4"}
    in_memory = "/dev/shm" if os.path.isdir("/dev/shm") else None
    with (
        tempfile.TemporaryDirectory(dir=in_memory) as scratch,
        log_path.open("w") as log,
        subprocess.Popen(command, stderr=log, env=environment | os.environ | {"TMPDIR": scratch}) as process,
    ):
        _, process.returncode, usage = os.wait4(process.pid, 0)
    return process.returncode, usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder of the preset fuzz")
    parser.add_argument("lodger", type=Path, help="the command, which makes seeds")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    write_seeds(options.lodger, options.build / "seeds")
    with ThreadPoolExecutor(options.jobs) as pool:
        results = list(pool.map(lambda target: fuzz(options.build, target, options.seconds), options.targets))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
