"""Finds the hot loops of the Arm kernels in their object files."""

import heapq
import re
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

OBJDUMP = "aarch64-linux-gnu-objdump"
SETS = ("neon", "dotprod", "i8mm")

# Multiply-accumulates in one instruction.
INTEGER_WORK = {"usmmla": 32, "sdot": 16, "usdot": 16, "smull": 8, "smull2": 8, "smlal": 8, "smlal2": 8}
FLOAT_WORK = {"fmla": 4}

# By name: the number in WeightType, and for a format of 256 columns the halves in a row of its header.
FEW_TOKEN_FORMATS = {"Q4_0": (4, 0), "Q5_0": (6, 0), "Q8_0": (3, 0), "Q4_K": (10, 2), "Q6_K": (12, 1), "F16": (1, 0)}
# By Arithmetic's bias, groups and floor.
TILE_FORMATS = {
    (8, 1, False): "Q4_0",
    (16, 1, False): "Q5_0, MXFP4",
    (128, 1, False): "Q8_0, IQ4",
    (0, 1, True): "Q4_K, Q4_1",
    (16, 1, True): "Q5_K, Q5_1",
    (32, 2, False): "Q6_K",
    (4, 2, False): "Q3_K",
    (0, 2, True): "Q2_K",
}

_BRANCH = re.compile(r"(b|b\.\w+|cbn?z|tbn?z)\s(?:.*\s)?([0-9a-f]+)$")

Function = dict[int, str]  # instructions by address


@dataclass(frozen=True)
class Loop:
    """One turn of a loop, as an assembler reads it."""

    instructions: tuple[str, ...]

    def count(self, weights: dict[str, int]) -> int:
        return sum(weights.get(text.split()[0], 0) for text in self.instructions if re.search(r"\sv\d+\.", text))

    def stack_accesses(self) -> list[str]:
        return [text for text in self.instructions if re.search(r"\[(sp|x29)\b", text)]


@dataclass(frozen=True)
class Kernel:
    name: str
    integer: bool
    loop: Loop
    # A K format decodes its steps in a loop of its own, which turns this often for each turn of the other.
    header: tuple[Loop, float] | None = None

    def work(self) -> int:
        return self.loop.count(INTEGER_WORK if self.integer else FLOAT_WORK)


def object_of(build: Path, name: str) -> Path:
    return build / "src/backend/cpu/CMakeFiles" / f"lodger_backend_cpu_{name}.dir" / "isa" / f"{name}.cpp.o"


def read_functions(path: Path) -> dict[str, Function]:
    """By mangled name, since binutils cannot demangle a structure that is a template's argument."""
    listing = subprocess.check_output([OBJDUMP, "--disassemble", "--no-show-raw-insn", path], text=True)
    functions: dict[str, Function] = {}
    current: Function = {}
    for line in listing.splitlines():
        if title := re.fullmatch(r"[0-9a-f]+ <(.*)>:", line):
            current = functions.setdefault(title[1], {})
        elif instruction := re.match(r"\s*([0-9a-f]+):\t([^<]*?)\s*(<|//|$)", line):
            current[int(instruction[1], 16)] = " ".join(instruction[2].split())
    return functions


def _successors(function: Function, address: int) -> list[int]:
    text = function[address]
    following = [] if text.split()[0] in ("b", "br", "ret") else [address + 4]
    if branch := _BRANCH.match(text):
        following.append(int(branch[2], 16))
    return [at for at in following if at in function]


def _shortest_path(function: Function, start: int, end: int) -> list[int]:
    """The addresses after `start`, up to `end`; none if there is no way."""
    queue = [(1, at, start) for at in sorted(_successors(function, start))]
    before: dict[int, int] = {}
    while queue and end not in before:
        length, address, previous = heapq.heappop(queue)
        if address not in before:
            before[address] = previous
            for at in _successors(function, address):
                heapq.heappush(queue, (length + 1, at, address))
    path = [end] if end in before else []
    while path and before[path[-1]] != start:
        path.append(before[path[-1]])
    return path[::-1]


