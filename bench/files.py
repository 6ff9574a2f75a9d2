"""The model files that both engines run. None of them is made by Lodger."""

from pathlib import Path
from typing import NamedTuple

from bench.workspace import Workspace, note, run, whole_or_absent


class Original(NamedTuple):
    repository: str
    quant: str  # the type that llama.cpp's converter writes


ORIGINALS = {
    "135M": Original("HuggingFaceTB/SmolLM2-135M-Instruct", "BF16"),
    "360M": Original("HuggingFaceTB/SmolLM2-360M-Instruct", "BF16"),
    "MiniLM": Original("sentence-transformers/all-MiniLM-L6-v2", "F16"),
}
_DOWNLOAD = (
    "import sys, huggingface_hub as hub;"
    "wanted = ['*config.json', 'modules.json', 'tokenizer.json', 'model.safetensors'];"
    "print(hub.snapshot_download(sys.argv[1], allow_patterns=wanted))"
)


def model_file(workspace: Workspace, model: str, quant: str) -> Path:
    """`model` is one of ORIGINALS, or a shape in shapes.py."""
    path = workspace.folder / "models" / f"{model}-{quant}.gguf"
    if path.exists():
        return path
    note(f"Making {path}")
    with whole_or_absent(path) as partial:
        if model not in ORIGINALS:
            run(workspace.python(), "-m", "bench.random_gguf", model, quant, partial)
        elif quant == ORIGINALS[model].quant:
            folder = run(workspace.python(), "-c", _DOWNLOAD, ORIGINALS[model].repository).strip()
            converter = workspace.peer_source() / "convert_hf_to_gguf.py"
            run(workspace.python(), converter, folder, "--outtype", quant.lower(), "--outfile", partial)
        else:
            original = model_file(workspace, model, ORIGINALS[model].quant)
            run(workspace.peer_program("llama-quantize"), original, partial, quant)
    return path
