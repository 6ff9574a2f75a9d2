"""Random LoRA adapters, written as PEFT and as llama.cpp's converter write them.

tools/fixtures/adapters.py holds the names, shapes and values here against both programs.
"""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tests.support import safetensors_files
from tests.support.families import FAMILIES
from tests.support.family_model import FamilyModel
from tests.support.family_tensors import Config, Shapes, text_shapes
from tests.support.gguf_export import interleave_halves, save_gguf
from tests.support.pooled_models import POOLED, PooledModel
from tests.support.random_models import RandomModel, seeded
from tests.support.safetensors_files import Tensors

ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
ALL_LINEAR = [*ATTENTION, "gate_proj", "up_proj", "down_proj"]
PREFIX = "base_model.model."

FIXTURES = Path(__file__).parent.parent / "fixtures" / "adapters"
# Past the windows and the first page.
TOKENS = [int(token) for token in seeded("adapters").randint(301, size=70)]
POSITIONS = [0, 9, 40, 69]
OTHER_SCALE = -0.6
SMOLLM_TEXT = (
    "In 1905, at a café in Zürich, a young clerk wrote to a friend about the speed of light and the ticking of clocks."
)


@dataclass(frozen=True)
class RandomAdapter:
    name: str
    base: RandomModel | FamilyModel | PooledModel | None
    # The arguments of PEFT's LoraConfig.
    settings: Config
    # The converter's name for the base. None where it drops a setting or fails, and for encoders.
    architecture: str | None = None
    dtype: str = "F32"
    strength: float = 0.3  # the size of a change, as a share of that of a weight which keeps its input's length
    other_shapes: Shapes = field(default_factory=dict)

    def write_base(self, folder: Path) -> Path:
        assert self.base is not None
        return self.base.write(folder)

    def config(self) -> Config:
        return {"peft_type": "LORA", **self.settings}

    def weights(self, base: Path) -> Tensors:
        """For the folder of the base, with values that `dtype` holds exactly."""
        tensors = {}
        for name, shape in (matrices_in(base) | self.other_shapes).items():
            # Transformers has renamed these since the first checkpoints were published.
            module = name.removesuffix(".weight").replace("language_model.model.", "model.language_model.")
            if module.startswith("mtp.") or not any(
                f".{module}".endswith(f".{target}") for target in self.settings["target_modules"]
            ):
                continue
            patterns = self.settings.get("rank_pattern", {}).items()
            rank = next((r for key, r in patterns if re.fullmatch(rf"(.*\.)?({key})", module)), self.settings["r"])
            scale = self.settings["lora_alpha"] / rank ** (0.5 if self.settings.get("use_rslora") else 1)
            for part, size, gain in [("A", (rank, shape[1]), 1), ("B", (shape[0], rank), self.strength / scale)]:
                values = seeded(self.name, module, part).normal(0, gain / size[1] ** 0.5, size).astype(np.float32)
                stored = safetensors_files.encode(values, self.dtype).tobytes()
                tensors[f"{PREFIX}{module}.lora_{part}.weight"] = safetensors_files.decode(stored, self.dtype).reshape(
                    size
                )
        return tensors

    def write(self, base: Path, folder: Path, config: Config | None = None, tensors: Tensors | None = None) -> Path:
        folder.mkdir(parents=True)
        (folder / "adapter_config.json").write_text(json.dumps(config or self.config(), indent=2))
        safetensors_files.write(folder / "adapter_model.safetensors", tensors or self.weights(base), self.dtype)
        return folder

    def gguf_tensors(self, base: Path) -> Tensors:
        config = json.loads((base / "config.json").read_text())
        text = config.get("text_config", config)
        kind = next(kind for kind, name in gguf.MODEL_ARCH_NAMES.items() if name == self.architecture)
        names = gguf.get_tensor_name_map(kind, text["num_hidden_layers"])
        tensors = {}
        for name, values in self.weights(base).items():
            module, part = (
                name.removeprefix(PREFIX).replace("language_model.", "").removesuffix(".weight").split(".lora_")
            )
            if "vis" in module:
                continue
            if self.architecture in ("llama", "smollm3") and module.endswith(("q_proj", "k_proj")) and part == "B":
                values = interleave_halves(
                    values, text.get("head_dim") or text["hidden_size"] // text["num_attention_heads"]
                )
            if "linear_attn" in module and (part == "A") == module.endswith("out_proj"):
                values = _tile_value_heads(values, module, text)
            tensors[f"{names.get_name(module)}.weight.lora_{part.lower()}"] = values
        return tensors

    def write_gguf(self, base: Path, path: Path, dtype: str | None = None) -> Path:
        keys = {"adapter.lora.alpha": float(self.settings["lora_alpha"])}
        return write_gguf_adapter(path, str(self.architecture), self.gguf_tensors(base), keys, dtype or self.dtype)


