"""A small checkpoint of any decoder family, with weights that follow from its name."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from tests.support.family_tensors import Config, family_of, spare_shapes, text_shapes
from tests.support.random_models import POSITIONS, PROMPT_TOKENS, seeded, write_checkpoint, write_tokenizer
from tests.support.safetensors_files import Tensors

VOCABULARY = 301
CLASSES = {
    "qwen2": "Qwen2ForCausalLM",
    "qwen2_vl": "Qwen2VLForConditionalGeneration",
    "qwen2_5_vl": "Qwen2_5_VLForConditionalGeneration",
    "qwen3_vl": "Qwen3VLForConditionalGeneration",
    "qwen3": "Qwen3ForCausalLM",
    "qwen3_moe": "Qwen3MoeForCausalLM",
    "phi3": "Phi3ForCausalLM",
    "smollm3": "SmolLM3ForCausalLM",
    "gemma3_text": "Gemma3ForCausalLM",
    "gemma3": "Gemma3ForConditionalGeneration",
    "gemma4_text": "Gemma4ForCausalLM",
    "gemma4": "Gemma4ForConditionalGeneration",
    "gemma4_unified": "Gemma4UnifiedForConditionalGeneration",
    "lfm2_vl": "Lfm2VlForConditionalGeneration",
    "lfm2": "Lfm2ForCausalLM",
    "qwen3_5_text": "Qwen3_5ForCausalLM",
    "qwen3_5": "Qwen3_5ForConditionalGeneration",
}


@dataclass(frozen=True)
class FamilyModel:
    name: str
    settings: Config
    # Changes to the settings that each undo a feature. The generator checks that they clearly move the numbers.
    contrasts: list[Config] = field(default_factory=list)
    # What a multimodal config.json holds beside its text_config.
    wrapper: Config | None = None
    dtype: str = "F32"
    shards: int = 1
    fused_experts: bool = False
    # False where llama.cpp's converter drops a setting, so that its file is another model.
    converts: bool = True
    prompt_tokens: int = PROMPT_TOKENS
    # The generator asks for another if a prompt has a near tie between experts.
    prompt_seed: int = 0

    @property
    def family(self) -> str:
        return family_of(self.settings)

    def changed(self, **settings: object) -> Self:
        return replace(self, settings=self.settings | settings)

    def config(self) -> Config:
        begin, end = (2, 1) if self.family == "gemma4" else (VOCABULARY - 2, VOCABULARY - 1)
        text = {"vocab_size": VOCABULARY, "max_position_embeddings": 512, "pad_token_id": 0}
        config = text | {"bos_token_id": begin, "eos_token_id": end} | self.settings
        if self.wrapper:
            config = self.wrapper | {"text_config": config}
        return {"architectures": [CLASSES[str(config["model_type"])]], **config}

    def prompt(self) -> list[int]:
        tokens = seeded(self.name, "prompt", self.prompt_seed).randint(VOCABULARY, size=self.prompt_tokens)
        return [int(token) for token in tokens]

    def positions(self) -> list[int]:
        last = self.prompt_tokens - 1
        return [position for position in POSITIONS if position < last] + [last]

    def weights(self) -> Tensors:
        shapes = text_shapes(self.config(), self.fused_experts) | spare_shapes(self.config())
        return {name: self._draw(name, shape) for name, shape in shapes.items()}

    def write(self, folder: Path, tensors: Tensors | None = None) -> Path:
        write_checkpoint(folder, self.config(), tensors or self.weights(), self.dtype, self.shards)
        if self.family == "gemma4":
            _write_gemma_tokenizer(folder)
        else:
            # Without these, Transformers would add tokens of its own while llama.cpp's converter reads the folder.
            write_tokenizer(folder, VOCABULARY, tokenizer_class="GPT2Tokenizer", unk_token="</s>", pad_token="</s>")
        return folder

    def _draw(self, name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        mean, spread = self._distribution(name, shape)
        return seeded(self.name, name).normal(mean, spread, shape).astype(np.float32)

    def _distribution(self, name: str, shape: tuple[int, ...]) -> tuple[float, float]:
        if name.endswith("A_log"):
            return -2.5, 1.5  # some heads remember for a hundred tokens, and some for one
        if name.endswith("bias"):
            return 0, 0.5
        if self.family == "gemma4" and name.endswith(("q_norm.weight", "k_norm.weight")):
            return 0.5, 0.15  # it leaves the scaling of its scores to these
        if name.endswith("router.scale"):
            return shape[0] ** 0.5, 3  # the router divides by this root
        if len(shape) == 1:
            stored_less_one = self.family in ("gemma3", "qwen3_5") and "linear_attn" not in name
            return (0 if stored_less_one else 1), 0.3
        # Large queries make attention selective, and so sensitive to position.
        gain = 1.5 if any(part in name for part in ("q_proj", "lm_head", "embed_tokens.")) else 1
        return 0, gain / shape[-1] ** 0.5


def _write_gemma_tokenizer(folder: Path) -> None:
    """BPE over characters that falls back to bytes, which is the only kind that llama.cpp converts for Gemma 4."""
    control = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
    letters = "etaoinshrdlucmfwypvbgkqjxz"
    tokens = [*control, *(f"<0x{byte:02X}>" for byte in range(256)), "▁", *letters]
    merges = [("▁", letter) for letter in letters][: VOCABULARY - len(tokens)]
    ids = {token: index for index, token in enumerate(tokens + ["".join(pair) for pair in merges])}
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.post_processor = processors.TemplateProcessing("<bos> $A", special_tokens=[("<bos>", ids["<bos>"])])
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.add_special_tokens(control)
    tokenizer.save(str(folder / "tokenizer.json"))
    names = {f"{token[1:-1]}_token": token for token in control}
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "GemmaTokenizer", **names}))
