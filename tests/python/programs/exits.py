"""Exits with a model open and busy in every way: MODEL"""

import asyncio
import atexit
import sys
import threading
import time

import lodger

model = lodger.Model(sys.argv[1], context=1 << 20, threads=2)
idle = lodger.Model(sys.argv[1])
stream = iter(model.stream("hi", ignore_eos=True))
next(stream)
astream = model.astream("hi", ignore_eos=True)
asyncio.run(anext(astream))
logits = idle.logits([1, 2])
for work in (lambda: model.chat("hi", ignore_eos=True), lambda: model.logits([1] * 900_000, first=-1)):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
atexit.register(lambda: print(len(lodger.Model(sys.argv[1]).chat("hi", max_tokens=2, ignore_eos=True).tokens)))
sys.exit(3)
