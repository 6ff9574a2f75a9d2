"""The models and files that the manual's reader is taken to have."""

import json
import shutil
import subprocess

import numpy as np
from tokenizers import Tokenizer

from tests.cli.tiny import TINY
from tests.docs.pages import ROOT
from tests.support.adapters import write_adapter_for
from tests.support.pooled_models import POOLED
from tests.support.random_models import write_checkpoint, write_tokenizer

GREETING = "et"
TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}\n{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant\n{% endif %}"
)
CITY = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
REQUEST = {
    "messages": [{"role": "user", "content": "Hello"}],
    "chat_template_kwargs": {"bos_token": "<s>", "eos_token": "</s>"},
}
FILES = {
    "chat.jinja": TEMPLATE,
    "city.json": json.dumps(CITY),
    "request.json": json.dumps(REQUEST),
    "text.txt": "The river runs to the sea.\n" * 100,
    "texts.txt": "A first text.\nA second.\n",
    "tools.json": json.dumps([{"type": "function", "function": {"name": "weather", "parameters": CITY}}]),
    # An HTTP error is then a failure.
    ".curlrc": "fail-with-body\n",
}


def write_terse_model(folder):
    """It says GREETING after a line break, and else ends what it can. So no sample's outcome is left to chance."""
    folder.mkdir()
    write_tokenizer(folder, TINY.vocabulary, chat_template=TEMPLATE)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    weights = TINY.weights()
    embedding, head = weights["model.embed_tokens.weight"], weights["lm_head.weight"]
    weights["model.norm.weight"][:] = 1
    embedding[:, 0] = embedding[tokenizer.encode("\n").ids, 1] = 100
    head[:, :2] = 0
    head[[tokenizer.token_to_id(token) for token in ["</s>", '"', "}", "]", ","]], 0] = np.arange(10, 0, -2)
    head[tokenizer.token_to_id(GREETING), 1] = 20
    write_checkpoint(folder, TINY.config(), weights, "F32")
    return folder


def write_belongings(folder, lodger_bin):
    """Fills a folder, and gives the hub's repositories."""
    model = write_terse_model(folder / "MODEL")
    subprocess.run([lodger_bin, "quantize", model, folder / "model.gguf", "--quant", "f16"], check=True)
    write_adapter_for(model, folder / "pirate")
    for name, text in FILES.items():
        (folder / name).write_text(text)
    shutil.copytree(ROOT / "examples", folder / "examples")

    def contents(source):
        return {path.relative_to(source).as_posix(): path.read_bytes() for path in source.rglob("*") if path.is_file()}

    return {
        "HuggingFaceTB/SmolLM2-135M-Instruct": contents(model),
        "HuggingFaceTB/SmolLM2-360M-Instruct": contents(model),
        "sentence-transformers/all-MiniLM-L6-v2": contents(POOLED["bert-mean"].write(folder / "embedder")),
        "cross-encoder/ms-marco-MiniLM-L6-v2": contents(POOLED["bert-rerank"].write(folder / "reranker")),
    }
