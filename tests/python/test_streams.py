"""Threads, asyncio, conversations, Ctrl-C, and leaving early."""

import asyncio
import gc
import json
import shutil
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import lodger
from tests.python.support import ENDLESS, ENDLESS_CONTEXT, GREEDY, PROGRAMS, ROOT, falls_idle

ENDLESS_PROMPT = "\1" * 900_000


def test_a_stream_that_is_kept_works_on(tiny):
    """The check that the other tests rely on can fail."""
    with tiny.stream("hi", **ENDLESS) as stream:
        next(stream)
        assert not falls_idle(tries=3)
    assert falls_idle()


@pytest.mark.parametrize("way", ["break", "exception", "close"])
def test_leaving_a_stream_stops_the_work(tiny, way):
    stream = tiny.stream("hi", temperature=0, **ENDLESS)
    with suppress(ZeroDivisionError):
        for _ in stream:
            if way == "break":
                break
            if way == "exception":
                raise ZeroDivisionError
            stream.close()
    assert falls_idle() and list(stream) == []
    reply = stream.reply()
    assert reply.finish_reason == "cancelled"
    assert reply.tokens == tiny.chat("hi", **GREEDY | {"max_tokens": len(reply.tokens)}).tokens


def test_the_garbage_collector_stops_the_work(tiny):
    cycle = [tiny.stream("hi", **ENDLESS), tiny.stream(ENDLESS_PROMPT)]
    cycle.append(cycle)
    del cycle
    gc.collect()
    assert falls_idle()


def test_a_stream_outlives_a_dropped_model(model):
    stream = lodger.Model(model).stream("hi", **GREEDY)
    gc.collect()
    assert len(stream.reply().tokens) == GREEDY["max_tokens"]


@pytest.mark.parametrize("way", ["at the start", "in mid-stream"])
def test_a_failed_stream_keeps_no_model_alive(model, way):
    async def use():
        opened = lodger.Model(model, context=ENDLESS_CONTEXT)
        with suppress(lodger.LodgerError):
            if way == "at the start":
                await opened.astream("show").reply()
            for _ in opened.stream("hi", **ENDLESS):
                opened.close()
        return weakref.ref(opened)

    gc.disable()
    try:
        assert asyncio.run(use())() is None
    finally:
        gc.enable()


def test_threads_share_a_model(tiny):
    def work(index):
        return tiny.chat(f"Prompt {index}", seed=index, max_tokens=50).tokens, tiny.logits([index, 1]).tolist()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(32))) == list(map(work, range(32)))


def test_another_thread_stops_a_stream_or_closes_the_model(tiny):
    with ThreadPoolExecutor(3) as pool:
        stream = tiny.stream(ENDLESS_PROMPT)
        threading.Timer(0.1, stream.close).start()
        assert list(stream) == []
        waiting = [pool.submit(tiny.chat, "hi", **ENDLESS), pool.submit(tiny.logits, [1] * 900_000, first=-1)]
        time.sleep(0.2)
        tiny.close()
        assert [type(future.exception(30)) for future in waiting] == [lodger.ClosedError] * 2


def test_a_signal_handler_may_close_a_stream_but_not_read_it(python, model):
    script = f"""
import signal, sys, lodger
stream = lodger.Model(sys.argv[1], context={ENDLESS_CONTEXT}).stream("hi", ignore_eos=True)
def handler(*_):
    stream.close()
    try: stream.reply()
    except lodger.InvalidValueError as error: print(error)
signal.signal(signal.SIGALRM, handler)
signal.setitimer(signal.ITIMER_REAL, 0.3)
print(stream.reply().finish_reason)
"""
    assert python("-c", script, model).stdout.endswith(b"read it later.\ncancelled\n")


@pytest.mark.parametrize("function", ["copy", "_add", "clear"])
def test_an_interrupt_while_a_piece_is_stored_neither_loses_nor_repeats_it(tiny, function):
    def interrupt(frame, *_):
        if frame.f_code.co_name == function:
            raise KeyboardInterrupt

    stream, tracer = tiny.stream("hi", temperature=0, **ENDLESS), sys.gettrace()
    sys.settrace(interrupt)
    with pytest.raises(KeyboardInterrupt):
        stream.reply()
    sys.settrace(tracer)
    tokens = stream.reply().tokens
    assert tokens and tokens == tiny.chat("hi", **GREEDY | {"max_tokens": len(tokens)}).tokens


def test_many_async_streams_give_the_same_replies(tiny):
    async def joined(index):
        return "".join([piece.text async for piece in tiny.astream(f"Prompt {index}", **GREEDY)])

    async def main():
        return await asyncio.gather(*map(joined, range(70)))

    assert asyncio.run(main()) == [tiny.chat(f"Prompt {index}", **GREEDY).text for index in range(70)]


def test_an_async_stream_never_blocks_the_loop(tiny):
    async def main():
        # Tokenising this takes long, and happens before the error.
        task = asyncio.create_task(tiny.astream("the" * 1_000_000).reply())
        gaps, before = [], time.thread_time()
        while not task.done():
            await asyncio.sleep(0.005)
            gaps.append(-before + (before := time.thread_time()))
        assert isinstance(task.exception(), lodger.ContextFullError)
        return gaps

    started = time.process_time()
    gaps = asyncio.run(main())
    assert max(gaps) < (time.process_time() - started) / 10 and len(gaps) > 10


