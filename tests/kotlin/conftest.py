"""The models that the Kotlin tests run. `make test-kotlin` builds everything else that they need."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import replace

import pytest

from tests.cli.tiny import CHAT_TEMPLATE, TINY, write_thinker
from tests.support.adapters import write_adapter_for
from tests.support.pooled_models import POOLED
from tests.support.random_models import RandomModel
from tools.fixtures.conversation import SAMPLE


class Endless(RandomModel):
    """Its end token never has the highest logit, so a greedy reply lasts until the context is full."""

    def weights(self):
        tensors = super().weights()
        tensors["lm_head.weight"][self.config()["eos_token_id"]] = 0
        return tensors


MODELS = [
    replace(TINY, name="first"),
    replace(TINY, name="second", hidden=256, heads=4, feed_forward=512),
    Endless("slow", 512, 8, 8, head_size=64, feed_forward=2048, layers=6, dtype="F16", settings=TINY.settings),
]


@pytest.fixture(scope="session")
def models(tmp_path_factory, lodger_bin):
    """A folder with each model as NAME/ and NAME.gguf, the command's answer in NAME.reply, and an APK with assets."""
    root = tmp_path_factory.mktemp("models")
    for model in MODELS:
        folder = model.write(root / model.name)
        settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": CHAT_TEMPLATE}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        (folder / "generation_config.json").write_text(json.dumps({"do_sample": False}))
        subprocess.run([lodger_bin, "quantize", folder, f"{folder}.gguf", "--quant", "q8_0"], check=True)

    write_adapter_for(root / "first", root / "poet")
    shutil.copy(SAMPLE, root)
    write_thinker(root / "thinker")
    for name in ("bert-first", "bert-rerank"):
        POOLED[name].write(root / name)

    for name in ("first", "second"):
        command = [lodger_bin, "run", root / f"{name}.gguf", "Name three rivers.", "--context", "4096", "--json"]
        reply = json.loads(subprocess.check_output(command, stdin=subprocess.DEVNULL))["text"]
        (root / f"{name}.reply").write_bytes(reply.encode())

    with zipfile.ZipFile(root / "app.apk", "w") as apk:
        apk.write(root / "first.gguf", "assets/stored.gguf", zipfile.ZIP_STORED)
        apk.write(root / "first.gguf", "assets/deflated.gguf", zipfile.ZIP_DEFLATED)
    yield root
    shutil.rmtree(root)


@pytest.fixture(scope="session")
def shared_library(tool):
    """Gives a function that compiles C source into a shared library."""

    def build(path, source, *flags):
        path.parent.mkdir(parents=True, exist_ok=True)
        command = [tool("cc"), "-shared", "-fPIC", "-x", "c", "-", "-x", "none", "-o", path, *flags]
        subprocess.run(command, input=source, text=True, check=True)
        return path

    return build
