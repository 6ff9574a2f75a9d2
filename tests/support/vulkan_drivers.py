"""Vulkan without a GPU. Each function gives variables to add to the environment of a program under test.

Usage: python -m tests.support.vulkan_drivers DRIVER PROGRAM [ARGUMENT...]
"""

import json
import os
import sys
from pathlib import Path

from tests.conftest import ROOT, built, unavailable
from tests.support.tools import from_conda_forge

DRIVERS = ["lavapipe-4", "lavapipe-8", "lavapipe-16", "swiftshader"]  # the number is the size of a subgroup
PACKAGES = ["libvulkan-loader==1.4.341.0", "mesa-lavapipe==26.2.3", "vulkan-validation-layers==1.4.341.0"]
SWIFTSHADER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
LOADER = "libvulkan.so.1"

# Any message is printed to standard output, and then kills the process with SIGTRAP.
VALIDATION = {
    "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
    "VK_KHRONOS_VALIDATION_VALIDATE_SYNC": "true",
    "VK_KHRONOS_VALIDATION_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "true",
    "VK_KHRONOS_VALIDATION_CHECK_SHADERS_CACHING": "false",
    "VK_KHRONOS_VALIDATION_REPORT_FLAGS": "error,warn,perf",
    "VK_KHRONOS_VALIDATION_DEBUG_ACTION": "VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK",
}


def tools():
    return from_conda_forge("vulkan-drivers", *PACKAGES).resolve()


def manifest_of(name):
    assert name in DRIVERS, f"{name} is not one of {DRIVERS}"
    if name != "swiftshader":
        return next((tools() / "share/vulkan/icd.d").glob("lvp_icd*.json"))
    return SWIFTSHADER if SWIFTSHADER.exists() else unavailable("SwiftShader, in chromium-common, is not installed")


def driver(name, validate=True):
    """Only this driver, or these, divided by commas."""
    names = name.split(",")
    environment = {
        # Lavapipe needs the C++ runtime that comes with it.
        "LD_LIBRARY_PATH": str(tools() / "lib"),
        "VK_DRIVER_FILES": ":".join(str(manifest_of(one)) for one in names),
        "VK_LAYER_PATH": str(tools() / "share/vulkan/explicit_layer.d"),
        "VK_LOADER_LAYERS_DISABLE": "~implicit~",
        "VK_LOADER_DISABLE_SELECT": "1",  # devices keep their drivers' order
    }
    for lanes in (int(one.removeprefix("lavapipe-")) for one in names if one != "swiftshader"):
        environment["LP_NATIVE_VECTOR_WIDTH"] = str(32 * lanes)
        if lanes != 8:  # only that one runs real models, and the others spend their time compiling
            environment["GALLIVM_PERF"] = "nopt"
        environment["MESA_SHADER_CACHE_DIR"] = str(ROOT / "build" / "lavapipe-cache" / str(lanes))
        Path(environment["MESA_SHADER_CACHE_DIR"]).mkdir(parents=True, exist_ok=True)
    return environment | (VALIDATION if validate else {})


def stand_in(build_folder, name="lavapipe-8", validate=False, **settings):
    """The driver behind a loader that counts and misleads. tests/vulkan/stand_in/stand_in.h lists the settings."""
    environment = driver(name, validate)
    folder = built(Path(build_folder).resolve() / "vulkan-stand-in" / LOADER).parent
    environment["LD_LIBRARY_PATH"] = f"{folder}:{environment['LD_LIBRARY_PATH']}"
    settings["loader"] = tools() / "lib" / LOADER
    return environment | {f"VULKAN_STAND_IN_{key.upper()}": str(value) for key, value in settings.items()}


def read_report(path):
    """What the stand-in had counted when the last instance, or the process, ended."""
    return json.loads(Path(path).read_text())


def no_loader(folder):
    """The machine's own loader cannot be taken away, so one that does not load comes before it."""
    (folder / "no-loader").mkdir(exist_ok=True)
    (folder / "no-loader" / LOADER).touch()
    return {"LD_LIBRARY_PATH": str(folder / "no-loader")}


if __name__ == "__main__":
    os.execvpe(sys.argv[2], sys.argv[2:], os.environ | driver(sys.argv[1]))
