"""This process: what it can load, and what a report must not give away."""

import os
import re
import sys
from typing import Any

from lodger._doctor.binary import ARM, ARM64, X86, X86_64

_SECRET_NAME = re.compile("TOKEN$|SECRET|PASSWORD|API_KEY")
_MIN_SECRET_LENGTH = 8


def system() -> str:
    return {"win32": "Windows", "darwin": "macOS"}.get(sys.platform, "Linux")


def machine() -> str:
    """Python's architecture, which need not be the computer's. Empty if it is none that Lodger is built for."""
    wide = sys.maxsize > 2**32
    arm, x86 = (ARM64, X86_64) if wide else (ARM, X86)
    if sys.platform == "win32":
        return arm if "(ARM" in sys.version else x86
    name = os.uname().machine
    if name.startswith(("arm", "aarch64")):
        return arm
    return x86 if re.fullmatch("x86_64|i.86", name) else ""


def glibc() -> tuple[int, ...]:
    """Empty with another C library."""
    try:
        text = getattr(os, "confstr")("CS_GNU_LIBC_VERSION")  # noqa: B009 (Windows has none)
    except (AttributeError, OSError, ValueError):
        return ()
    return tuple(map(int, re.findall("[0-9]+", text or "")[:2]))


def dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))


def redacted(value: Any) -> Any:
    """The same text or JSON value, with the home folder as ~ and no secret of the environment."""
    if isinstance(value, dict):
        return {key: redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [redacted(item) for item in value]
    if not isinstance(value, str):
        return value
    for name, secret in os.environ.items():
        if len(secret) >= _MIN_SECRET_LENGTH and _SECRET_NAME.search(name.upper()):
            value = value.replace(secret, "<hidden>")
    home = os.path.expanduser("~")
    for folder in (home.rstrip("/\\"), os.path.realpath(home).rstrip("/\\")):
        if folder and not folder.endswith(":"):
            pattern = rf"(?<![\w.~-]){re.escape(folder)}(?![\w-]|\.\w)"
            value = re.sub(pattern, "~", value, flags=re.IGNORECASE if sys.platform == "win32" else 0)
    # A file's name need not be UTF-8, but a report must be.
    return value.encode(errors="backslashreplace").decode()
