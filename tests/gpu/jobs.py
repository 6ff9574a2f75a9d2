"""Runs models on a device: python -m tests.gpu.jobs LIBRARY DEVICE FOLDER

FOLDER/jobs.json has a job under each name: a `path`, and perhaps `options`, `tokens` to get logits for from the `first`
on, and a `prompt` to continue by `generate` greedy tokens. The results go to FOLDER/NAME.npz.
"""

import json
import sys
from pathlib import Path

import numpy as np

from tests.support.native import open_model


def perform(library, device, job):
    results = {}
    with open_model(library, job["path"], device=device, **job.get("options", {})) as model:
        if "tokens" in job:
            results["logits"] = model.logits(job["tokens"], job.get("first", 0))
        if "prompt" in job:
            request = {"prompt": job["prompt"], "max_tokens": job["generate"], "temperature": 0, "ignore_eos": True}
            results["reply"] = [token for event in model.generate(request) for token in event.get("tokens", [])]
        ran_on = model.describe()["backend"]["device"]
    assert ran_on == device, ran_on
    return results


if __name__ == "__main__":
    folder = Path(sys.argv[3])
    for name, job in json.loads((folder / "jobs.json").read_text()).items():
        print(name, flush=True)
        np.savez(folder / f"{name}.npz", **perform(Path(sys.argv[1]), sys.argv[2], job))
