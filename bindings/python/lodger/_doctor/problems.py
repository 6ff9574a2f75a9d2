"""Each fault in words: the file, the cause and the fix."""

import os
import re
import sys

from lodger import _paths
from lodger._doctor import host
from lodger._doctor.binary import ARM, X86, Binary
from lodger._doctor.dependencies import Dependency
from lodger._version import __version__

Problem = dict[str, str]  # what, why, fix, and the file at fault

_REINSTALL = "Install the package again, with pip's --force-reinstall --no-cache-dir."
_BUILD = "build Lodger on this machine with `pip install .` in its source folder"
# Windows' codes.
_NOT_FOUND, _NO_SUCH_FUNCTION = 126, 127
_INITIALISER_FAILED = (998, 1114)
_BLOCKED = (5, 225, 226, 577, 1260, 4551)


def problem(file: str, what: str, why: str, fix: str) -> Problem:
    return {"what": f"{file} {what}.", "why": why, "fix": fix, "file": file}


def described(entry: Problem) -> str:
    return f"{entry['what']}\n    Why: {entry['why']}\n    Fix: {entry['fix']}"


def replacing(path: str) -> str:
    """How to get a good copy of the file."""
    if path == _paths.library_path() and _paths.library_is_named():
        return f"Point LODGER_LIBRARY at a working library of Lodger {__version__}, or unset it to use the package's."
    if path in (_paths.BUNDLED_LIBRARY, _paths.BUNDLED_COMMAND):
        return _REINSTALL
    return f"Replace {os.path.basename(path)} with a good copy, by installing again whatever it came with."


def unreadable(path: str, error: OSError) -> Problem:
    if os.path.isdir(path):
        why = f"The library's own file, {os.path.basename(_paths.BUNDLED_LIBRARY)}, has to be named."
        return problem(path, "is a folder", why, replacing(path))
    if os.path.exists(path) and not os.path.isfile(path):
        return problem(path, "is not a library", "It is a device, a pipe or a socket.", replacing(path))
    if os.path.exists(path) or isinstance(error, PermissionError):
        fix = "Give this user the right to read it and its folders."
        return problem(path, "cannot be read", f"The system says: {error.strerror}.", fix)
    if path not in (_paths.BUNDLED_LIBRARY, _paths.BUNDLED_COMMAND):
        return problem(path, "is missing", "LODGER_LIBRARY names it, but there is no such file.", replacing(path))
    why = "The package was copied without its native files, or a virus scanner has removed them."
    return problem(path, "is missing", why, f"{_REINSTALL} In a source folder, set LODGER_LIBRARY to a built library.")


def truncated(binary: Binary) -> Problem:
    why = (
        f"It has {binary.size:,} bytes, but its headers need at least {binary.needed_size:,}. "
        "A download or a copy was stopped, or the disk was full."
    )
    return problem(binary.path, "is truncated", why, replacing(binary.path))


def unfit(binary: Binary) -> Problem | None:
    """What the headers alone show. It explains a load that has failed, and never forbids one."""
    path, ours = binary.path, host.machine()
    if not binary.system:
        why = "It has no library's header. It may be a Git LFS pointer, a web page, or a link saved as text."
        return problem(path, "is not a library", why, replacing(path))
    if binary.system != host.system():
        return problem(path, f"is built for {binary.system}", f"This Python runs on {host.system()}.", replacing(path))
    if binary.machine and ours and binary.machine != ours:
        fix = "Use a 64-bit Python." if ours in (X86, ARM) else f"Get the build for {ours}. {replacing(path)}"
        why = f"It is built for {binary.machine}, but this Python is built for {ours}."
        return problem(path, "has the wrong architecture", why, fix)
    return _unfit_c_library(binary) if binary.system == "Linux" else None