@pytest.mark.parametrize("way", ["break", "cancel", "cancel in the prompt", "drop", "close before the start"])
def test_leaving_an_async_stream_stops_the_work(tiny, way):
    async def read(stream):
        async for _ in stream:
            if way == "break":
                break

    async def main():
        threads = threading.active_count()
        stream = tiny.astream(ENDLESS_PROMPT if "prompt" in way else "hi", **ENDLESS)
        if way == "break":
            await read(stream)
        elif way == "drop":
            await anext(stream)
            stream = None
        elif way == "close before the start":
            await stream.aclose()
            await read(stream)
        else:
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(read(stream), 0.1)
        assert falls_idle() and threading.active_count() == threads
        assert stream is None or (await stream.reply()).finish_reason == "cancelled"

    asyncio.run(main())


def test_closing_the_model_ends_an_async_stream(tiny):
    async def main():
        async for _ in tiny.astream("hi", **ENDLESS):
            tiny.close()

    with pytest.raises(lodger.ClosedError):
        asyncio.run(main())


def given_to_the_template(conversation):
    with pytest.raises(lodger.TemplateError) as caught:
        conversation.chat("show")
    return json.loads(str(caught.value).partition("<<")[2].rpartition(">>")[0])


def test_a_conversation_keeps_its_history(tiny):
    conversation = tiny.conversation(system="Be brief." * 20, **GREEDY)
    first = conversation.chat("one")
    second = "".join(piece.text for piece in conversation.stream("two"))
    third = asyncio.run(conversation.astream("three", max_tokens=3).reply())
    assert len(third.tokens) == 3 and third.cached_tokens > 0
    assert given_to_the_template(conversation) == [
        "Be brief." * 20,
        "one",
        first.text,
        "two",
        second,
        "three",
        third.text,
    ]
    assert [message["role"] for message in conversation.messages] == ["system", *["user", "assistant"] * 3]
    conversation.clear()
    assert conversation.chat("one").tokens == first.tokens


def test_a_stopped_or_failed_turn_changes_no_history(tiny):
    conversation = tiny.conversation(**ENDLESS)
    conversation.chat("one", max_tokens=3)
    before = list(conversation.messages)
    stream = conversation.stream("left")
    for _ in stream:
        with pytest.raises(lodger.InvalidValueError, match="still answering"):
            conversation.chat("too early")
        break
    stream.reply()
    conversation.stream("dropped")
    with pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(conversation.astream("cancelled").reply(), 0.05))
    with pytest.raises(lodger.TemplateError):
        asyncio.run(conversation.astream("show").reply())
    with pytest.raises(lodger.InvalidValueError):
        conversation.chat("wrong", top_p=2)
    assert conversation.messages == before
    assert given_to_the_template(conversation) == [message["content"] for message in before]


@pytest.mark.parametrize(("way", "kept"), [("stop", 2), ("clear", 0)])
def test_a_turn_that_a_traceback_keeps_alive_can_be_stopped(tiny, way, kept):
    conversation = tiny.conversation(**ENDLESS)
    conversation.chat("one", max_tokens=1)
    with pytest.raises(ZeroDivisionError) as caught:
        sum(1 / 0 for _ in conversation.stream("two"))
    with pytest.raises(lodger.InvalidValueError, match=r"stop\(\)"):
        conversation.chat("too early")
    getattr(conversation, way)()
    assert falls_idle() and caught.traceback
    conversation.chat("three", max_tokens=1)
    assert len(conversation.messages) == kept + 2


def test_a_continued_message_grows_in_place(tiny):
    conversation = tiny.conversation([{"role": "user", "content": "hi"}], **GREEDY)
    reply = conversation.chat([{"role": "assistant", "content": "Well"}], continue_final_message=True)
    assert conversation.messages[1:] == [{"role": "assistant", "content": "Well" + reply.text}]


def test_ctrl_c_is_prompt_everywhere(python, model, hollow, tmp_path):
    delays = json.loads(python(PROGRAMS / "interrupts.py", model, hollow, tmp_path).stdout)
    assert len(delays) == 7 and max(delays.values()) < 2, delays


def test_the_example_keeps_a_history(python, model, tmp_path):
    silent = shutil.copytree(model, tmp_path / "silent")
    (silent / "generation_config.json").write_text(json.dumps({"eos_token_id": list(range(301))}))
    errors = python(ROOT / "examples/chat.py", silent, stdin=b"one\ntwo\nshow\n", status=1).stderr.decode()
    assert "load     100%" in errors and '<<["one", "", "two", ""]>>' in errors


def test_the_example_outlives_a_narrow_encoding_and_a_full_context(python, model, tmp_path):
    short = shutil.copytree(model, tmp_path / "short")
    config = json.loads((short / "config.json").read_text())
    (short / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 256}))
    (short / "generation_config.json").write_text(json.dumps({"do_sample": True, "temperature": 100}))
    python.environment["PYTHONIOENCODING"] = "cp1252"
    result = python(ROOT / "examples/chat.py", short, stdin=b"\1" * 300 + b"\none\n" * 5)
    assert b"The chat starts again." in result.stderr and b"?" in result.stdout
