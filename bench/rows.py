"""The rows of the benchmark: what each one runs, and the ratio that it aims for."""

import math
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from bench import binding, constraints, restoring, serving, speculation, vulkan
from bench.engines import KL_CONTEXT, MIB, PLAIN, START_PROMPT, THREADS, Embeddings, Lodger, Peer, Sample
from bench.files import model_file
from bench.results import SOFTWARE, Comparison
from bench.speculation_prompts import OPEN_WRITING, PROMPTS
from bench.texts import help_text, sentences_and_passages
from bench.workspace import BenchError, Workspace, note

MODEL_NAMES = {
    "360M": "SmolLM2-360M",
    "1B": "Llama 3.2 1B's shape",
    "8B": "8B's width, 4 layers,",
    "250M": "250M, random,",
    "Qwen3-0.6B": "Qwen3-0.6B's shape",
    "Qwen3.5-0.8B": "Qwen3.5-0.8B's shape",
    "Gemma-3-270M": "Gemma-3-270M's shape",
    "experts": "Qwen3-30B-A3B's width, 4 layers,",
    "MiniLM": "all-MiniLM-L6-v2",
}
# Layers, heads, their size, K and V, F16.
KV_BYTES_PER_TOKEN = {"360M": 32 * 5 * 64 * 2 * 2, "1B": 16 * 8 * 64 * 2 * 2, "8B": 4 * 8 * 128 * 2 * 2}
OTHER_FORMATS = [
    "Q4_1",
    "Q5_0",
    "Q5_1",
    "Q2_K",
    "Q3_K",
    "Q4_K",
    "Q5_K",
    "Q6_K",
    "IQ4_NL",
    "IQ4_XS",
    "MXFP4",
    "F16",
    "BF16",
    "F32",
]
WRITTEN_FORMATS = ["Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]
OTHER_RECIPES = ["Q4_1", "IQ4_NL", "Q3_K_M", "Q2_K"]
KL_WINDOWS = 16
LEAST_COSINE = 0.998  # Q8_0 alone takes a vector to 0.9992 of its F16 self

Samples = dict[str, list[Sample]]
Runners = dict[str, Callable[[], Sample]]


@dataclass(frozen=True)
class Setup:
    workspace: Workspace
    lodger: Lodger
    scratch: Path  # emptied after each row; Lodger's cache of packed weights is inside
    rounds: int
    smoke: bool

    @property
    def peers(self) -> list[Peer]:
        return [Peer(self.workspace, "off"), Peer(self.workspace, "on")]

    def tokens(self, count: int) -> int:
        return count // 16 if self.smoke else count

    def interleave(self, runners: Runners) -> Samples:
        """Runs each once a round, in an order that alternates, so that the machine's drift reaches all alike."""
        samples: Samples = {name: [] for name in runners}
        for index in range(self.rounds):
            for name in reversed(runners) if index % 2 else runners:
                samples[name].append(runners[name]())
        return samples

    def warm_file(self, model: str, quant: str) -> Path:
        """The file, in the disk cache and already packed, so that no round follows a burst of writes."""
        file = model_file(self.workspace, model, quant)
        self.lodger.start(file)
        os.sync()
        return file

    def against_best_peer(self, samples: Samples, work: str, half: str, target: float) -> Comparison:
        best = max((name for name in samples if name != "ours"), key=lambda name: median(column(samples[name], half)))
        return Comparison("speed", work, half, column(samples["ours"], half), column(samples[best], half), best, target)


def column(samples: list[Sample], key: str) -> list[float]:
    return [float(f"{sample[key]:.5g}") for sample in samples]


def speed(setup: Setup, model: str, quant: str, targets: tuple[float, float]) -> list[Comparison]:
    job = setup.warm_file(model, quant), setup.tokens(512), setup.tokens(64)
    peers = {peer.name: partial(peer.speed, *job) for peer in setup.peers}
    samples = setup.interleave({"ours": partial(setup.lodger.speed, *job), **peers})
    return [
        setup.against_best_peer(samples, f"{MODEL_NAMES[model]} {quant}", half, target)
        for half, target in zip(("prompt", "generation"), targets, strict=True)
    ]


def vulkan_speed(setup: Setup, model: str, quant: str) -> list[Comparison]:
    device = vulkan.best_device(setup.lodger)
    file = model_file(setup.workspace, model, quant)
    race = vulkan.Race(setup.lodger, setup.workspace, device, file, setup.tokens(512), setup.tokens(128))
    peers = {race.peer_name(flash_attention): partial(race.theirs, flash_attention) for flash_attention in (0, 1)}
    samples = setup.interleave({"ours": race.ours, **peers})
    work = f"{MODEL_NAMES[model]} {quant} on {device}"
    found = [setup.against_best_peer(samples, work, *goal) for goal in (("prompt", 1.0), ("generation", 1.2))]
    return [
        replace(each, table="gpu") if device.is_gpu else replace(each, table=SOFTWARE, target=None) for each in found
    ]


def least_cosine(ours: Embeddings, theirs: Embeddings) -> float:
    """Speeds compare only if both engines did the same work, so any real difference is an error."""
    counts = [f"{len(result.vectors)} vectors from {result.tokens} tokens" for result in (ours, theirs)]
    if counts[0] != counts[1]:
        raise BenchError(f"Lodger made {counts[0]}, and llama.cpp {counts[1]}.")
    cosines = [
        sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b))
        for a, b in zip(ours.vectors, theirs.vectors, strict=True)
    ]
    for index, cosine in enumerate(cosines):
        if not cosine >= LEAST_COSINE:
            raise BenchError(f"The engines' vectors for text {index} have a cosine of only {cosine:.5f}.")
    return min(cosines)


