"""Starts JVMs on what Gradle has built."""

import os
import re
import subprocess
from pathlib import Path

from tests.conftest import ROOT, built

BINDINGS = ROOT / "bindings/kotlin"
BUILD = ROOT / "build/kotlin"
QUICK = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]
JNI_WARNING = re.compile(r"^(WARNING|Warning|FATAL ERROR).*(native method|JNI|handler).*", re.MULTILINE)


def class_path(name):
    """A class path that Gradle's `prepareTests` has written."""
    return built(BUILD / f"{name}.classpath").read_text()


def jdk(program):
    return str(Path(os.environ["JAVA_HOME"], "bin", program)) if os.environ.get("JAVA_HOME") else program


def java(*arguments, environment=None, cwd=None):
    """Runs a JVM with JNI checks on. HotSpot only prints their warnings, so this is what makes them fail."""
    inherited = {name: value for name, value in os.environ.items() if name != "LODGER_LIBRARY"}
    result = subprocess.run(
        [jdk("java"), "-Xcheck:jni", *QUICK, *map(str, arguments)],
        env=inherited | {"LC_ALL": "C.UTF-8"} | (environment or {}),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=900,
    )
    assert not JNI_WARNING.search(result.stdout), f"The JVM warned about JNI:\n{result.stdout}"
    return result


def succeeds(result):
    assert result.returncode == 0, result.stdout
    return result.stdout


def junit(path, classes, *options):
    output = succeeds(java(*options, "-cp", path, "org.junit.runner.JUnitCore", *classes))
    print(output)
    assert re.search(r"^OK \([1-9]", output, re.MULTILINE)


def classes_under(module):
    """The names of a module's JUnit classes."""
    sources = sorted((BINDINGS / module / "src/test").glob("*/**/*Test.*"))
    return [".".join(path.with_suffix("").relative_to(BINDINGS / module / "src/test").parts[1:]) for path in sources]


def compile_java(folder, name, source, path=""):
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.java").write_text(source, encoding="utf-8")
    quick = [f"-J{option}" for option in QUICK]
    command = [jdk("javac"), *quick, "-encoding", "UTF-8", "-proc:none", "-cp", path, folder / f"{name}.java"]
    subprocess.run(command, check=True)
    return folder


def check(*arguments):
    """Runs one of the checks that the Gradle build makes before it packages anything."""
    return java("-cp", class_path("checks"), "lodger.checks.Main", *arguments)
