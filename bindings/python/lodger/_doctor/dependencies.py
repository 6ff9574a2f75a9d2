"""The files that loading a library brings in, found where the system's loader looks for them."""

import os
import re
import sys
from contextlib import suppress
from typing import NamedTuple

from lodger._doctor.binary import Binary, read_binary


class Dependency(NamedTuple):
    name: str  # a path, or a bare name that is left to the system's own folders
    binary: Binary | None
    needed_by: str  # empty for the library itself
    skipped: Binary | None = None  # a file of this name that the loader passes over, for its architecture


def load_order(library: Binary) -> list[Dependency]:
    """Each file comes after all that it needs, so the library is last."""
    order: list[Dependency] = []
    seen = {os.path.normcase(os.path.basename(library.path))}

    def visit(binary: Binary, needed_by: str, inherited: list[str]) -> None:
        rpath = [] if binary.runpath else _expanded(binary.rpath, binary) + inherited
        for name in binary.imports:
            # API sets are names that Windows maps to its own files.
            if os.path.normcase(name) in seen or name.lower().startswith(("api-ms-", "ext-ms-")):
                continue
            seen.add(os.path.normcase(name))
            found = _candidates(name, _folders(library, binary, rpath))
            usable = [each for each in found if sys.platform == "win32" or each.machine in (library.machine, "")]
            if usable:
                visit(usable[0], binary.path, rpath)
            else:
                order.append(Dependency(name, None, binary.path, found[0] if found else None))
        order.append(Dependency(binary.path, binary, needed_by))

    visit(library, "", [])
    return order


def _folders(library: Binary, binary: Binary, rpath: list[str]) -> list[str]:
    if sys.platform == "win32":
        return [os.path.dirname(library.path), sys.base_prefix]
    variable = os.environ.get("LD_LIBRARY_PATH")
    return rpath + (re.split("[:;]", variable) if variable else []) + _expanded(binary.runpath, binary)


def _expanded(folders: list[str], binary: Binary) -> list[str]:
    return [re.sub(r"\$ORIGIN|\$\{ORIGIN\}", lambda _: os.path.dirname(binary.path), folder) for folder in folders]


def _candidates(name: str, folders: list[str]) -> list[Binary]:
    found = []
    for path in [name] if "/" in name else [os.path.join(folder, name) for folder in folders]:
        with suppress(OSError):
            if os.path.isfile(path):
                found.append(read_binary(os.path.abspath(path)))
    return found
