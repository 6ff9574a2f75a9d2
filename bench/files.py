"""The model files that both engines run. None of them is made by Lodger."""

from pathlib import Path

from bench.workspace import Workspace, note, run, whole_or_absent

_DOWNLOAD = (
    "import sys, huggingface_hub as hub;"
    "print(hub.snapshot_download(sys.argv[1], allow_patterns=['*config.json', 'tokenizer.json', 'model.safetensors']))"
)


def model_file(workspace: Workspace, model: str, quant: str) -> Path:
    """`model` is a size of SmolLM2, 135M or 360M, or a shape in random_gguf.py."""
    path = workspace.folder / "models" / f"{model}-{quant}.gguf"
    if path.exists():
        return path
    note(f"Making {path}")
    with whole_or_absent(path) as partial:
        if model not in ("135M", "360M"):
            run(workspace.python(), "-m", "bench.random_gguf", model, quant, partial)
        elif quant == "BF16":
            folder = run(workspace.python(), "-c", _DOWNLOAD, f"HuggingFaceTB/SmolLM2-{model}-Instruct").strip()
            converter = workspace.peer_source() / "convert_hf_to_gguf.py"
            run(workspace.python(), converter, folder, "--outtype", "bf16", "--outfile", partial)
        else:
            run(workspace.peer_program("llama-quantize"), model_file(workspace, model, "BF16"), partial, quant)
    return path
