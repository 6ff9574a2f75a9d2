"""Windows gives the bits that Linux gives. JSON's numbers read back exactly, so equal results are equal bits."""

import json
import shutil

import gguf
import numpy as np
import pytest

from tests.support import safetensors_files
from tests.support.families import EVERY_KERNEL, FAMILIES
from tests.support.gguf_export import export_gguf
from tests.support.random_models import MODELS, RandomModel
from tests.windows.wine import UNUSUAL_NAME, windows_path

WIDE = RandomModel("wide", hidden=256, heads=4, kv_heads=2, head_size=64, feed_forward=256, layers=1)
FLOAT_FORMATS = ["F32", "F16", "BF16"]
BLOCK_FORMATS = "Q8_0 Q4_0 Q4_1 Q5_0 Q5_1 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()  # noqa: SIM905
SCORED = ["--raw", "the rain in Spain stays mainly", "--seed", 5, "--max-tokens", 4, "--logprobs", 20]


def reply(command, *arguments):
    result = command.json("run", *arguments)
    assert len({entry["logprob"] for entry in result["logprobs"][0]["top"]}) > 1
    return result["text"], result["tokens"], result["logprobs"]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return WIDE.write(tmp_path_factory.mktemp("wide"))


def random_blocks(shape, name):
    """Any bytes are a valid block; these are the ones whose weights have a usual size."""
    kind, draw = gguf.GGMLQuantizationType[name], np.random.default_rng(shape)
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    blocks = draw.integers(0, 256, (4000, size), np.uint8)
    with np.errstate(all="ignore"):
        largest = np.abs(gguf.quants.dequantize(blocks, kind)).max(axis=1)
    return draw.choice(blocks[(largest > 0.01) & (largest < 0.5)], (shape[0], shape[1] // weights)).reshape(
        shape[0], -1
    )


def test_the_real_model_in_an_unusual_folder(lodger, linux, smollm, windows_bin, tmp_path):
    home = tmp_path / UNUSUAL_NAME
    shutil.copytree(smollm, home / "modèle")
    lodger.executable = shutil.copytree(windows_bin, home / "程序") / "lodger.exe"
    lodger.environment["LODGER_CACHE"] = windows_path(home / "缓存")
    flags = [f"What does {UNUSUAL_NAME} mean?", "--temperature", 0, "--max-tokens", 24, "--logprobs", 5]
    assert reply(lodger, home / "modèle", *flags) == reply(linux, smollm, *flags, "--no-cache")
    assert len(list((home / "缓存").rglob("*.pack"))) == 1
    shutil.rmtree(home)


@pytest.mark.parametrize("name", FLOAT_FORMATS + BLOCK_FORMATS)
def test_every_weight_format_on_every_instruction_set(lodger, linux, wide, tmp_path, monkeypatch, name):
    if name in BLOCK_FORMATS:
        encode = safetensors_files.encode
        monkeypatch.setattr(
            safetensors_files, "encode", lambda x, to: random_blocks(x.shape, to) if to == name else encode(x, to)
        )
    path = export_gguf(wide, tmp_path / "model.gguf", name, "gpt-2")
    expected = reply(linux, path, *SCORED)
    for cap in ("portable", "avx2", ""):
        lodger.environment["LODGER_CPU"] = cap
        assert reply(lodger, path, *SCORED) == expected, cap


@pytest.mark.parametrize("case", [case for case in MODELS if "rope" in case.name], ids=lambda case: case.name)
def test_scaled_rotations(lodger, linux, tmp_path, case):
    arguments = [case.write(tmp_path / "model"), *SCORED]
    assert reply(lodger, *arguments) == reply(linux, *arguments)


@pytest.mark.parametrize(("name", "quant"), EVERY_KERNEL)
def test_the_steps_of_the_other_families(lodger, linux, tmp_path, name, quant):
    arguments = [FAMILIES[name].write(tmp_path / "model"), *SCORED, *(["--quant", quant] if quant else [])]
    assert reply(lodger, *arguments) == reply(linux, *arguments)


@pytest.mark.parametrize("flag", [("--device", "reference"), ("--kv", "q8_0"), ("--threads", 3)])
def test_loading_options(lodger, linux, model, flag):
    assert reply(lodger, model, *SCORED, *flag) == reply(linux, model, *SCORED, *flag)


@pytest.mark.parametrize("quant", ["Q8_0", "Q5_K_M", "Q4_K_M", "Q4_0"])
def test_quantize_writes_the_same_file(lodger, linux, wide, tmp_path, quant):
    lodger("quantize", wide, "windows.gguf", "--quant", quant)
    linux("quantize", wide, "linux.gguf", "--quant", quant)
    assert (tmp_path / "windows.gguf").read_bytes() == (tmp_path / "linux.gguf").read_bytes()


def test_numbers_are_read_and_printed_exactly(lodger, tmp_path):
    bits = np.random.default_rng(1).integers(0, 0x7FF0 << 48, 500)
    numbers = [*bits.view(np.float64).tolist(), 5e-324, 0.1, 1e23, 2**40, -(2**63)]
    (tmp_path / "t.jinja").write_text("{% for x in xs %}{{ x }} {{ '%.3f' % x }} {{ x % 7 }};{% endfor %}")
    request = {"messages": [{"role": "user", "content": ""}], "chat_template_kwargs": {"xs": numbers}}
    printed = lodger("template", "--file", "t.jinja", "-", stdin=json.dumps(request).encode()).stdout.decode()
    assert printed.split(";")[:-1] == [f"{x} {x:.3f} {x % 7}" for x in numbers]


def test_the_hosts_rounding_mode_neither_matters_nor_changes(host, model):
    assert host("rounding", model).stdout.split() == [b"same", b"kept"]
