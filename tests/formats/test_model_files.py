"""Lodger's readers and writer against the gguf and safetensors packages."""

import json
import math
import subprocess

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

HIDDEN, HEADS, KV_HEADS, HEAD_SIZE, INTERMEDIATE, LAYERS = 64, 4, 2, 32, 96, 2
TOKENS = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "he", "<|end|>"]
CONFIG = {
    "model_type": "llama",
    "hidden_size": HIDDEN,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD_SIZE,
    "intermediate_size": INTERMEDIATE,
    "num_hidden_layers": LAYERS,
    "vocab_size": len(TOKENS),
    "max_position_embeddings": 128,
    "rms_norm_eps": 1e-5,
    "attention_bias": True,
    "eos_token_id": len(TOKENS) - 1,
}
Quant = gguf.GGMLQuantizationType


@pytest.fixture
def lodger(lodger_bin):
    def run(*arguments):
        done = subprocess.run([lodger_bin, *arguments], capture_output=True, text=True, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in arguments else done.stdout

    return run


@pytest.fixture(scope="module")
def weights():
    shapes = {"model.embed_tokens": (len(TOKENS), HIDDEN), "lm_head": (len(TOKENS), HIDDEN), "model.norm": (HIDDEN,)}
    for i in range(LAYERS):
        layer = {
            "input_layernorm": (HIDDEN,),
            "self_attn.q_proj": (HEADS * HEAD_SIZE, HIDDEN),
            "self_attn.k_proj": (KV_HEADS * HEAD_SIZE, HIDDEN),
            "self_attn.v_proj": (KV_HEADS * HEAD_SIZE, HIDDEN),
            "self_attn.o_proj": (HIDDEN, HEADS * HEAD_SIZE),
            "post_attention_layernorm": (HIDDEN,),
            "mlp.gate_proj": (INTERMEDIATE, HIDDEN),
            "mlp.up_proj": (INTERMEDIATE, HIDDEN),
            "mlp.down_proj": (HIDDEN, INTERMEDIATE),
        }
        shapes |= {f"model.layers.{i}.{name}": shape for name, shape in layer.items()}
    random = np.random.default_rng(1)
    tensors = {}
    for name, shape in shapes.items():
        tensors[f"{name}.weight"] = random.normal(len(shape) == 1, 0.2, shape).astype(np.float32)
        if "self_attn" in name:
            tensors[f"{name}.bias"] = random.normal(0, 0.2, shape[0]).astype(np.float32)
    return tensors


def as_gguf(weights):
    """The tensors under the gguf package's names, with each head's two halves interleaved in Q and K."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    converted = {}
    for name, tensor in weights.items():
        if "q_proj" in name or "k_proj" in name:
            tensor = tensor.reshape(-1, 2, HEAD_SIZE // 2, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)
        converted[names.get_name(name, try_suffixes=(".weight", ".bias"))] = tensor
    return converted


def write_folder(path, weights, shards=1, **settings):
    path.mkdir()
    (path / "config.json").write_text(json.dumps(CONFIG | settings))
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(TOKENS[:-1])}, [("h", "e")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(TOKENS[-1:])
    tokenizer.save(str(path / "tokenizer.json"))
    if shards == 1:
        save_file(weights, path / "model.safetensors")
        return path
    homes = {name: f"model-{i % shards + 1:05}-of-{shards:05}.safetensors" for i, name in enumerate(weights)}
    for shard in set(homes.values()):
        save_file({name: weights[name] for name in weights if homes[name] == shard}, path / shard)
    (path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": homes}))
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(path, weights, alignment=None, **options):
    writer = gguf.GGUFWriter(path, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_block_count(LAYERS)
    writer.add_context_length(128)
    writer.add_embedding_length(HIDDEN)
    writer.add_feed_forward_length([INTERMEDIATE] * LAYERS)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(TOKENS)
    writer.add_token_types([gguf.TokenType.NORMAL] * (len(TOKENS) - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["h e"])
    writer.add_eos_token_id(len(TOKENS) - 1)
    writer.add_add_bos_token(False)
    for name, tensor in as_gguf(weights).items():
        writer.add_tensor(name, tensor)
    finish(writer)
    return writer.format_shard_names(path)[0]


def reply(lodger, model, *options):
    prompt = "the heather on the moor, 12 miles from Fife, was purple"  # long enough for slow RoPE pairs to matter
    answer = lodger(
        "run", model, prompt, "--raw", "--json", "--temperature=0", "--max-tokens=6", "--logprobs=3", *options
    )
    assert len(answer["logprobs"]) == 6
    return answer["logprobs"]


def test_every_container_of_the_same_weights_gives_the_same_logprobs(lodger, weights, tmp_path):
    expected = reply(lodger, write_folder(tmp_path / "whole", weights))
    for model in [
        write_folder(tmp_path / "sharded", weights, shards=3),
        write_gguf(tmp_path / "plain.gguf", weights),
        write_gguf(tmp_path / "aligned.gguf", weights, alignment=256),
        write_gguf(tmp_path / "split.gguf", weights, split_max_tensors=7),
        write_gguf(tmp_path / "bare-first-part.gguf", weights, split_max_tensors=7, small_first_shard=True),
    ]:
        assert reply(lodger, model) == expected, model


def test_inspect_lists_every_type_that_the_gguf_package_writes(lodger, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "types.gguf", "unheard-of")
    values = {"uint8": 255, "int8": -128, "uint16": 65535, "int16": -32768, "uint32": 2**32 - 1, "int32": -(2**31)}
    values |= {"uint64": 2**63 - 1, "int64": -(2**63), "float32": 0.1, "float64": 1 / 3, "bool": True, "string": "模型"}
    for kind, value in values.items():
        getattr(writer, f"add_{kind}")(kind, value)
    expected = []
    for kind, (block, size) in gguf.GGML_QUANT_SIZES.items():
        # Q8_1 only ever holds activations, and the package and llama.cpp disagree on its size.
        if kind != Quant.Q8_1 and kind <= Quant.Q1_0:
            writer.add_tensor(kind.name, np.zeros((3, 256 // block * size), np.uint8), raw_dtype=kind)
            expected.append({"name": kind.name, "type": kind.name, "shape": [3, 256], "bytes": 768 // block * size})
    finish(writer)

    description = lodger("inspect", tmp_path / "types.gguf", "--json")
    assert description["metadata"] == {"general.architecture": "unheard-of", **values}
    assert description["tensors"] == expected
    assert not description["runnable"]


def test_a_big_endian_file_is_named(lodger_bin, weights, tmp_path):
    path = write_gguf(tmp_path / "big.gguf", weights, endianess=gguf.GGUFEndian.BIG)
    done = subprocess.run([lodger_bin, "inspect", path], capture_output=True, text=True)
    assert done.returncode == 1
    assert "big-endian" in done.stderr


def test_the_gguf_package_reads_back_what_quantize_wrote(lodger, weights, tmp_path):
    lodger("quantize", write_folder(tmp_path / "model", weights), tmp_path / "out.gguf", "--quant", "q8_0")
    reader = gguf.GGUFReader(tmp_path / "out.gguf")
    expected = as_gguf(weights)
    assert {tensor.name for tensor in reader.tensors} == set(expected)
    for tensor in reader.tensors:
        original = expected[tensor.name]
        assert tensor.tensor_type == (Quant.F32 if original.ndim == 1 else Quant.Q8_0)
        step = 0 if original.ndim == 1 else np.abs(original).max() / 127
        np.testing.assert_allclose(gguf.dequantize(tensor.data, tensor.tensor_type), original, rtol=0, atol=step)

    kind = gguf.GGUFValueType
    for key, types, value in [
        ("general.file_type", [kind.UINT32], gguf.LlamaFileType.MOSTLY_Q8_0),
        ("llama.attention.key_length", [kind.UINT32], HEAD_SIZE),
        ("llama.rope.freq_base", [kind.FLOAT32], 10000),
        ("tokenizer.ggml.eos_token_id", [kind.UINT32], len(TOKENS) - 1),
        ("tokenizer.ggml.tokens", [kind.ARRAY, kind.STRING], TOKENS),
        ("tokenizer.ggml.token_type", [kind.ARRAY, kind.INT32], [1] * (len(TOKENS) - 1) + [3]),
    ]:
        assert (reader.fields[key].types, reader.fields[key].contents()) == (types, value), key


@pytest.mark.parametrize(
    "scaling",
    [
        {"rope_type": "linear", "factor": 4},
        {"rope_type": "yarn", "factor": 4, "attention_factor": 1.3},
        {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4},
    ],
    ids=lambda scaling: scaling["rope_type"],
)
def test_a_saved_model_keeps_its_rope_scaling(lodger, weights, tmp_path, scaling):
    folder = write_folder(tmp_path / "model", weights, rope_scaling=scaling | {"original_max_position_embeddings": 32})
    lodger("quantize", folder, tmp_path / "out.gguf", "--quant", "q8_0")

    def first_logprob(model):
        return reply(lodger, model, "--quant=q8_0", "--device=reference")[0]["logprob"]

    saved = first_logprob(tmp_path / "out.gguf")
    assert math.isclose(saved, first_logprob(folder), abs_tol=1e-3)
    assert not math.isclose(saved, first_logprob(write_folder(tmp_path / "unscaled", weights)), abs_tol=1e-2)
