"""sentence-transformers' files: what they may say, what is refused by name, and getting them from the hub."""

import json
import shutil

import gguf
import numpy as np
import pytest

import lodger as package
from lodger import Model
from tests.python.support import PROGRAMS
from tests.support import safetensors_files
from tests.support.pooled_models import POOLED

MODULES = POOLED["bert-mean"].files["modules.json"]
DENSE = {"idx": 2, "name": "2", "path": "2_Dense", "type": "sentence_transformers.models.Dense"}
POOLING, SETTINGS, PROMPTS = "1_Pooling/config.json", "sentence_bert_config.json", "config_sentence_transformers.json"
TASK_FILES = ["modules.json", POOLING, SETTINGS]


def classes(name, **more):
    return {"modules.json": None, "config.json": {"architectures": [name], **more}}


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"modules.json": [*MODULES[:2], DENSE, MODULES[2]]}, "Unsupported", 'module "Dense"'),
        ({"modules.json": [*MODULES, DENSE]}, "Unsupported", 'module "Dense" in place 4'),
        ({"modules.json": [{"type": "custom_st.Transformer"}]}, "Unsupported", "custom_st.Transformer"),
        ({"modules.json": [MODULES[0] | {"path": "0_BERT"}]}, "Unsupported", "0_BERT"),
        ({"modules.json": MODULES[:1]}, "Unsupported", "no Pooling"),
        ({"modules.json": [MODULES[0], MODULES[1] | {"path": "../x"}]}, "BadModel", "not the name of a folder"),
        ({"modules.json": b"{}"}, "BadModel", "modules.json: the list of modules must be an array"),
        ({"modules.json": [3]}, "BadModel", "each module must be an object"),
        ({"modules.json": b""}, "BadModel", "modules.json is cut short"),
        ({POOLING: None}, "NotFound", "no 1_Pooling/config.json"),
        ({POOLING: {"pooling_mode": "weightedmean"}}, "Unsupported", 'pooling "weightedmean"'),
        ({POOLING: {"pooling_mode_max_tokens": True}}, "Unsupported", '"mean" and "max"'),
        ({POOLING: {"pooling_mode": ["cls", "mean"]}}, "Unsupported", '"cls" and "mean"'),
        ({POOLING: {"pooling_mode_mean_tokens": "yes"}}, "BadModel", "1_Pooling/config.json: pooling_mode_mean"),
        ({POOLING: {"include_prompt": False}}, "Unsupported", "include_prompt"),
        ({SETTINGS: {"max_seq_length": 0}}, "BadModel", "max_seq_length is 0"),
        ({SETTINGS: {"tokenizer_args": {"x": 1}}}, "Unsupported", "tokenizer_args"),
        ({SETTINGS: {"modality_config": {"message": {}}}}, "Unsupported", "modality_config"),
        ({SETTINGS: {"transformer_task": "fill-mask"}}, "Unsupported", "fill-mask"),
        ({PROMPTS: {"truncate_dim": 8}}, "Unsupported", "truncate_dim"),
        ({PROMPTS: {"default_prompt_name": "query"}}, "BadModel", 'default prompt, "query"'),
        (classes("BertForTokenClassification"), "Unsupported", "BertForTokenClassification"),
        (classes("BertForSequenceClassification"), "Unsupported", "2 labels"),
        (classes("Qwen3ForSequenceClassification", model_type="qwen3", num_labels=1), "Unsupported", 'on "qwen3"'),
    ],
)
def test_refused_by_name(edited, changes, error, words):
    folder = edited("bert-mean", changes)
    with pytest.raises(getattr(package, f"{error}Error"), match=words):
        Model(folder)
    with Model(folder, weights=False) as described:
        assert words in described.describe()["problem"] and described.tokenize("a")


