"""Forks while other threads use a model. Each child must work or raise, and never hang: MODEL"""

import asyncio
import os
import signal
import sys
import threading
import warnings

import lodger

warnings.simplefilter("ignore", DeprecationWarning)
model = lodger.Model(sys.argv[1], context=1 << 20, threads=2)
expected = model.chat("hi", seed=1, max_tokens=9).tokens
stream = model.stream("hi", ignore_eos=True)
conversation = model.conversation()
done = threading.Event()


def repeat(work):
    while not done.is_set():
        work()


def child():
    signal.alarm(30)
    for use in (
        lambda: model.chat("hi"),
        lambda: model.tokenize("hi"),
        lambda: model.logits([1]),
        lambda: conversation.chat("hi"),
        lambda: asyncio.run(model.astream("hi").reply()),
        lambda: next(stream),
        stream.reply,
    ):
        try:
            outcome = use()
        except lodger.ClosedError as error:
            outcome = error
        assert "forked" in str(outcome)
    stream.close()
    model.close()
    with lodger.Model(sys.argv[1], threads=2) as own:
        assert own.chat("hi", seed=1, max_tokens=9).tokens == expected
    sys.exit(0)


for work in (
    lambda: next(stream, None),
    lambda: model.chat("other", max_tokens=5),
    lambda: lodger.Model(sys.argv[1]).close(),
):
    threading.Thread(target=repeat, args=[work], daemon=True).start()
for _ in range(6):
    if (process := os.fork()) == 0:
        child()
    assert os.waitpid(process, 0)[1] == 0
done.set()
assert model.chat("hi", seed=1, max_tokens=9).tokens == expected
print("parent")
