"""Works under a limit on its address space, and prints what each call raised: TINY HOLLOW"""

import json
import resource
import sys
from pathlib import Path

import lodger

tiny, hollow = sys.argv[1:]
model = lodger.Model(tiny, context=1 << 20, threads=1)
outcomes = {"before": model.chat("hi", seed=1, max_tokens=9).tokens}
text = b"the" * 40_000_000


def attempt(name, room_mib, work):
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (used + (room_mib << 20), limits[1]))
    try:
        work()
    except lodger.LodgerError as error:
        outcomes[name] = type(error).__name__ if "memory" in str(error) else repr(error)
    resource.setrlimit(resource.RLIMIT_AS, limits)


attempt("open", 100, lambda: lodger.Model(hollow))
attempt("load", 4500, lambda: lodger.Model(hollow, no_cache=True))
attempt("logits", 100, lambda: model.logits([1] * 900_000))
attempt("tokenize", 100, lambda: model.tokenize(text))
attempt("generate", 1, model.stream([1] * 50_000, raw=True).reply)
outcomes["afterwards"] = model.chat("hi", seed=1, max_tokens=9).tokens
print(json.dumps(outcomes))
