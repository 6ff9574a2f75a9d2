"""Starting the native command."""

import os
import signal
import sys

from lodger import _paths
from lodger._doctor.binary import read_binary


def check_command() -> dict[str, str] | None:
    """The problem that would stop the command from starting, as far as its files show."""
    from lodger._doctor import diagnosis, problems

    path = _paths.command_path()
    order, fault = diagnosis.check_files(path)
    if not fault and order[-1].binary:
        fault = problems.unfit(order[-1].binary)
    if not fault and not os.access(path, os.X_OK):
        why = "It has lost its permission, or is on a file system with noexec."
        fault = problems.problem(path, "may not be run", why, "Run chmod +x on it, or install the package elsewhere.")
    return fault


def run(arguments: list[str], stdout: int | None = None) -> tuple[int, bytes]:
    """Runs the command to its end. Ctrl-C reaches it directly, and is its business."""
    import subprocess

    # A handler, since ignoring the signal would be inherited.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        done = subprocess.run([_paths.command_path(), *arguments], stdout=stdout)
    finally:
        signal.signal(signal.SIGINT, previous)
    interrupted = done.returncode in (-signal.SIGINT, 0xC000013A)
    return 130 if interrupted else done.returncode, done.stdout


def become(arguments: list[str]) -> int:
    """Returns only on Windows, whose exec would give the console back while the command still ran."""
    if sys.platform == "win32":
        return run(arguments)[0]
    path = _paths.command_path()
    if path == _paths.BUNDLED_COMMAND and any(read_binary(file).truncated for file in (path, _paths.BUNDLED_LIBRARY)):
        raise OSError("it would die of SIGBUS")
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(path, [path, *arguments])
