"""Loads and closes 100 times, forks, and exits with a model at work. Prints what the process held: MODEL"""

import ctypes
import json
import os
import signal
import sys
import warnings
from pathlib import Path

import lodger

warnings.simplefilter("ignore", DeprecationWarning)


def load():
    return lodger.Model(sys.argv[1], device="vulkan", context=256)


def reply(model):
    return model.complete("h", max_tokens=2, temperature=0, ignore_eos=True).tokens


def doctor():
    library, report = ctypes.CDLL(os.environ["LODGER_LIBRARY"]), ctypes.c_void_p()
    library.lodger_doctor.restype, library.lodger_buffer_data.restype = ctypes.c_void_p, ctypes.c_char_p
    assert library.lodger_doctor(ctypes.byref(report)) is None
    return json.loads(library.lodger_buffer_data(report))


def holdings():
    ctypes.CDLL(None).malloc_trim(0)  # glibc keeps what lavapipe's threads have freed
    return json.loads(Path(os.environ["VULKAN_STAND_IN_REPORT"]).read_text()) | {
        "MiB": int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20,
        "descriptors": len(os.listdir("/proc/self/fd")),
        "threads": len(os.listdir("/proc/self/task")),
    }


kept = []  # closing alone must free them
held = []
for index in range(100):
    with load() as model:
        kept.append(model)
        # Each load compiles its kernels anew, which is slow on a software driver.
        if index % 20 == 0:
            expected = reply(model)
            kept.append(model.stream("h", raw=True, ignore_eos=True))
            next(kept[-1])
    if index in (21, 99):
        held.append(holdings())
print(json.dumps(held), flush=True)

model = load()
assert reply(model) == expected
if (child := os.fork()) == 0:
    signal.alarm(300)
    model.close()
    os.environ["LODGER_GPU"] = "on"
    warnings.simplefilter("ignore")
    with lodger.Model(sys.argv[1], context=256) as spared:
        assert spared.describe()["backend"]["device"] == "cpu"
        assert any("was forked" in warning for warning in spared.describe()["warnings"])
    report = doctor()
    assert report["default_device"] == "cpu" and [each["name"] for each in report["devices"][1:]] == ["vulkan", "cuda"]
    assert "was forked" in report["devices"][1]["reason"]
    with load() as own:
        assert reply(own) == expected
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
assert reply(model) == expected
stream = model.stream("h", raw=True, ignore_eos=True)
next(stream)