def embeddings(setup: Setup, quant: str) -> list[Comparison]:
    """llama.cpp packs texts into batches, which must hold the longest, and its attention spans a whole batch."""
    job = model_file(setup.workspace, "MiniLM", quant), sentences_and_passages(setup.tokens(64), setup.tokens(24))
    sizes = [("on", "256"), ("on", "512"), ("off", "256")]
    settings = [Peer(setup.workspace, flash_attention, ("-b", size)) for flash_attention, size in sizes]
    ours = setup.lodger.embed(*job)
    note(f"      {ours.tokens:,} tokens; least cosine {least_cosine(ours, settings[0].embed(*job)):.6f}")
    os.sync()
    peers = {peer.name: partial(peer.embedding_speed, *job) for peer in settings}
    samples = setup.interleave({"ours": partial(setup.lodger.embedding_speed, *job), **peers})
    return [setup.against_best_peer(samples, f"{MODEL_NAMES['MiniLM']} {quant}", "embedding", 1.5)]


def depth(setup: Setup, kv: str) -> list[Comparison]:
    """With a quantised cache, llama.cpp is fastest when only the keys are, without flash attention."""
    file, filled, generate = setup.warm_file("360M", "Q4_0"), setup.tokens(4096), setup.tokens(64)
    with ExitStack() as stack:
        peers = {
            peer.name: stack.enter_context(peer.deep_speeds(file, filled, generate, setup.rounds))
            for peer in (setup.peers if kv == "f16" else [Peer(setup.workspace, "off", ("-ctk", kv))])
        }
        ours = partial(setup.lodger.speed, file, 0, generate, depth=filled, kv=kv)
        samples = setup.interleave({"ours": ours, **peers})
    return [setup.against_best_peer(samples, f"360M Q4_0, {filled:,} tokens in {kv} context", "generation", 2.5)]


def batched_peers(setup: Setup, file: Path, filled: int, generate: int) -> Runners:
    settings = [*setup.peers, Peer(setup.workspace, "on", ("-kvu",))]
    return {peer.name: partial(peer.batched_speed, file, filled, generate, 8) for peer in settings}


def batch(setup: Setup) -> list[Comparison]:
    file, filled, generate = setup.warm_file("360M", "Q4_0"), setup.tokens(16), setup.tokens(64)
    peers = batched_peers(setup, file, filled, generate)
    ours = partial(setup.lodger.speed, file, 0, generate, depth=filled, parallel=8)
    samples = setup.interleave({"ours": ours, **peers})
    return [setup.against_best_peer(samples, "360M Q4_0, 8 sequences at once", "generation", 3.0)]


