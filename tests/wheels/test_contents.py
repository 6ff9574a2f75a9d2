"""What the wheels and archives hold, and what they say of themselves."""

import email
import re
import stat
import subprocess
import tarfile
import zipfile

import pytest

from tools.package import PLATFORMS, ROOT, SOURCE_PACKAGE, VERSION, audit

EVERY_PLATFORM = pytest.mark.parametrize("preset", PLATFORMS)
LICENCES = ["LICENSE", "NOTICES.txt"]


def test_the_package_has_cmakes_version():
    assert re.search(r"project\(Lodger VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1] == VERSION


def test_the_notices_name_every_library_that_is_compiled_in():
    shipped = (ROOT / "cmake/Dependencies.cmake").read_text().split("if(LODGER_BUILD_TESTS)")[0]
    libraries = re.findall(r"VERSION (\d\S+) HEADER .*?REPOSITORY \S+/(\S+)", shipped, re.DOTALL)
    assert len(libraries) >= 3
    notices = (ROOT / "NOTICES.txt").read_text()
    assert [name for version, name in libraries if f"{name} {version}" not in notices] == []


@EVERY_PLATFORM
def test_a_wheel_holds_the_package_one_command_and_one_library(unpack, preset):
    shipped = unpack(preset, "wheel")
    with zipfile.ZipFile(shipped.platform.wheel) as wheel:
        modes = {entry.filename: entry.external_attr >> 16 for entry in wheel.infolist()}
    source = ROOT / "bindings/python"
    package = {str(path.relative_to(source)) for path in [*source.glob("lodger/**/*.py"), source / "lodger/py.typed"]}
    command, library = (str(path.relative_to(shipped.folder)) for path in (shipped.command, shipped.library))
    assert {name for name in modes if ".dist-info/" not in name} == package | {command, library}
    assert not any(stat.S_ISLNK(mode) for mode in modes.values())
    assert modes[command] & 0o555 == 0o555


@EVERY_PLATFORM
def test_a_wheel_describes_itself(unpack, preset):
    shipped = unpack(preset, "wheel")
    info = shipped.folder / f"lodger-{VERSION}.dist-info"
    wheel, metadata = (email.message_from_string((info / name).read_text()) for name in ("WHEEL", "METADATA"))
    assert wheel.get_all("Tag") == [f"py3-none-{shipped.platform.wheel_tag}"]
    assert wheel["Root-Is-Purelib"] == "false"
    assert metadata["Requires-Python"] == ">=3.10"
    for name in LICENCES:
        assert (info / "licenses" / name).read_bytes() == (ROOT / name).read_bytes()


@EVERY_PLATFORM
def test_an_archive_holds_the_headers_and_the_licences(unpack, preset):
    folder = unpack(preset, "archive").folder
    for header in (ROOT / "include/lodger").iterdir():
        assert (folder / "include/lodger" / header.name).read_bytes() == header.read_bytes()
    for name in LICENCES:
        assert (folder / "share/doc/lodger" / name).read_bytes() == (ROOT / name).read_bytes()


def test_the_source_package_holds_nothing_that_was_built():
    with tarfile.open(SOURCE_PACKAGE) as package:
        names = [name.split("/", 1)[1] for name in package.getnames()]
    assert "CMakeLists.txt" in names
    assert [name for name in names if re.search(r"^(build|dist)/|_native/|__pycache__|\.(so|dll|jar)$", name)] == []


def test_a_wheel_that_needs_a_newer_glibc_is_refused(unpack, tool, tmp_path):
    shipped = unpack("manylinux", "wheel")
    (tmp_path / "new.c").write_text("int gettid(void); int lodger_version(void) { return gettid(); }")  # glibc 2.30
    subprocess.run([tool("cc"), "-shared", "-fPIC", "new.c", "-o", "new.so"], cwd=tmp_path, check=True)
    spoilt = tmp_path / shipped.platform.wheel.name
    with zipfile.ZipFile(shipped.platform.wheel) as wheel, zipfile.ZipFile(spoilt, "w") as copy:
        for name in wheel.namelist():
            copy.writestr(name, (tmp_path / "new.so").read_bytes() if name.endswith(".so") else wheel.read(name))
    with pytest.raises(SystemExit, match="fit only for manylinux_2_3"):
        audit(spoilt, shipped.platform.wheel_tag)
