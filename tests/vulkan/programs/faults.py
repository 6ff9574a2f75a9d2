"""Fails each allocation and then each submission of a load and a reply, and prints what came of each: MODEL"""

import ctypes
import json
import os
import sys
from pathlib import Path

import lodger

stand_in = ctypes.CDLL("libvulkan.so.1")


def outcome(allocation, submission):
    stand_in.FailFromNow(allocation, submission)
    try:
        with lodger.Model(sys.argv[1], device="vulkan", context=64) as model:
            result = {"tokens": model.complete("h", max_tokens=2, temperature=0, ignore_eos=True).tokens}
    except lodger.LodgerError as error:
        result = {"error": type(error).__name__, "message": str(error)}
    return result | json.loads(Path(os.environ["VULKAN_STAND_IN_REPORT"]).read_text())


sound = outcome(0, 0)
allocations = [outcome(number, 0) for number in range(1, sound["allocations"] + 1)]
submissions = [outcome(0, number) for number in range(1, sound["submissions"] + 1)]
print(json.dumps([sound, allocations, submissions, outcome(0, 0)]))
