"""Runs Windows programs under Wine."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.cli.command import Lodger

UNUSUAL_NAME = "Žé 模型 🙂"


def windows_path(path: Path) -> str:
    """Wine shows the whole file system as drive Z."""
    return "Z:" + str(path.absolute()).replace("/", "\\")


def unix_path(path: str) -> Path:
    assert path.startswith("Z:\\") and "/" not in path, path
    return Path(path.removeprefix("Z:").replace("\\", "/"))


def as_words(arguments: tuple[object, ...]) -> list[object]:
    return [windows_path(word) if isinstance(word, Path) and word.is_absolute() else word for word in arguments]


@dataclass
class Wine:
    program: Path
    environment: dict[str, str]

    def command(self, executable: Path, folder: Path, **variables: str) -> "WindowsProgram":
        return WindowsProgram(self.program, self.environment | variables, folder, executable)


@dataclass
class WindowsProgram(Lodger):
    """Like the command on Linux. An absolute Path among the arguments is spelt as Windows spells it."""

    executable: Path

    def start(self, *arguments: object, **options: Any) -> subprocess.Popen[bytes]:
        return super().start(*as_words((self.executable, *arguments)), **options)

    def in_terminal(self, *arguments: object) -> Any:
        return super().in_terminal(*as_words((self.executable, *arguments)))

    def json(self, *arguments: object, **options: Any) -> Any:
        """A "path" in the result is spelt as Linux spells it, so that the test can open it."""
        result = super().json(*arguments, **options)
        return result | {"path": str(unix_path(result["path"]))} if "\\" in result.get("path", "") else result
