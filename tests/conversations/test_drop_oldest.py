"""on_full="drop-oldest"."""

import random
from itertools import pairwise

import pytest

import lodger
from tests.conversations.support import PLAIN, REWRITING, SHORT, TURNS, open_model

DROP = {"on_full": "drop-oldest"}
SYSTEM = [{"role": "system", "content": "Answer in digits."}, {"role": "developer", "content": "Be brief."}]
# A message takes far more tokens than its text, or far fewer.
WORDY = "{% for m in messages %}{{ m.content }}{{ '#' * 40 }}{% endfor %}"
TERSE = "{% for m in messages %}<s>{{ m.content | replace('~', '') }}{% endfor %}"

# As in Gemma 3's template, the instructions are a part of the first question.
JOINED = (
    "{% for m in messages %}{% if m.role in ('system', 'developer') %}{{ m.content }}\n"
    "{% else %}{{ m.role }}: {{ m.content }}</s>\n{% endif %}{% endfor %}assistant: "
)


def random_turn(draw):
    def message(role):
        return {"role": role, "content": "".join(draw.choices("012~~~~~~~", k=draw.choice([1, 5, 20, 45])))}

    turn = [message("user") for _ in range(draw.choice([1, 1, 2]))]
    if draw.random() < 0.4:
        call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
        interjection = [message("user")] * (draw.random() < 0.5)
        turn += [message("assistant") | {"tool_calls": [call]}, *interjection, message("tool")]
    return [*turn, message("assistant")]


@pytest.mark.parametrize("template", [PLAIN, WORDY, TERSE], ids=["plain", "wordy", "terse"])
def test_the_model_reads_the_system_prompt_and_the_newest_whole_turns(model, template):
    draw, dropping = random.Random(template), 0
    template = template.replace("{% endfor %}", "{{ '(call)' if m.tool_calls }}{% endfor %}")
    options = {"chat_template": template, "logprobs": 3, "seed": 1, "ignore_eos": True, "max_tokens": 3}
    with open_model(model, context=640) as opened:
        for _ in range(25):
            system, turns = SYSTEM[: draw.randrange(3)], [random_turn(draw) for _ in range(draw.randrange(1, 40))]
            chat = [message for turn in turns for message in turn][:-1]
            whole = len(opened.tokenize(opened.template(system + chat, chat_template=template), special=True))
            reply = opened.chat(system + chat, **options, **DROP)
            assert reply.dropped_messages in [sum(map(len, turns[:count])) for count in range(len(turns))]
            assert (reply.dropped_messages == 0) == (whole <= 640 - 3) and len(reply.tokens) == 3
            expected = opened.chat(system + chat[reply.dropped_messages :], **options)
            assert (reply.prompt_tokens, reply.logprobs) == (expected.prompt_tokens, expected.logprobs)
            dropping += reply.dropped_messages > 0
    assert dropping > 8


@pytest.mark.parametrize(("max_tokens", "room"), [(None, 64), (100, 100), (4096, 128)])
def test_there_is_room_for_the_reply(model, max_tokens, room):
    messages, lengths = [], []
    with open_model(model, context=256) as opened:
        for turn in range(30):
            messages.append({"role": "user", "content": str(turn)})
            lengths.append(opened.chat(messages, max_tokens=max_tokens, regex="1", **DROP).prompt_tokens)
            messages.append({"role": "assistant", "content": "1"})
    assert 256 - room - 25 < max(lengths) <= 256 - room and min(lengths[15:]) > 25


@pytest.mark.parametrize(("kind", "template"), [("dense", PLAIN), ("window", PLAIN), ("scan", REWRITING)], ids=range(3))
def test_most_turns_of_a_long_chat_reuse_the_one_before_also_after_a_restore(folders, file, kind, template):
    options = SHORT | DROP | {"chat_template": template}
    with open_model(folders[kind]) as opened:
        chat, replies = opened.conversation(SYSTEM, **options), []
        for turn in range(70):
            replies.append(chat.chat(f"What follows {turn}?"))
            chat.messages[-1]["reasoning_content"] = "The template leaves this out. " * 9
        chat.save(file)
        live = chat.chat("And then?")
    cuts = [reply.dropped_messages for reply in replies]
    assert cuts == sorted(cuts) and 4 <= len(set(cuts)) <= 12 and len(chat.messages) == 2 + 142
    for before, after in pairwise(replies):
        assert after.prompt_tokens - after.cached_tokens < 70 or after.dropped_messages > before.dropped_messages
        assert after.prompt_tokens > 200 or after.dropped_messages == 0
    with open_model(folders[kind]) as opened:
        chat = opened.conversation(**options)
        chat.restore(file)
        reply = chat.chat("And then?")
    assert (reply.logprobs, reply.cached_tokens) == (live.logprobs, live.cached_tokens) and reply.cached_tokens > 200


@pytest.mark.parametrize("template", [PLAIN, JOINED], ids=["apart", "joined"])
@pytest.mark.parametrize("kind", ["window", "scan"])
def test_no_cut_loses_the_cached_system_prompt(folders, kind, template):
    system = [{"role": role, "content": "0123456789" * 10} for role in ("system", "developer")]
    with open_model(folders[kind]) as opened:
        chat = opened.conversation(system, **SHORT | DROP | {"chat_template": template})
        replies = [chat.chat(f"What follows {turn}?") for turn in range(40)]
    assert len({reply.dropped_messages for reply in replies}) >= 3
    assert min(reply.cached_tokens for reply in replies[1:]) >= 200


def test_nothing_is_dropped_unasked_and_the_last_turn_never_is(model):
    old = [{"role": "user", "content": "1" * 60}, {"role": "assistant", "content": "2" * 60}]
    with open_model(model, context=128) as opened:
        for options in ({}, {"on_full": "error"}):
            with pytest.raises(lodger.ContextFullError, match="the context holds 128"):
                opened.chat([*old, old[0]], **options)
        with pytest.raises(lodger.ContextFullError, match="last turn alone"):
            opened.chat([*old, {"role": "user", "content": "3" * 130}], **DROP)
        assert opened.chat([*old, {"role": "user", "content": "3" * 105}], **DROP).dropped_messages == 2
        with pytest.raises(lodger.InvalidValueError, match="a raw prompt has none"):
            opened.chat("1", raw=True, **DROP)
        with pytest.raises(lodger.InvalidValueError, match='"drop-oldest", not "drop_oldest"'):
            opened.chat("1", on_full="drop_oldest")


def test_a_chat_of_thousands_of_turns_keeps_its_newest(model):
    turn = [{"role": "user", "content": "12345"}, {"role": "assistant", "content": "6"}]
    with open_model(model, context=512) as opened:
        reply = opened.chat((turn * 5000)[:-1], chat_template=TURNS, max_tokens=1, **DROP)
    assert 200 < reply.prompt_tokens < 512 and reply.dropped_messages > 9900
