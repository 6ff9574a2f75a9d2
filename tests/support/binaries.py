"""What the library may export."""

import re
from pathlib import Path

HEADER = Path(__file__).resolve().parents[2] / "include/lodger/lodger.h"


def declared_functions() -> list[str]:
    declared = re.findall(r"^LODGER_API [^(]*\b(lodger_\w+)\(", HEADER.read_text(), re.M)
    assert "lodger_version" in declared
    return sorted(declared)
