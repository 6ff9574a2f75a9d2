"""Prints how far a save and then a restore each raise the process's memory, at their peak."""

import re
import sys
from pathlib import Path

import lodger


def figure(name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def rise(work):
    Path("/proc/self/clear_refs").write_text("5")  # the peak begins again
    before = figure("VmRSS")
    work(sys.argv[2])
    return figure("VmHWM") - before


with lodger.Model(sys.argv[1], device="cpu", threads=1, no_cache=True) as model:
    chat = model.conversation(max_tokens=1)
    chat.chat("7" * 420)
    saving = rise(chat.save)
    model.trim()
    print([saving, rise(chat.restore)])