@pytest.mark.parametrize(
    ("changes", "facts"),
    [
        ({}, {"task": "embed", "dimensions": 72, "pooling": "mean", "normalize": True, "context": 270}),
        ({POOLING: {"pooling_mode_mean_tokens": False, "pooling_mode_cls_token": True}}, {"pooling": "first"}),
        ({POOLING: {"pooling_mode": "lasttoken", "include_prompt": False}}, {"pooling": "last"}),
        ({POOLING: b"\xef\xbb\xbf{\r\n}\r\n"}, {"pooling": "mean"}),
        ({"modules.json": json.dumps(MODULES[:2]).encode("utf-16")}, {"normalize": False}),
        ({SETTINGS: {"max_seq_length": None, "model_args": {}}}, {"context": 64}),
        ({SETTINGS: {"max_seq_length": 9999}}, {"context": 300}),
        ({PROMPTS: {"prompts": {"a": None}, "default_prompt_name": "a"}}, {"prompts": {"a": ""}}),
    ],
)
def test_accepted(edited, changes, facts):
    with Model(edited("bert-mean", changes)) as opened:
        assert {key: opened.describe()[key] for key in facts} == facts


@pytest.mark.parametrize(("kind", "words"), [(4, 'reranker or classifier on "qwen3"'), (9, "qwen3.pooling_type 9")])
def test_a_gguf_with_another_pooling_is_refused(folders, tmp_path, kind, words):
    with Model(folders["qwen3-last"], weights=False) as source:
        source.save(tmp_path / "saved.gguf")
    gguf.GGUFReader(tmp_path / "saved.gguf", "r+").fields["qwen3.pooling_type"].parts[-1][0] = kind
    with pytest.raises(package.UnsupportedError, match=words):
        Model(tmp_path / "saved.gguf")


def test_weights_that_overflow_give_an_error_and_no_vector(edited):
    weights = edited("bert-mean", {}) / "model.safetensors"
    tensors = safetensors_files.read(weights)
    tensors["encoder.layer.1.output.LayerNorm.weight"] = np.full(72, 3e38, np.float32)
    safetensors_files.write(weights, tensors, "F32")
    with Model(weights.parent) as damaged, pytest.raises(package.BadModelError, match="NaN or infinite"):
        damaged.embed("a")


@pytest.fixture
def served(hub, folders):
    folder = folders["bert-mean"]
    files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    hub.repositories["org/bert"] = files | dict.fromkeys(("onnx/model.onnx", "openvino/config.json"), b"unwanted")
    return sorted(files)


@pytest.fixture(params=["command", "python"])
def open_by_name(request, command, python):
    """Gives a function that opens org/bert with one of the two hub clients, and gives its error or nothing."""
    python.environment["HF_HUB_DISABLE_TELEMETRY"] = "1"

    def with_command():
        with command.start("embed", "org/bert", "a") as process:
            errors = process.communicate(timeout=60)[1].decode()
        return errors if process.returncode else ""

    def with_python():
        return json.loads(python(PROGRAMS / "from_hub.py", repr(("org/bert", {}))).stdout).get("message", "")

    return with_command if request.param == "command" else with_python


def test_a_snapshot_without_its_task_files_is_not_taken_for_whole(open_by_name, command, hub, served, tmp_path):
    assert not open_by_name() and sorted(hub.downloads()) == served
    cached = tmp_path / "hf/hub/models--org--bert"
    snapshot = cached / "snapshots" / hub.commit("org/bert")
    for path in TASK_FILES:
        (snapshot / path).unlink()
    command.environment["HF_HUB_OFFLINE"] = "1"
    assert "HF_HUB_OFFLINE" in open_by_name()
    command.environment["HF_HUB_OFFLINE"] = "0"
    # As Transformers leaves it: with no listing, and with a note of what it looked for in vain.
    shutil.rmtree(cached / "trees")
    (lacking := cached / ".no_exist" / snapshot.name).mkdir(parents=True, exist_ok=True)
    (lacking / "generation_config.json").touch()
    assert not open_by_name() and all((snapshot / path).exists() for path in TASK_FILES)


def test_a_module_that_cannot_run_costs_no_download_of_weights(open_by_name, hub, served):
    hub.repositories["org/bert"]["modules.json"] = json.dumps([*MODULES[:2], DENSE]).encode()
    assert '"Dense"' in open_by_name() and "model.safetensors" not in hub.downloads()
