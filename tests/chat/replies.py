"""Tiny random models with a family's template and markers, and their replies put together."""

import json
import re
from contextlib import contextmanager

from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tests.support.native import open_model
from tests.support.random_models import RandomModel

MODEL = RandomModel("replies", 32, 1, 1, 32, 32, 340, layers=1, settings={"max_position_embeddings": 8192})
END = MODEL.vocabulary - 1
USER = [{"role": "user", "content": "Hi"}]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}<|im_start|>assistant\n"
)
CONTROL = r'<\|[\w"]+\|?>|<\w+\|>|\[/?[A-Z_]{4,}\]'
ALWAYS = ["<|tool_call_start|>", "<|tool_call_end|>", "<|python_tag|>"]
# As in Qwen's vocabulary, these are no control tokens. The later ones span the joints of the formats.
ADDED = ["<think>", "</think>", "<tool_call>", "</tool_call>", '{"', '":', '", "', '"}', "}}", ">\n", "\n</", '")']


@contextmanager
def open_chat(library, folder, template):
    """Gives the model and its tokenizer."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", *sorted({*ALWAYS, *re.findall(CONTROL, template)})])
    tokenizer.add_tokens(ADDED)
    tokenizer.save(str(MODEL.write(folder) / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(template, encoding="utf-8")
    with open_model(library, folder, threads=1, no_cache=True) as model:
        yield model, tokenizer


def ask(model, **request):
    """The last event, with the whole of each part, and each call as (id, name, the text of its arguments)."""
    events = model.generate({"messages": USER, "temperature": 1.5, "seed": 0, "max_tokens": 600} | request)
    calls = []
    for delta in (delta for event in events for delta in event.get("tool_calls", [])):
        if "id" in delta:
            calls.append([delta["id"], delta["name"], ""])
        assert delta["index"] == len(calls) - 1
        calls[-1][2] += delta["arguments"]
    return events[-1] | {
        "text": "".join(event["text"] for event in events),
        "reasoning": "".join(event.get("reasoning", "") for event in events),
        "tokens": [token for event in events for token in event["tokens"]],
        "logprobs": [entry for event in events for entry in event.get("logprobs", [])],
        "tool_calls": calls,
        "first_event": events[0],
    }


def bias(tokenizer, amounts):
    return {str(tokenizer.token_to_id(token)): amount for token, amount in amounts.items()}


def tool(name, properties, required=(), **more):
    parameters = {"type": "object", "properties": properties, "required": list(required), **more}
    return {"type": "function", "function": {"name": name, "description": f"Does {name}.", "parameters": parameters}}


def call(identifier, name, **arguments):
    return {"id": identifier, "type": "function", "function": {"arguments": json.dumps(arguments), "name": name}}
