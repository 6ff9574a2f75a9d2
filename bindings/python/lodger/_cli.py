"""The `lodger` script and `python -m lodger`."""

import os
import sys

from lodger import _paths


def main() -> int:
    command = [_paths.command_path(), *sys.argv[1:]]
    if sys.platform == "win32":
        import subprocess

        return subprocess.call(command)
    os.execv(command[0], command)
