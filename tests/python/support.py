"""What the tests of the Python package share."""

import json
import time
from dataclasses import replace
from pathlib import Path

from tests.support.random_models import RandomModel
from tests.support.safetensors_files import write_hollow

ROOT = Path(__file__).resolve().parents[2]
SOURCE = ROOT / "bindings" / "python"
PROGRAMS = Path(__file__).parent / "programs"

# With these, the tiny model generates for hours.
ENDLESS_CONTEXT = 1 << 20
ENDLESS = {"ignore_eos": True}
GREEDY = {"temperature": 0, "max_tokens": 24, "ignore_eos": True}


def write_hollow_model(folder: Path) -> Path:
    """Two billion zeros in a sparse file: free to make, slow to load."""
    small = RandomModel("hollow", hidden=2, heads=1, kv_heads=1, head_size=2, feed_forward=3, layers=32)
    large = replace(small, hidden=2048, heads=16, kv_heads=16, head_size=128, feed_forward=8192)
    small.write(folder)
    (folder / "config.json").write_text(json.dumps(large.config()))
    grown = {2: large.hidden, 3: large.feed_forward}
    shapes = {name: [grown.get(size, size) for size in values.shape] for name, values in small.weights().items()}
    write_hollow(folder / "model.safetensors", shapes)
    return folder


def falls_idle(tries: int = 40) -> bool:
    """Whether this process soon has a twentieth of a second in which it uses almost no CPU time."""
    for _ in range(tries):
        before = time.process_time()
        time.sleep(0.05)
        if time.process_time() - before < 0.001:
            return True
    return False
