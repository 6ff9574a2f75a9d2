"""The state of this installation, as a dict."""

import json
import platform
import sys
from typing import Any

from lodger import _paths
from lodger._doctor import diagnosis, host, problems, trial
from lodger._version import __version__


def libinfo() -> dict[str, Any]:
    """The report of `python -m lodger doctor --json`. It works when the native library does not.

    The library is loaded and tested in a child process, unless this program is frozen or embeds Python.
    """
    path = _paths.library_path()
    order, fault = diagnosis.check_files(path)
    version, native = None, {}
    if not fault:
        attempt = trial.in_child([path], self_test=True) or trial.in_host(path)
        if "loaded" in attempt.events:
            version, lacking = attempt.events["loaded"]
            fault = problems.mismatch(path, version, lacking)
        else:
            fault = diagnosis.explain(order, attempt)
    loads = not fault
    if loads and "report" in attempt.events:
        whole = trial.with_gpus(path) or attempt
        native = json.loads(whole.events.get("report", attempt.events["report"]))
        if "report" not in whole.events:
            fix = "Update the GPU's driver, or set LODGER_GPU=off to leave GPUs alone."
            native["problems"].append(problems.problem(path, "cannot examine the GPUs", f"It {whole.ending}.", fix))
            native["ok"] = False
    elif loads:
        error = attempt.events.get("test_error")
        why = error.decode(errors="replace") if error else f"The test {attempt.ending}."
        fix = f"Try LODGER_CPU=portable. {problems.replacing(path)} If it still fails, report this."
        fault = problems.problem(path, "fails its self-test", why, fix)
    report = {
        "ok": False,
        "version": __version__,
        "python": {
            "version": platform.python_version(),
            "implementation": platform.python_implementation(),
            "executable": sys.executable,
            "system": host.system(),
            "architecture": host.machine() or platform.machine(),
            "glibc": host.dotted(host.glibc()) or None,
        },
        "library": {"path": path, "loads": loads, "version": version},
        "build": {"version": __version__, "backends": []},
        "cpu": {},
        "devices": [],
        "problems": [fault],
    }
    return dict(host.redacted(report | native))