def served_clients(setup: Setup) -> list[Comparison]:
    """Ours includes sampling, JSON and HTTP. llama.cpp's figure is its engine's alone."""
    file, filled, generate = setup.warm_file("360M", "Q4_0"), setup.tokens(16), setup.tokens(128)
    with serving.serve(setup.lodger, file) as server:
        ours = partial(server.throughput, 8, filled, generate)
        samples = setup.interleave({"ours": ours, **batched_peers(setup, file, filled, generate)})
    return [setup.against_best_peer(samples, "360M Q4_0, 8 clients of the server", "generation", 2.5)]


def served_again(setup: Setup) -> list[Comparison]:
    tokens = setup.tokens(2000)
    with serving.serve(setup.lodger, setup.warm_file("360M", "Q4_0")) as server:
        samples = [server.repeated_prompt(tokens, setup.tokens(32)) for _ in range(setup.rounds)]
    first, step = column(samples, "first_ms"), column(samples, "step_ms")
    return [Comparison("reuse", f"360M Q4_0, {tokens:,} tokens", "first token", first, step, "one decode step", 3.0)]


def start(setup: Setup, model: str, quant: str) -> list[Comparison]:
    file, work = setup.warm_file(model, quant), f"{MODEL_NAMES[model]} {quant}"

    def first_start() -> Sample:
        shutil.rmtree(setup.lodger.cache, ignore_errors=True)
        sample = setup.lodger.start(file)
        os.sync()
        return sample

    # Unpacked weights start sooner but run more slowly, so that setting is shown and is not the target.
    unpacked = "llama.cpp --no-repack"
    samples = setup.interleave(
        {
            "first start": first_start,
            "second start": partial(setup.lodger.start, file),
            **{peer.name: partial(peer.start, file) for peer in setup.peers},
            unpacked: partial(setup.peers[0].start, file, repack=False),
        }
    )
    seconds = {name: column(rounds, "seconds") for name, rounds in samples.items()}
    best = min((peer.name for peer in setup.peers), key=lambda name: median(seconds[name]))

    def memory(when: str, peak: float, tokens: int) -> Comparison:
        bound = (file.stat().st_size + tokens * KV_BYTES_PER_TOKEN[model]) / MIB + 64
        return Comparison("memory", work, when, [round(peak, 1)], [round(bound, 1)], "file + KV in use + 64 MiB", 1.0)

    starts = "first start", "second start"
    start_tokens = setup.lodger.count_tokens(file, START_PROMPT)
    prompt, generate = setup.tokens(512), setup.tokens(64)
    return [
        Comparison("start", work, "first start", seconds["first start"], seconds[best], best, 1.0),
        Comparison("start", work, "second start", seconds["second start"], seconds[best], best, 0.25),
        *(Comparison("start", work, when, seconds[when], seconds[unpacked], unpacked, None) for when in starts),
        *(memory(when, max(column(samples[when], "MiB")), start_tokens) for when in starts),
        memory(f"{prompt}-token prompt", setup.lodger.working_memory(file, prompt, generate), prompt),
    ]


@contextmanager
def on_two_cpus() -> Iterator[None]:
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:THREADS])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def contention(setup: Setup) -> list[Comparison]:
    measure = partial(setup.lodger.speed, setup.warm_file("360M", "Q4_0"), setup.tokens(512), setup.tokens(64))

    def beside_neighbour() -> Sample:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as neighbour:
            try:
                return measure()
            finally:
                neighbour.kill()

    crowded: Runners = {
        "16 threads on two cores": partial(measure, threads=16),
        "Beside a busy process": beside_neighbour,
    }
    with on_two_cpus():
        samples = setup.interleave({"alone": measure, **crowded})

    def milliseconds(name: str, half: str) -> list[float]:
        return [round(1000 / sample[half], 3) for sample in samples[name]]

    return [
        Comparison(
            "contention", name, half, milliseconds(name, half), milliseconds("alone", half), "2 threads, alone", 2
        )
        for name in crowded
        for half in ("prompt", "generation")
    ]