def _unfit_c_library(binary: Binary) -> Problem | None:
    path, glibc = binary.path, host.glibc()
    if not glibc and (binary.glibc or "libc.so.6" in binary.imports):
        why = "This system has another C library, such as Alpine's musl."
        return problem(path, "needs glibc", why, f"Use a system with glibc, such as Debian, or {_BUILD}.")
    if glibc and any(name == "libc.so" or name.startswith("libc.musl") for name in binary.imports):
        return problem(path, "is built for musl or Android", "This system has glibc.", replacing(path))
    if binary.glibc[:2] > glibc:
        why = f"It needs glibc {host.dotted(binary.glibc)}, but this system has {host.dotted(glibc)}."
        fix = f"Use a newer system or a build for an older glibc, or {_BUILD}."
        return problem(path, "needs a newer glibc", why, fix)
    return None


def initialiser_failed(step: Dependency, how: str) -> Problem:
    why = f"{_role(step)}All that it needs loads, but its own start-up code {how}."
    fix = replacing(step.name)
    if step.needed_by:
        fix += " If it is a stray copy that hides the system's, remove it."
    elif sys.platform == "win32":
        fix += " If it still fails, allow the file in your security software."
    return problem(step.name, "fails to initialise", why, fix)


def refused(step: Dependency, message: str, code: int) -> Problem:
    """The loader refused this file, after loading all that it is known to need."""
    if (binary := step.binary or step.skipped) and (fault := unfit(binary)):
        return fault | {"why": _role(step) + fault["why"]}
    if code in _INITIALISER_FAILED:
        return initialiser_failed(step, f"failed (WinError {code})")
    if absent := re.match(
        r"(\S+): cannot open shared object file: No such|Error loading shared library (\S+):", message
    ):
        name = absent[1] or absent[2]
        return _missing(name, step.needed_by if name == step.name else step.name)
    if code == _NOT_FOUND and step.binary is None:
        return _missing(step.name, step.needed_by)
    if old := re.search(r"([^:]+): version `(\S+)' not found", message):
        file = old[1].strip()
        why = f"{step.name} needs its version {old[2]}."
        return problem(file, "is too old", why, "Update it, or take its folder out of LD_LIBRARY_PATH.")
    said = f"{_role(step)}The system says: {message}"
    if step.binary and (code in (_NOT_FOUND, _NO_SUCH_FUNCTION) or "undefined symbol" in message):
        fix = f"One of these is too old or missing, so update them: {', '.join(step.binary.imports)}."
        return problem(step.name, "needs a function that its dependencies lack", said, fix)
    if code in _BLOCKED:
        fix = "Allow the file in your security software or policy, or install the package in another folder."
        return problem(step.name, "is blocked", said, fix)
    if "failed to map segment" in message or "allocate memory" in message:
        fix = "Install the package on a file system without noexec, or raise the memory limit (ulimit -v)."
        return problem(step.name, "cannot be mapped into memory", said, fix)
    return problem(step.name, "cannot be loaded", said, replacing(step.name))


def conflict(path: str, message: str) -> Problem:
    why = f"It loads in a fresh Python, so something that this one has loaded or used up is in the way: {message}"
    return problem(path, "cannot be loaded into this process", why, "Open the model before importing other packages.")


def mismatch(path: str, version: str | None, lacking: list[str]) -> Problem | None:
    if version is None:
        return problem(path, "is not Lodger's library", "It has no function lodger_version.", replacing(path))
    if version != __version__:
        why = f"It is version {version}, but the Python package is version {__version__}."
        return problem(path, "has another version than the package", why, replacing(path))
    if lacking:
        why = f"It comes from another build of {version}, without {', '.join(lacking)}."
        return problem(path, "lacks functions that the package needs", why, replacing(path))
    return None


def _missing(name: str, needed_by: str) -> Problem:
    if sys.platform != "win32":
        fix = f"Install the package that provides {name}, or add its folder to LD_LIBRARY_PATH."
    elif name.lower().startswith(("vcruntime", "msvcp")):
        fix = "Install Microsoft's Visual C++ Redistributable."
    else:
        fix = f"Put {name} in {os.path.dirname(_paths.library_path())}. Python does not look for DLLs on the PATH."
    return problem(name, "is missing", f"{needed_by} needs it, and the system cannot find it.", fix)


def _role(step: Dependency) -> str:
    return f"{step.needed_by} needs it. " if step.needed_by else ""
