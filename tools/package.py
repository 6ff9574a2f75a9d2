"""Packs finished builds into dist/: a wheel and an archive for each preset, and the source package.

`make wheels` builds the presets and then runs this. Nothing is compiled here.
"""

import argparse
import json
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
VERSION: str = runpy.run_path(str(ROOT / "bindings/python/lodger/_version.py"))["__version__"]
SOURCE_PACKAGE = DIST / f"lodger-{VERSION}.tar.gz"


@dataclass(frozen=True)
class Platform:
    preset: str
    name: str
    wheel_tag: str

    @property
    def windows(self) -> bool:
        return self.name.startswith("windows")

    @property
    def wheel(self) -> Path:
        return DIST / f"lodger-{VERSION}-py3-none-{self.wheel_tag}.whl"

    @property
    def folder_name(self) -> str:
        """The one folder at the top of the archive."""
        return f"lodger-{VERSION}-{self.name}"

    @property
    def archive(self) -> Path:
        return DIST / (self.folder_name + (".zip" if self.windows else ".tar.gz"))


PLATFORMS = {
    platform.preset: platform
    for platform in (
        Platform("manylinux", "linux-x86_64", "manylinux_2_28_x86_64"),
        Platform("arm64", "linux-aarch64", "manylinux_2_28_aarch64"),
        Platform("windows", "windows-x86_64", "win_amd64"),
    )
}


def run(*command: str | Path) -> str:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def install(platform: Platform, folder: Path, *options: str) -> None:
    run("cmake", "--install", ROOT / "build" / platform.preset, "--prefix", folder, *options)


def run_backend(kind: str, folder: Path, settings: dict[str, str]) -> None:
    options = [f"--config-setting={name}={value}" for name, value in settings.items()]
    run(sys.executable, "-m", "build", kind, "--no-isolation", "--skip-dependency-check", "--outdir", folder, *options)


def audit(wheel: Path, tag: str) -> None:
    """Exits unless the wheel runs on every system that its tag promises."""
    found = json.loads(run(sys.executable, "-m", "auditwheel", "show", "--json", wheel))["overall_tag"]

    def glibc(name: str) -> list[int]:
        return [int(number) for number in name.split("_")[1:3]]

    if not found.startswith("manylinux_") or glibc(found) > glibc(tag):
        sys.exit(f"{wheel.name} is fit only for {found}. `auditwheel show` on it gives the reason.")


def make_wheel(platform: Platform, work: Path) -> None:
    native = work / f"native-{platform.preset}"
    install(platform, native, "--component", "wheel")
    settings = {
        "wheel.cmake": "false",
        "wheel.platlib": "true",
        "wheel.tags": f"py3-none-{platform.wheel_tag}",
        f"wheel.force-include.{native.relative_to(ROOT)}": "lodger/_native",
    }
    run_backend("--wheel", work, settings)
    if not platform.windows:
        audit(work / platform.wheel.name, platform.wheel_tag)


def make_archive(platform: Platform, work: Path) -> None:
    folder = work / platform.folder_name
    install(platform, folder)
    if platform.windows:
        shutil.make_archive(str(folder), "zip", work, folder.name)
        return

    def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        return entry

    with tarfile.open(work / platform.archive.name, "w:gz") as archive:
        archive.add(folder, folder.name, filter=anonymous)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("presets", nargs="+", choices=PLATFORMS)
    platforms = [PLATFORMS[preset] for preset in parser.parse_args().presets]
    DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=DIST) as name:
        work = Path(name)
        run_backend("--sdist", work, {})
        results = [SOURCE_PACKAGE]
        for platform in platforms:
            make_wheel(platform, work)
            make_archive(platform, work)
            results += [platform.wheel, platform.archive]
        for path in results:
            (work / path.name).replace(path)
            print(path.relative_to(ROOT))


if __name__ == "__main__":
    main()