def write_text(setup: Setup, model: Path) -> Path:
    """The start of Python's own help topics, cut to whole windows; llama.cpp insists on two."""
    everything = help_text()
    wanted = KL_CONTEXT * (2 if setup.smoke else KL_WINDOWS)
    starts = (everything[:size] for size in range(wanted * 3, len(everything), KL_CONTEXT // 2))
    path = setup.scratch / "text.txt"
    path.write_text(next(text for text in starts if setup.lodger.count_tokens(model, text) > wanted), encoding="utf-8")
    return path


def divergence(setup: Setup) -> list[Comparison]:
    """llama.cpp judges both quantisers' files, which also shows that it loads ours."""
    original, peer = model_file(setup.workspace, "135M", "BF16"), setup.peers[0]
    text, logits, our_file = write_text(setup, original), setup.scratch / "logits", setup.scratch / "ours.gguf"
    peer.save_logits(original, text, logits)
    comparisons = []
    for quant in WRITTEN_FORMATS[-1:] if setup.smoke else WRITTEN_FORMATS + OTHER_RECIPES:
        file, work = model_file(setup.workspace, "135M", quant), f"SmolLM2-135M {quant}"
        theirs = [peer.divergence(file, logits)]
        ours = [round(setup.lodger.divergence(file, original, text), 6)]
        comparisons.append(Comparison("accuracy", work, "engine", ours, theirs, "llama.cpp on the same file", 1.05))
        if quant not in WRITTEN_FORMATS:
            continue
        setup.lodger.quantize(original, quant, our_file)
        ours = [peer.divergence(our_file, logits)]
        comparisons.append(Comparison("accuracy", work, "quantiser", ours, theirs, "llama-quantize's file", 1.0))
        our_file.unlink()
    return comparisons


def python_import(setup: Setup) -> list[Comparison]:
    python = binding.install(setup.scratch / "venv", setup.lodger)
    samples = setup.interleave({code: partial(binding.start_up, python, code) for code in ("import lodger", "pass")})
    ours, bare = (column(rounds, "ms") for rounds in samples.values())
    return [Comparison("import", "import lodger", "start to exit", ours, bare, "python -c pass", 2.0)]


def python_generation(setup: Setup) -> list[Comparison]:
    python = binding.install(setup.scratch / "venv", setup.lodger)
    file = binding.quantised_file(setup.workspace, setup.lodger)
    setup.lodger.start(file)
    os.sync()
    race = binding.Race(setup.lodger, file, setup.tokens(512))
    samples = setup.interleave({"python": partial(race.python, python), "command": race.command})
    ours, command = (column(rounds, "generation") for rounds in samples.values())
    return [Comparison("python", "SmolLM2-360M Q4_0, streamed", "generation", ours, command, "lodger run", 0.97)]


def restore(setup: Setup) -> list[Comparison]:
    python, file = binding.install(setup.scratch / "venv", setup.lodger), setup.warm_file("360M", "Q8_0")
    saved = setup.scratch / "saved.chat"
    restored, reread = restoring.milliseconds(python, setup.lodger, file, saved, setup.tokens(2000), setup.rounds)
    work = f"{MODEL_NAMES['360M']} Q8_0, 2,000 tokens"
    return [Comparison("restore", work, "restore to first token", restored, reread, "rereading", 1 / 20)]


def constraint_masks(setup: Setup) -> list[Comparison]:
    masks = constraints.Masks(setup.workspace, setup.lodger)
    ours, theirs = setup.interleave({"ours": masks.ours, "theirs": masks.theirs}).values()
    return [
        Comparison("constraints", work, measure, column(ours, measure), column(theirs, measure), constraints.PEER, 1.5)
        for work, measure in (("Documents and tool calls", "mean mask"), ("40 tools", "start-up"))
    ]


def constrained_generation(setup: Setup) -> list[Comparison]:
    reply = partial(constraints.generation, setup.lodger, setup.warm_file("1B", "Q4_K_M"), setup.tokens(256))
    samples = setup.interleave({"held": partial(reply, setup.scratch / "schema.json"), "free": partial(reply, None)})
    held, free = (column(rounds, "generation") for rounds in samples.values())
    return [Comparison("constrained", f"{MODEL_NAMES['1B']} Q4_K_M", "generation", held, free, "no constraint", 0.95)]


def speculated(setup: Setup, drafts: bool) -> list[Comparison]:
    """The two settings take turns at each prompt. With a draft model lookup is still on, as it is for any user."""
    replies = speculation.Replies(setup.lodger, setup.warm_file("360M", "Q8_0"), setup.tokens(96))
    options: list[str | Path] = ["--draft", setup.warm_file("135M", "Q8_0")] if drafts else ["--speculate", "auto"]
    comparisons = []
    for kind, prompts in PROMPTS.items():
        if drafts and prompts is not OPEN_WRITING:
            continue
        target = None if drafts else 0.97 if prompts is OPEN_WRITING else 2.0
        samples = [
            setup.interleave(
                {
                    "on": partial(replies.measure, prompt, *options),
                    "off": partial(replies.measure, prompt, *PLAIN),
                }
            )
            for prompt in prompts
        ]
        on, off = ([sample[setting] for sample in samples] for setting in ("on", "off"))
        note(f"      {kind}: {speculation.acceptance(on)}")
        source = "135M draft model" if drafts else "lookup"
        ours, plain = speculation.speeds(on), speculation.speeds(off)
        comparisons.append(Comparison("speculation", kind, source, ours, plain, "--speculate off", target))
    return comparisons


# A name before a slash selects all the rows that share it.
ROWS: dict[str, Callable[[Setup], list[Comparison]]] = {
    "main/360m-q4_0": partial(speed, model="360M", quant="Q4_0", targets=(2.3, 1.6)),
    "main/360m-q4_k_m": partial(speed, model="360M", quant="Q4_K_M", targets=(3.2, 1.9)),
    "main/360m-q8_0": partial(speed, model="360M", quant="Q8_0", targets=(1.3, 1.3)),
    "main/1b-q4_k_m": partial(speed, model="1B", quant="Q4_K_M", targets=(2.0, 1.35)),
    **{
        f"families/{model.lower()}": partial(speed, model=model, quant="Q4_K_M", targets=(2.0, 1.35))
        for model in ("Qwen3-0.6B", "Qwen3.5-0.8B", "Gemma-3-270M")
    },
    "families/experts": partial(speed, model="experts", quant="Q4_K_M", targets=(1.2, 1.0)),
    **{f"embeddings/minilm-{quant.lower()}": partial(embeddings, quant=quant) for quant in ("F16", "Q8_0")},
    "depth/f16-kv": partial(depth, kv="f16"),
    "depth/q8_0-kv": partial(depth, kv="q8_0"),
    "batch": batch,
    "serving/clients": served_clients,
    "serving/repeat": served_again,
    **{
        f"formats/{quant.lower()}": partial(speed, model="250M", quant=quant, targets=(1.2, 1.0))
        for quant in OTHER_FORMATS
    },
    "start/360m": partial(start, model="360M", quant="Q4_0"),
    "start/1b": partial(start, model="1B", quant="Q4_K_M"),
    "start/8b": partial(start, model="8B", quant="Q4_K_M"),
    "restore": restore,
    "contention": contention,
    "kl": divergence,
    "constraints/masks": constraint_masks,
    "constraints/generation": constrained_generation,
    "speculation/lookup": partial(speculated, drafts=False),
    "speculation/draft": partial(speculated, drafts=True),
    "python/import": python_import,
    "python/generation": python_generation,
    **{
        f"gpu/{model}-{quant}".lower(): partial(vulkan_speed, model=model, quant=quant)
        for model, quant in (("360M", "Q4_0"), ("1B", "Q4_K_M"), ("1B", "F16"), ("8B", "Q4_K_M"))
    },
}
