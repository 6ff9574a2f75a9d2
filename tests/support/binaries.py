"""What the library may export, and what it is built from."""

import re
from pathlib import Path

HEADER = Path(__file__).resolve().parents[2] / "include/lodger/lodger.h"


def declared_functions() -> list[str]:
    declared = re.findall(r"^LODGER_API [^(]*\b(lodger_\w+)\(", HEADER.read_text(), re.M)
    assert "lodger_version" in declared
    return sorted(declared)


def cmake_cache(build: Path) -> dict[str, str]:
    return dict(re.findall(r"^(\w+):\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.M))


def cuda_images(content: bytes) -> list[tuple[str, str]]:
    """The target and the kernel of each cubin, and of each text of PTX, in a file."""
    images = [("ptx", name.decode()) for name in re.findall(rb"\.visible \.entry Lodger(\w+)\(", content)]
    for header in re.finditer(rb"\x7fELF\x02\x01\x01.(.).{9}\xbe\x00.{28}(..)", content, re.DOTALL):
        # Version 8 of NVIDIA's ABI moved the capability to the second byte of the flags.
        capability = header[2][header[1][0] >= 8]
        name = re.compile(rb"\.text\.Lodger(\w+)\0").search(content, header.end())
        images.append((str(capability), name[1].decode() if name else ""))
    return images
