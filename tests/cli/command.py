"""Runs the command as a user's shell would."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pexpect

TIMEOUT_SECONDS = 60


@dataclass
class Lodger:
    program: Path
    environment: dict[str, str]
    folder: Path

    def __call__(
        self, *arguments: object, stdin: bytes = b"", status: int = 0, **options: Any
    ) -> subprocess.CompletedProcess[bytes]:
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate(stdin, timeout=TIMEOUT_SECONDS)
            finally:
                process.kill()
        assert process.returncode == status, err.decode(errors="replace")
        return subprocess.CompletedProcess(arguments, status, out, err)

    def json(self, *arguments: object, **options: Any) -> Any:
        return json.loads(self(*arguments, "--json", **options).stdout)

    def error(self, *arguments: object, status: int = 1, **options: Any) -> str:
        """The message of a command that must fail and print no result."""
        result = self(*arguments, status=status, **options)
        assert not result.stdout
        assert result.stderr.startswith(b"lodger: ")
        return result.stderr.decode()

    def start(self, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = [word if isinstance(word, bytes) else str(word) for word in arguments]
        return subprocess.Popen([self.program, *words], env=self.environment, cwd=self.folder, **pipes | options)

    def in_terminal(self, *arguments: object) -> Any:
        terminal = pexpect.spawn(
            str(self.program),
            [str(word) for word in arguments],
            env=self.environment,
            cwd=self.folder,
            encoding="utf-8",
            timeout=TIMEOUT_SECONDS,
        )
        terminal.delaybeforesend = None
        terminal.ptyproc.delayafterclose = 0
        return terminal
