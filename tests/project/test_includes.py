"""Includes point one way, as docs/architecture.md describes."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "src"
TEXT = {"text", "text/unicode", "text/tokenizer", "text/template", "text/grammar"}
BACKEND = {"base", "platform", "quant", "graph", "plan", "backend"}
RUNTIME = BACKEND | TEXT | {"formats", "models", "chat", "runtime"}

# What each folder of src/ may include besides itself: whole folders, or single headers.
MAY_INCLUDE = {
    "base": set(),
    "platform": {"base"},
    "quant": {"base", "platform"},
    "formats": {"base", "platform", "quant"},
    "text": {"base"},
    "text/unicode": {"base"},
    "text/tokenizer": {"base", "text", "text/unicode", "formats/metadata.h"},
    "text/template": {"base", "text", "text/unicode"},
    "text/grammar": {"base", "text/unicode", "text/tokenizer/tokenizer.h"},
    "graph": {"base", "quant"},
    "models": {"base", "graph", "quant/tensor.h"},
    "plan": {"base", "quant", "graph"},
    "backend": BACKEND | {"backend/gpu/gpu.h"},
    "backend/reference": BACKEND,
    "backend/cpu": BACKEND,
    "backend/gpu": BACKEND,
    "backend/vulkan": {"base", "platform", "backend/gpu"},
    "backend/cuda": {"base", "platform", "backend/gpu"},
    "chat": {"base", "platform/local_time.h", "platform/system.h"} | TEXT,
    "runtime": RUNTIME | {"backend/gpu/gpu.h"},
    "capi": RUNTIME | {"lodger/lodger.h"},
}
MAY_ALSO_INCLUDE = {
    "backend/devices.cpp": {"backend/reference", "backend/cpu"},
    "backend/gpu_system.cpp": {"backend/vulkan", "backend/cuda"},
}

# Outside src/platform, the headers from beyond the C++ library that a folder may include.
FOREIGN_HEADERS = {
    "base": r"nlohmann/.*",
    "backend/cpu": r"[a-z]mmintrin\.h|arm_neon\.h|simde/.*",
    "backend/vulkan": r"vulkan/vulkan_core\.h",
    "backend/cuda": r"cuda\.h|cudaTypedefs\.h",
    "capi": r"lodger/lodger\.h",
}
ANYWHERE = r"[a-z_]+|xxhash\.h"
# These bring initialisers, locales, narrow paths or unbounded recursion.
BANNED = {"filesystem", "fstream", "iostream", "locale", "regex", "sstream"}


def includes(folder, opener):
    files = [path for path in sorted(folder.rglob("*")) if path.suffix in (".h", ".hpp", ".inc", ".c", ".cpp")]
    assert files, folder
    pattern = re.compile(rf'^\s*#\s*include\s*{opener}([^">]+)', re.MULTILINE)
    return [(path, header) for path in files for header in pattern.findall(path.read_text(encoding="utf-8"))]


def module_of(path):
    """The innermost listed folder; a folder that is not listed is its own module, which nothing may include."""
    folders = [parent.as_posix() for parent in Path(path).parents]
    return next((folder for folder in folders if folder in MAY_INCLUDE), folders[0])


def test_each_module_includes_only_those_below_it():
    wrong = []
    for path, header in includes(SOURCE, '"'):
        name = path.relative_to(SOURCE).as_posix()
        allowed = {module_of(name)} | MAY_INCLUDE[module_of(name)] | MAY_ALSO_INCLUDE.get(name, set())
        if ".." in header or not allowed & {header, module_of(header)}:
            wrong.append(f"{name} includes {header}")
    assert wrong == []


def test_only_the_platform_layer_includes_system_headers():
    wrong = []
    for path, header in includes(SOURCE, "<"):
        module = module_of(path.relative_to(SOURCE))
        portable = re.fullmatch(f"{ANYWHERE}|{FOREIGN_HEADERS.get(module, '')}", header)
        if header in BANNED or not (portable or module == "platform"):
            wrong.append(f"{path.relative_to(SOURCE)} includes <{header}>")
    assert wrong == []


def test_programs_and_public_headers_see_nothing_of_src():
    wrong = [
        f"{path.relative_to(ROOT)} includes {header}"
        for folder in ("apps", "examples", "include")
        for path, header in includes(ROOT / folder, '["<]')
        if ".." in header or (SOURCE / header).is_file()
    ]
    assert wrong == []


def test_no_using_declaration_or_namespace_alias_is_unused():
    """clang-tidy looks for these only in a unit's main file, which in a unity build holds no code."""
    declaration = re.compile(r"^(?:using [\w:]*::(\w+);|namespace (\w+) =)", re.MULTILINE)
    texts = {
        path: path.read_text(encoding="utf-8")
        for folder in ("src", "apps", "bench", "bindings/kotlin/jni", "tests")
        for path in (ROOT / folder).rglob("*.cpp")
    }
    names = [(path, "".join(found)) for path, text in texts.items() for found in declaration.findall(text)]
    assert names
    assert [(path.name, name) for path, name in names if len(re.findall(rf"\b{name}\b", texts[path])) < 2] == []