def matrices_in(folder: Path) -> Shapes:
    headers = [safetensors_files.read_header(path) for path in sorted(folder.glob("*.safetensors"))]
    return {
        name: tuple(each["shape"]) for header in headers for name, each in header.items() if len(each["shape"]) == 2
    }


def write_gguf_adapter(
    path: Path, architecture: str, tensors: Tensors, keys: dict[str, Any], dtype: str = "F32"
) -> Path:
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in ({"general.type": "adapter", "adapter.type": "lora"} | keys).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, values in tensors.items():
        # The converter, too, falls back to halves for rows that are not whole blocks.
        kind = gguf.GGMLQuantizationType["F16" if dtype == "Q8_0" and values.shape[-1] % 32 else dtype]
        writer.add_tensor(name, gguf.quantize(np.ascontiguousarray(values), kind), raw_dtype=kind)
    save_gguf(writer)
    return path


def write_adapter_for(base: Path, folder: Path, seed: str = "") -> Path:
    """For any folder with Llama's names. It changes the model's replies clearly."""
    return RandomAdapter(seed, None, _lora(4, 8, ALL_LINEAR), strength=0.7).write(base, folder)


def _tile_value_heads(values: NDArray[np.float32], module: str, config: Config) -> NDArray[np.float32]:
    """GGUF has Qwen3.5's value heads in rounds of one for each key head."""
    heads, key_heads = config["linear_num_value_heads"], config["linear_num_key_heads"]
    size = 1 if module.endswith(("_a", "_b")) else config["linear_value_head_dim"]
    axis = 1 if module.endswith("out_proj") else 0
    order = np.arange(values.shape[axis])
    order[-heads * size :] = order[-heads * size :].reshape(key_heads, -1, size).swapaxes(0, 1).ravel()
    return values.take(order, axis)


def _lora(rank: int, alpha: float, targets: list[str], **settings: object) -> Config:
    return {"r": rank, "lora_alpha": alpha, "target_modules": targets, **settings}


_LLAMA = RandomModel("adapted", hidden=64, heads=4, kv_heads=2, head_size=16, feed_forward=96, layers=3)
_TIED = {"lm_head.weight": text_shapes(FAMILIES["qwen3"].config())["model.embed_tokens.weight"]}
_SCAN = ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"]
_PER_LAYER = ["per_layer_model_projection", "per_layer_input_gate", "per_layer_projection"]
_BERT = ["query", "key", "value", "dense"]
_PATTERNS = {
    "rank_pattern": {"^model.layers.1.mlp.up_proj": 33, r"layers\.[02]\..*k_proj": 1, "v_proj": 2},
    # The last two look as if they matched, and do not.
    "alpha_pattern": {"0.self_attn.q_proj": 1, "(gate|down)_proj": 9, "q_proj": 7, "^o_proj": 90, "proj": 90},
}

ADAPTERS = {
    case.name: case
    for case in [
        RandomAdapter("llama", _LLAMA, _lora(8, 16, [*ALL_LINEAR, "lm_head"]), "llama"),
        RandomAdapter("patterns", _LLAMA, _lora(5, 3.5, ALL_LINEAR, use_rslora=True, **_PATTERNS)),
        RandomAdapter("qwen2", FAMILIES["qwen2"], _lora(16, 8, ["q_proj", "v_proj"]), "qwen2", "BF16", 0.6),
        RandomAdapter("qwen3-tied-head", FAMILIES["qwen3"], _lora(4, 4, ["o_proj", "lm_head"]), other_shapes=_TIED),
        RandomAdapter("qwen3-moe", FAMILIES["qwen3-moe-fused"], _lora(3, 6, ATTENTION), "qwen3moe"),
        RandomAdapter("qwen3.5", FAMILIES["qwen3.5-multimodal"], _lora(6, 12, ALL_LINEAR + _SCAN), "qwen35", "F16"),
        RandomAdapter("phi3", FAMILIES["phi3"], _lora(7, 32, ["qkv_proj", "o_proj", "gate_up_proj"]), "phi3"),
        RandomAdapter("smollm3", FAMILIES["smollm3"], _lora(32, 16, ATTENTION), "smollm3", "BF16"),
        RandomAdapter("gemma3", FAMILIES["gemma3-multimodal"], _lora(8, 8, ALL_LINEAR), "gemma3"),
        RandomAdapter("gemma4", FAMILIES["gemma4"], _lora(2, 4, ALL_LINEAR + _PER_LAYER), "gemma4"),
        RandomAdapter(
            "lfm2", FAMILIES["lfm2"], _lora(9, 9, ["in_proj", "out_proj", "q_proj", "w1", "w2", "w3"]), "lfm2"
        ),
    ]
}
ENCODER_ADAPTERS = {
    name: RandomAdapter(name, POOLED[name], _lora(4, 8, _BERT)) for name in ("bert-mean", "bert-rerank")
}
SMOLLM_ADAPTER = RandomAdapter("smollm", None, _lora(16, 32, ALL_LINEAR), "llama", "BF16", 0.3)
