"""Where the native files are."""

import os
import sys

from lodger._version import __version__

WINDOWS = sys.platform == "win32"
LIBRARY_VARIABLE = "LODGER_LIBRARY"

_NATIVE = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_native")
_COMMAND = "lodger.exe" if WINDOWS else "lodger"
BUNDLED_LIBRARY = os.path.join(_NATIVE, "lodger.dll" if WINDOWS else "liblodger.so")
BUNDLED_COMMAND = os.path.join(_NATIVE, _COMMAND)


def library_is_named() -> bool:
    return bool(os.environ.get(LIBRARY_VARIABLE))


def library_path() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get(LIBRARY_VARIABLE) or BUNDLED_LIBRARY))


def is_as_installed(path: str) -> bool:
    """Whether this is the package's own library, with the size that the installer recorded."""
    site = os.path.dirname(os.path.dirname(_NATIVE))
    try:
        with open(
            os.path.join(site, f"lodger-{__version__}.dist-info", "RECORD"), encoding="utf-8", errors="replace"
        ) as record:
            start, end = f"lodger/_native/{os.path.basename(path)},", f",{os.path.getsize(path)}"
            return path == BUNDLED_LIBRARY and any(
                row.startswith(start) and row.strip().endswith(end) for row in record
            )
    except OSError:
        return False


def command_path() -> str:
    """The command that was built with the library, if there is one, and otherwise the package's own."""
    if library_is_named():
        folder = os.path.dirname(library_path())
        for path in (os.path.join(folder, _COMMAND), os.path.join(os.path.dirname(folder), "bin", _COMMAND)):
            if _is_native(path):
                return path
    return BUNDLED_COMMAND


def _is_native(path: str) -> bool:
    """An environment's bin/lodger is the script that calls this package, and running it would never end."""
    try:
        with open(path, "rb") as file:
            # On Windows that script is a program too, with a zip archive at its end.
            script = file.read(2) == b"#!"
            file.seek(max(0, os.path.getsize(path) - 22))
            return not script and file.read(4) != b"PK\5\6"
    except OSError:
        return False
