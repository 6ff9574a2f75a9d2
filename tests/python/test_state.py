"""Chats on models with a sliding window, convolutions or a scan."""

import pytest

import lodger
from tests.support.families import FAMILIES

# As in Qwen3.5's template, a reply opens with reasoning that it has lost by the next turn.
OPENING = "\n<s>assistant\n<think>\n\n</think>\n\n"
TEMPLATE = (
    "{% for message in messages %}{{ '<s>' + message.role + '\n' + message.content + '</s>' }}"
    "{% if not loop.last %}{{ '\n' }}{% endif %}{% endfor %}{{ '" + OPENING + "' }}"
)
# A reply is longer than Gemma's window and a page together.
SAMPLING = {"max_tokens": 110, "ignore_eos": True, "seed": 1, "logprobs": 3}


@pytest.mark.parametrize("name", ["gemma3", "lfm2", "qwen3.5"])
def test_each_of_ten_turns_rereads_only_the_last_exchange_and_replies_as_with_no_cache(name, tmp_path):
    folder = FAMILIES[name].changed(max_position_embeddings=1024).write(tmp_path)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    with lodger.Model(folder, threads=1) as model, lodger.Model(folder, threads=1) as forgetful:
        opening = len(model.tokenize(OPENING, special=True))
        messages, settled = [], 0
        for turn in range(10):
            messages.append({"role": "user", "content": f"And what comes after {turn}?"})
            reply = model.chat(messages, **SAMPLING)
            assert reply.cached_tokens >= settled
            settled = reply.prompt_tokens - opening
            if turn % 3 == 0:
                forgetful.trim()
                fresh, again = forgetful.chat(messages, **SAMPLING), model.chat(messages, **SAMPLING)
                assert fresh.cached_tokens == 0 and again.cached_tokens >= settled
                assert len(fresh.logprobs) == 110 and reply.logprobs == again.logprobs == fresh.logprobs
            messages.append({"role": "assistant", "content": f"It is {turn + 1}."})
        assert settled > 400
