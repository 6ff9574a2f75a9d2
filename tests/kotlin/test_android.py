"""The Android sources under Robolectric, and the checks that stand between a build and a package."""

import os
import shutil
from pathlib import Path

import pytest

from tests.docs.kotlin_sources import packages_in
from tests.kotlin.jvm import BINDINGS, check, class_path, classes_under, compile_java, junit, succeeds

MACHINES = {"arm64-v8a": 183, "x86_64": 62}
EXPORTS = {"liblodger.so": "lodger_version", "liblodger_jni.so": "Java_lodger_NativeModel_bind"}
OPENED = ["java.base/java.io", "java.base/java.lang", "java.base/java.util", "java.base/jdk.internal.access"]


def test_the_library_and_the_sample_under_robolectric(models):
    junit(
        class_path("robolectric"),
        classes_under("robolectric"),
        *(f"--add-opens={package}=ALL-UNNAMED" for package in OPENED),
        "-Xmx2g",
        "-Drobolectric.offline=true",
        f"-Drobolectric.dependency.dir={Path(class_path('instrumented')).parent}",
        "-Drobolectric.conscryptMode=OFF",
        "-Drobolectric.graphicsMode=LEGACY",
        "-Drobolectric.sqliteMode=LEGACY",
        f"-Dmodels={models}",
        f"-Dsamples={','.join(packages_in('robolectric'))}",
        f"-Dmanifest={BINDINGS / 'android/src/main/AndroidManifest.xml'}",
    )


def test_the_check_of_min_sdk_finds_what_is_newer_than_api_26(tmp_path):
    source = """
        class Newer extends android.app.Activity {
          void use() {
            java.lang.ref.Cleaner.create();
            java.lang.ref.Reference.reachabilityFence(this);
            getMainExecutor();
            isActivityTransitionRunning();
          }
        }
    """
    framework = next(path for path in class_path("robolectric").split(os.pathsep) if "android-all-" in path)
    result = check("api-level", class_path("signature"), compile_java(tmp_path, "Newer", source, framework), "")
    assert result.returncode == 1
    assert all(name in result.stdout for name in ("Cleaner", "reachabilityFence", "getMainExecutor"))
    assert "isActivityTransitionRunning" not in result.stdout  # it came with API 26


@pytest.fixture
def android_library(tmp_path, shared_library):
    """Fills tmp_path/lib as an AAR's jni/ is, and gives a function that replaces one of the libraries."""

    def write(abi, name, *flags, source=None, machine=None):
        flags = ["-nostdlib", "-Wl,-z,max-page-size=16384", f"-Wl,-soname,{name}", "-Wl,--no-as-needed", *flags]
        path = shared_library(tmp_path / "lib" / abi / name, source or f"void {EXPORTS[name]}() {{}}", *flags)
        data = path.read_bytes()
        path.write_bytes(data[:18] + (machine or MACHINES[abi]).to_bytes(2, "little") + data[20:])
        return path

    bionic = shared_library(tmp_path / "libc.so", "", "-nostdlib", "-Wl,-soname,libc.so")
    for abi in MACHINES:
        for name in EXPORTS:
            write(abi, name, bionic)
    return write


def test_sound_android_libraries_pass(android_library, tmp_path):
    assert succeeds(check("android", tmp_path / "lib")) == ""


def test_each_fault_of_an_android_library_is_named(android_library, shared_library, tmp_path):
    runtime = shared_library(tmp_path / "lib/x86_64/libc++_shared.so", "", "-nostdlib", "-Wl,-soname,libc++_shared.so")
    android_library("arm64-v8a", "liblodger.so", "-Wl,-z,max-page-size=4096", runtime, machine=MACHINES["x86_64"])
    android_library("x86_64", "liblodger.so", "-Wl,-soname,liblodger.so.0", source="int lodger_version, _Znwm;")
    cut = android_library("x86_64", "liblodger_jni.so")
    cut.write_bytes(cut.read_bytes()[:200])
    (tmp_path / "lib/arm64-v8a/liblodger_jni.so").unlink()
    result = check("android", tmp_path / "lib")
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        "arm64-v8a/liblodger.so is for another processor.",
        "arm64-v8a/liblodger.so is aligned to 4096 bytes, not to 16 KB pages.",
        "arm64-v8a/liblodger.so needs libc++_shared.so, which Android does not have.",
        "arm64-v8a/liblodger_jni.so is missing.",
        "x86_64/liblodger.so exports other names, such as _Znwm.",
        'x86_64/liblodger.so has the soname "liblodger.so.0", not its own name.',
        "x86_64/liblodger_jni.so is cut short or damaged.",
        "x86_64/libc++_shared.so does not belong in the package.",
    ]


def test_the_linux_library_cannot_be_packaged_for_android(android_library, lodger_lib, tmp_path):
    shutil.copy(lodger_lib, tmp_path / "lib/x86_64/liblodger.so")
    assert (
        "x86_64/liblodger.so needs libc.so.6, which Android does not have." in check("android", tmp_path / "lib").stdout
    )


def test_the_jar_takes_one_complete_build_for_each_platform(android_library, tmp_path):
    arm = tmp_path / "arm"
    (arm / "lib").mkdir(parents=True)
    for name in EXPORTS:
        shutil.copy(android_library("arm64-v8a", name), arm / "lib")
    android = tmp_path / "android"
    shutil.copytree(tmp_path / "lib/x86_64", android / "lib")

    refusal = check("desktop", tmp_path / "out", arm, arm, android, tmp_path / "unbuilt").stdout
    assert all(words in refusal for words in ("for the same platform", "needs libc.so, which", "is missing"))
    assert not (tmp_path / "out").exists()
    succeeds(check("desktop", tmp_path / "out", arm))
    assert sorted(path.name for path in (tmp_path / "out/linux-aarch64").iterdir()) == sorted(EXPORTS)