def _loops(function: Function, wanted: Callable[[Loop], bool]) -> dict[int, Loop]:
    """The shortest way round from each backward branch, by its lowest address. Loops that hold others are left out."""
    found: dict[frozenset[int], tuple[int, Loop]] = {}
    for address, text in function.items():
        if (branch := _BRANCH.match(text)) and int(branch[2], 16) <= address:
            path = _shortest_path(function, address, address)
            loop = Loop(
                tuple(
                    re.sub(r"\w+$", "0", function[at]) if _BRANCH.match(function[at]) else function[at] for at in path
                )
            )
            if path and wanted(loop):
                found[frozenset(path)] = min(path), loop
    inner: dict[int, Loop] = {}
    taken: set[int] = set()
    for addresses in sorted(found, key=len):
        if taken.isdisjoint(addresses):
            taken |= addresses
            inner.update([found[addresses]])
    return inner


def _only(functions: dict[str, Function], pattern: str) -> Function:
    matches = [function for name, function in functions.items() if re.search(pattern, name)]
    if len(matches) != 1:
        raise LookupError(f"{len(matches)} functions match {pattern}")
    return matches[0]


def hot_loop(function: Function, weights: dict[str, int]) -> Loop:
    return max(_loops(function, lambda loop: loop.count(weights) > 0).values(), key=lambda loop: loop.count(weights))


def _kernel(name: str, function: Function, integer: bool, header_halves: int = 0, tokens: int = 1) -> Kernel:
    weights = INTEGER_WORK if integer else FLOAT_WORK
    loop = hot_loop(function, weights)
    if header_halves == 0:
        return Kernel(name, integer, loop)
    conversions = {"fcvtl": 4, "fcvtl2": 4}
    (header,) = _loops(function, lambda each: each.count(conversions) > 0 and each.count(weights) == 0).values()
    header_work = header.count(conversions) // header_halves * 256 * tokens
    return Kernel(name, integer, loop, (header, loop.count(weights) / header_work))


def tiles(functions: dict[str, Function]) -> Iterator[Kernel]:
    """The products of a prompt."""
    for (bias, groups, floor), formats in TILE_FORMATS.items():
        # A mangled structure may leave out the zeros at its end.
        arithmetic = f"Li{bias}ELi{groups}E" + ("Lb1EE" if floor else "(Lb0E)?E")
        function = _only(functions, rf"^_ZN\w*?\dMultiply(Quantized|Paired)TileIXtl\w*?ArithmeticE{arithmetic}")
        yield _kernel(f"Prompt, {formats}", function, integer=True)
    yield _kernel("Prompt, floats", _only(functions, r"\dMultiplyFloatTileE"), integer=False)


def few_tokens(functions: dict[str, Function], tokens: int) -> Iterator[Kernel]:
    for name, (number, header_halves) in FEW_TOKEN_FORMATS.items():
        arguments = rf"IL\w*?WeightTypeE{number}ELi{tokens}E"
        # The loops of a paired kernel are in a function of their own unless the compiler has inlined it.
        kind = (
            "Quantized" if any(re.search(f"MultiplyFewQuantized{arguments}", each) for each in functions) else r"\w+?"
        )
        function = _only(functions, rf"\dMultiplyFew{kind}{arguments}")
        label = f"{tokens} token{'s' * (tokens > 1)}, {name}"
        yield _kernel(label, function, name != "F16", header_halves, tokens)


def attention(functions: dict[str, Function], queries: int) -> Iterator[Kernel]:
    function = _only(functions, rf"SpanAttentionI\w*?HalfCacheELi{queries}EE3Run")
    loops = _loops(function, lambda each: each.count({"fcvtl": 1, "fcvtl2": 1}) > 1 and each.count(FLOAT_WORK) > 0)
    first, second = loops
    if not _shortest_path(function, first, second):
        first, second = second, first
    yield Kernel(f"Attention, {queries} queries by keys", False, loops[first])
    yield Kernel(f"Attention, {queries} weights by values", False, loops[second])


def kernels(functions: dict[str, Function]) -> Iterator[Kernel]:
    yield from tiles(functions)
    for tokens in (1, 4):
        yield from few_tokens(functions, tokens)
    for queries in (3, 6):
        yield from attention(functions, queries)
