"""The files in dist/, unpacked. LODGER_PLATFORMS names the presets that `make wheels` was given."""

import os
import shutil
import zipfile
from functools import cache

import pytest

from tests.conftest import built
from tests.support.random_models import RandomModel
from tests.wheels.shipped import Shipped
from tools.package import PLATFORMS

MODEL = RandomModel("wheels", hidden=256, heads=4, kv_heads=2, head_size=64, feed_forward=256, dtype="BF16")


@pytest.fixture(scope="session")
def unpack(tmp_path_factory):
    @cache
    def unpacked(preset, kind):
        if preset not in os.environ.get("LODGER_PLATFORMS", " ".join(PLATFORMS)).split():
            pytest.skip(f"PLATFORMS leaves out {preset}")
        platform = PLATFORMS[preset]
        folder = tmp_path_factory.mktemp(kind) / "Žé 模型 🙂"
        command, library = ("lodger.exe", "lodger.dll") if platform.windows else ("lodger", "liblodger.so")
        if kind == "wheel":
            with zipfile.ZipFile(built(platform.wheel)) as wheel:
                for entry in wheel.infolist():
                    os.chmod(wheel.extract(entry, folder), entry.external_attr >> 16 & 0o777)
            return Shipped(platform, folder, folder / "lodger/_native" / command, folder / "lodger/_native" / library)
        shutil.unpack_archive(built(platform.archive), folder)
        (top,) = folder.iterdir()
        return Shipped(platform, top, top / "bin" / command, top / ("bin" if platform.windows else "lib") / library)

    return unpacked


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return MODEL.write(tmp_path_factory.mktemp("model"))
