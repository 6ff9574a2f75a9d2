"""Interrupts work that would take minutes, and prints how long each took to stop: TINY HOLLOW SCRATCH"""

import json
import os
import signal
import sys
import threading
import time

import lodger

tiny, hollow, scratch = sys.argv[1:]
signal.signal(signal.SIGINT, signal.default_int_handler)
model = lodger.Model(tiny, context=1 << 20, threads=1)
conversation = model.conversation(ignore_eos=True)
expected = model.chat("hi", seed=1, max_tokens=9).tokens
output = os.path.join(scratch, "saved")
os.mkdir(output)
slow = {"quant": "q4_k_m", "threads": 1, "no_cache": True}
delays = {}


def interrupt(name):
    delays[name] = -time.monotonic()
    # This reaches only the calling thread, so it wakes no wait of the main one: the hardest case, and Windows' own.
    signal.raise_signal(signal.SIGINT)


for name, work in {
    "load": lambda: lodger.Model(hollow, **slow),
    "save": lambda: lodger.Model(hollow, weights=False, **slow).save(os.path.join(output, "out.gguf")),
    "generation": lambda: conversation.chat("hi"),
    "stream": lambda: list(model.stream("hi", ignore_eos=True)),
    "prompt": lambda: model.complete("\1" * 900_000),
    "logits": lambda: model.logits([1] * 900_000, first=-1),
    "tokenize": lambda: model.tokenize("the" * 10_000_000),
}.items():
    threading.Timer(0.2, interrupt, [name]).start()
    try:
        work()
    except KeyboardInterrupt:
        delays[name] += time.monotonic()
    else:
        sys.exit(f"{name} was not interrupted")
    assert model.chat("hi", seed=1, max_tokens=9).tokens == expected
assert not os.listdir(output) and not conversation.messages
print(json.dumps(delays))
