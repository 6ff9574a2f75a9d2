"""Writes the manual's Kotlin samples where Gradle compiles them with the tests: python -m tests.docs.kotlin_sources"""

import hashlib
import re

from tests.docs.pages import ROOT, Block, all_blocks, to_run

FOLDER = ROOT / "build/kotlin/samples"
IMPORTS = ["java.io.File", "kotlinx.coroutines.*", "kotlinx.coroutines.flow.*", "kotlinx.serialization.*", "lodger.*"]
ANDROID = re.compile(r"\b(LodgerAndroid|viewModelScope)\b")
# What Kotlin does not allow inside a function, up to the next line that is not part of it.
TOP_LEVEL = re.compile(r"^(?:@.*\n)*(?:import|(?:\w+ )*(?:class|interface|object)) .*\n(?:[ })].*\n)*", re.MULTILINE)


def samples() -> list[Block]:
    return [block for block in to_run(all_blocks()) if block.language == "kotlin"]


def module_of(sample: Block) -> str:
    return "robolectric" if ANDROID.search(sample.text) else "core"


def package_of(sample: Block) -> str:
    """It follows from the text, so no class that was compiled from another text can stand in for a sample."""
    return "samples.s" + hashlib.sha256(sample.text.encode()).hexdigest()[:12]


def packages_in(module: str) -> list[str]:
    packages = [package_of(sample) for sample in samples() if module_of(sample) == module]
    assert packages
    return packages


def source_of(sample: Block) -> str:
    """A fragment has a `model`, or on Android the members of `Given`."""
    start = f"// {sample.place}\npackage {package_of(sample)}\n\n"
    if "fun main(" in sample.text:
        return start + sample.text
    imports, body = IMPORTS, TOP_LEVEL.sub("", sample.text)
    assert not re.search(r"^(suspend )?fun ", body, re.MULTILINE), f"{sample.place}: nothing would call its function."
    if module_of(sample) == "core":
        function = f'suspend fun main(): Unit = Lodger.load("model.gguf").use {{ model ->\n{body}}}\n'
    else:
        imports = [*imports, "androidx.lifecycle.viewModelScope", "lodger.android.*"]
        function = f"fun lodger.samples.Given.sample() {{\n{body}}}\n"
    return start + "".join(f"import {name}\n" for name in imports) + "".join(TOP_LEVEL.findall(sample.text)) + function


def main() -> None:
    for old in FOLDER.glob("*/*/Sample.kt"):
        old.unlink()
    for sample in samples():
        folder = FOLDER / module_of(sample) / package_of(sample)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "Sample.kt").write_text(source_of(sample), encoding="utf-8")


if __name__ == "__main__":
    main()
