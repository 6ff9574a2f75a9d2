"""The manual's samples for the JVM. Gradle has compiled those in Kotlin, and test_android.py runs Android's."""

import os
import re

from tests.docs.belongings import GREETING
from tests.docs.conftest import home, reader  # noqa: F401
from tests.docs.kotlin_sources import packages_in
from tests.docs.pages import all_blocks, to_run
from tests.kotlin.jvm import QUICK, class_path, java, jdk, succeeds


def test_the_kotlin_samples_run(reader):  # noqa: F811
    packages = packages_in("core")
    output = succeeds(java("-cp", class_path("core"), "lodger.samples.RunnerKt", *packages, cwd=reader.folder))
    assert re.findall(r"^(\S+) ran$", output, re.MULTILINE) == packages
    assert GREETING in output.split()


def test_the_java_samples_run_by_the_commands_that_are_given(reader):  # noqa: F811
    blocks = [block for block in to_run(all_blocks()) if block.needs_jvm]
    commands = [block for block in blocks if block.language == "sh"]
    for block in blocks:
        if block.language == "java":
            name = re.search(r"public class (\w+)", block.text)[1] + ".java"
            assert any(name in command.text for command in commands), f"No command runs {block.place}"
            (reader.folder / name).write_text(block.text)
    del reader.environment["LODGER_LIBRARY"]
    reader.environment["JDK_JAVA_OPTIONS"] = " ".join(QUICK)
    if folder := os.path.dirname(jdk("java")):
        reader.environment["PATH"] = folder + os.pathsep + reader.environment["PATH"]
    assert {reader.read(command) for command in commands} == {GREETING}
