"""Loads libraries and says how far it gets: probe.py VERSION FUNCTION,... LIBRARY...

It runs as a script, in a process that may die, and imports nothing of the package. With a VERSION, it goes on to check
the last library and to run its self-test.
"""

import ctypes
import os
import sys
from collections.abc import Callable

MARK = "@lodger "

Say = Callable[[str, object], None]


def load(name: str) -> ctypes.CDLL:
    if sys.platform != "win32":
        return ctypes.CDLL(name)
    # Otherwise Windows may show a dialog, and wait for a click.
    set_mode, old_mode = ctypes.WinDLL("kernel32").SetThreadErrorMode, ctypes.c_uint32()
    set_mode(0x8003, ctypes.byref(old_mode))
    try:
        return ctypes.CDLL(name)
    finally:
        set_mode(old_mode, None)


def refusal(error: Exception) -> tuple[str, int]:
    """The loader's message, and its code on Windows, where ctypes hides that of a missing file."""
    if isinstance(error, UnicodeDecodeError):  # from a message that quotes a path which is not UTF-8
        return os.fsdecode(error.object), 0
    return str(error), getattr(error, "winerror", None) or (126 if isinstance(error, FileNotFoundError) else 0)


def identity(library: ctypes.CDLL, functions: list[str]) -> tuple[str | None, list[str]]:
    """The library's version, and the functions that it lacks."""
    lacking = [name for name in functions if not hasattr(library, name)]
    if "lodger_version" in lacking:
        return None, lacking
    library.lodger_version.restype = ctypes.c_char_p
    return (library.lodger_version() or b"").decode(errors="replace"), lacking


def self_test(library: ctypes.CDLL, say: Say) -> None:
    def call(name: str, result: type | None, pointer: object) -> object:
        return ctypes.CFUNCTYPE(result, ctypes.c_void_p)((name, library))(pointer)

    report = ctypes.c_void_p()
    if error := call("lodger_doctor", ctypes.c_void_p, ctypes.byref(report)):
        say("test_error", call("lodger_error_message", ctypes.c_char_p, error))
        call("lodger_error_free", None, error)
    else:
        say("report", call("lodger_buffer_data", ctypes.c_char_p, report))
        call("lodger_buffer_free", None, report)


def examine(names: list[str], version: str, functions: list[str], say: Say) -> None:
    for index, name in enumerate(names):
        say("loading", index)
        try:
            library = load(name)
        except (OSError, UnicodeDecodeError) as error:
            return say("refused", refusal(error))
    found = identity(library, functions)
    say("loaded", found)
    if found == (version, []):
        self_test(library, say)


def _print(event: str, value: object) -> None:
    sys.stdout.write(f"\n{MARK}{(event, value)!a}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    if sys.platform == "win32":
        ctypes.WinDLL("kernel32").SetErrorMode(0x8003)
    else:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    examine(sys.argv[3:], sys.argv[1], sys.argv[2].split(","), _print)
    os._exit(0)  # runs no library's finaliser
