"""Loads, generates and closes, and prints what the process holds after the first round and the last: MODEL ROUNDS"""

import asyncio
import gc
import json
import os
import sys
import threading
import time
from pathlib import Path

import lodger

path, rounds = sys.argv[1], int(sys.argv[2])
kept = []


def holdings():
    gc.collect()
    deadline = time.monotonic() + 2
    while len(os.listdir("/proc/self/task")) > 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    maps = Path("/proc/self/maps").read_text().splitlines()
    return {
        "MiB": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20,
        "threads": len(os.listdir("/proc/self/task")),
        "descriptors": len(os.listdir("/proc/self/fd")),
        "mappings": len(maps),
        "model mappings": sum(path in line or os.environ["LODGER_CACHE"] in line for line in maps),
    }


def closed(model):
    with model:
        assert len(model.complete("hi", max_tokens=2, ignore_eos=True).tokens) == 2
        model.logits([1, 2])
    kept.append(model)  # closing alone must free it


def closed_by_another_thread(model):
    stream = model.stream("hi", raw=True, ignore_eos=True)
    next(stream)
    closer = threading.Thread(target=model.close)
    closer.start()
    try:
        list(stream)
    except lodger.ClosedError:
        closer.join()
        kept.append(stream)
    else:
        sys.exit("The stream outlived its model.")


def collected(model):
    cycle = [model, model.stream("hi", raw=True, ignore_eos=True)]
    next(cycle[1])
    cycle.append(cycle)


def dropped_in_asyncio(model):
    async def first_piece():
        await anext(model.astream("hi", raw=True, ignore_eos=True))

    asyncio.run(first_piece())


def leaked(model):
    model.complete("hi", max_tokens=1)
    kept.append(model)


ways = [closed, closed_by_another_thread, collected, dropped_in_asyncio]
for index in range(rounds):
    ways[index % 4](lodger.Model(path, threads=2, no_cache=index % 3 == 0))
    gc.collect(1)
    if index == 0:
        first = holdings()
last = holdings()
leaked(lodger.Model(path, threads=2))
print(json.dumps([first, last, holdings()]))
