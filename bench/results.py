"""What the benchmark found, and the JSON file that keeps it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from bench.workspace import whole_or_absent

SOFTWARE = "software"  # the table of a driver that is not a GPU


@dataclass(frozen=True)
class Comparison:
    table: str  # one of report.TITLES
    work: str
    measure: str
    ours: list[float]  # one for each round
    theirs: list[float]
    against: str
    target: float | None

    @property
    def ratio(self) -> float:
        return median(self.ours) / median(self.theirs)

    @property
    def missed(self) -> bool:
        if self.target is None:
            return False
        is_speed = self.table in ("speed", "gpu", "constrained", "speculation", "python")
        return self.ratio < self.target if is_speed else self.ratio > self.target


@dataclass(frozen=True)
class RowResult:
    """Rows may be measured on different days, so each has its own record of the conditions."""

    date: str
    machine: str
    lodger: str
    peer: str  # empty if llama.cpp took no part
    comparisons: list[Comparison]

    @property
    def publishable(self) -> bool:
        return all(entry.table != SOFTWARE for entry in self.comparisons)


def load(path: Path) -> dict[str, RowResult]:
    rows = json.loads(path.read_text())
    return {
        name: RowResult(**(row | {"comparisons": [Comparison(**entry) for entry in row["comparisons"]]}))
        for name, row in rows.items()
    }


def merge(path: Path, name: str, result: RowResult, order: list[str]) -> None:
    rows = (load(path) if path.exists() else {}) | {name: result}
    with whole_or_absent(path) as partial:
        partial.write_text(json.dumps({key: asdict(rows[key]) for key in order if key in rows}, indent=1) + "\n")
