"""The shipped libraries and commands need only what every system has, and loading a library runs none of our code."""

import subprocess
import sys

import pytest

from tests.support.binaries import declared_functions
from tests.wheels.formats import pe_hook_owners, read_elf, read_pe
from tools.package import ROOT

KINDS = pytest.mark.parametrize("kind", ["wheel", "archive"])
LINUX = pytest.mark.parametrize("preset", ["manylinux", "arm64"])
MACHINES = {"manylinux": "EM_X86_64", "arm64": "EM_AARCH64", "windows": "IMAGE_FILE_MACHINE_AMD64"}
GLIBC = {"libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "ld-linux-x86-64.so.2", "ld-linux-aarch64.so.1"}
LIBRARY_DLLS = {"kernel32.dll", "msvcrt.dll"}
COMMAND_DLLS = LIBRARY_DLLS | {"lodger.dll", "winhttp.dll", "ws2_32.dll"}
MINGW_HOOKS = {
    "dllcrt2.o",  # the entry point, which starts the C runtime
    "crtend.o",  # GCC's own constructor
    "libmingwex.a(dllmain.o)",  # the DllMain that only returns true
    "libmingw32.a(tlssup.o)",  # thread-local storage
    "libpthread.a(thread.o)",  # winpthreads' record of each thread
    "libstdc++.a(eh_alloc.o)",  # the reserve for throwing when memory has run out
    "libstdc++.a(system_error.o)",  # the standard error categories
}
PLANTED = {
    "constructor": 'extern "C" int rand(); int planted = rand();',
    "destructor": 'extern "C" int rand(); [[gnu::destructor]] static void Planted() { rand(); }',
}
PLANTED_IN_A_DLL = PLANTED | {
    "DllMain": 'extern "C" int DllMain(void*, unsigned, void*) { return 1; }',
    "TLS callback": 'static void Planted() {} [[gnu::section(".CRT$XLB"), gnu::used]] void (*planted)() = Planted;',
    "C runtime table": 'static void Planted() {} [[gnu::section(".CRT$XCU"), gnu::used]] void (*planted)() = Planted;',
}


@KINDS
@pytest.mark.parametrize("preset", MACHINES)
def test_the_files_are_stripped_and_export_only_the_c_api(unpack, preset, kind):
    shipped = unpack(preset, kind)
    library, command = map(read_pe if preset == "windows" else read_elf, (shipped.library, shipped.command))
    assert library.machine == command.machine == MACHINES[preset]
    assert library.stripped and command.stripped
    assert library.exported == declared_functions()


@KINDS
@LINUX
def test_linux_needs_only_glibc_2_28(unpack, preset, kind):
    shipped = unpack(preset, kind)
    library, command = read_elf(shipped.library), read_elf(shipped.command)
    assert {"libc.so.6"} <= library.needed <= GLIBC
    (ours,) = command.needed - GLIBC
    assert (shipped.library.parent / ours).samefile(shipped.library)
    versions = [name.removeprefix("GLIBC_").split(".") for name in library.versions | command.versions]
    assert max([int(part) for part in version] for version in versions) <= [2, 28]
    assert (library.search_path, command.search_path) == (None, "$ORIGIN" if kind == "wheel" else "$ORIGIN/../lib")
    assert not library.executable_stack and not command.executable_stack


@KINDS
def test_windows_needs_only_system_dlls(unpack, kind):
    shipped = unpack("windows", kind)
    assert read_pe(shipped.library).needed <= LIBRARY_DLLS
    assert read_pe(shipped.command).needed <= COMMAND_DLLS


@KINDS
def test_arm_loads_on_a_kernel_with_64_kb_pages(unpack, kind):
    shipped = unpack("arm64", kind)
    assert min(read_elf(shipped.library).alignment, read_elf(shipped.command).alignment) >= 65536


@KINDS
@LINUX
def test_loading_on_linux_runs_no_code_at_all(unpack, preset, kind):
    assert read_elf(unpack(preset, kind).library).hooks == set()


@KINDS
def test_loading_on_windows_runs_only_the_toolchains_code(unpack, kind):
    assert pe_hook_owners(unpack("windows", kind).library, ROOT / "build/windows/lodger.map") <= MINGW_HOOKS


def link(compiler, source, library):
    folder = library.parent
    (folder / "planted.cpp").write_text(source)
    subprocess.run([*compiler, "-O2", "-fPIC", "-c", "planted.cpp", "-o", "planted.o"], cwd=folder, check=True)
    subprocess.run([*compiler, "-O2", "-s", "-shared", "planted.o", "-o", library], cwd=folder, check=True)
    return library


@pytest.mark.parametrize(("name", "hook"), [("constructor", "DT_INIT_ARRAY"), ("destructor", "DT_FINI_ARRAY")])
def test_a_planted_hook_is_seen_on_linux(unpack, name, hook, tmp_path):
    unpack("manylinux", "wheel")  # or Zig may not be installed
    zig = [sys.executable, "-m", "ziglang", "cc", "--target=x86_64-linux-gnu.2.28"]
    assert hook in read_elf(link(zig, PLANTED[name], tmp_path / "planted.so")).hooks


@pytest.mark.parametrize("name", PLANTED_IN_A_DLL)
def test_a_planted_hook_is_seen_on_windows(tool, name, tmp_path):
    compiler = [tool("x86_64-w64-mingw32-g++-posix"), "-static", "-Wl,-Map=planted.map"]
    library = link(compiler, PLANTED_IN_A_DLL[name], tmp_path / "planted.dll")
    assert pe_hook_owners(library, tmp_path / "planted.map") - MINGW_HOOKS == {"planted.o"}
