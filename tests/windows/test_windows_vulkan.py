"""The wheel on Windows' CPython reaches lavapipe through Wine's vulkan-1.dll."""

import json
import time
from dataclasses import replace

from tests.support.vulkan_drivers import driver
from tests.windows.cpython import cpython, venv, wheel  # noqa: F401
from tests.windows.wine import windows_path

GENERATE = """
import json, sys, lodger
def reply(device):
    with lodger.Model(sys.argv[1], device=device) as model:
        done = model.complete("hi", max_tokens=6, temperature=0, ignore_eos=True, logprobs=1)
        return {"device": done.device, "tokens": done.tokens, "logprobs": [step["logprob"] for step in done.logprobs]}
print(json.dumps([reply("vulkan"), reply("cpu")]))
"""


def test_python_generates_through_vulkan(lodger, venv, model, tool, tmp_path):  # noqa: F811
    # Wine offers Vulkan only with a display. A desktop without one lasts for a second after an earlier test's program.
    time.sleep(3)
    under_display = replace(lodger, program=tool("xvfb-run"), executable="--auto-servernum")
    under_display.environment |= driver("lavapipe-8", validate=False)
    python = windows_path(venv / "Scripts" / "python.exe")
    gpu, cpu = json.loads(under_display(str(lodger.program), python, "-c", GENERATE, model).stdout)
    assert (gpu["device"], gpu["tokens"]) == ("vulkan:0", cpu["tokens"])
    assert max(abs(ours - theirs) for ours, theirs in zip(gpu["logprobs"], cpu["logprobs"], strict=True)) < 0.01
    assert len(list((tmp_path / "cache").rglob("vulkan-*.pipelines"))) == 1
