"""`lodger doctor`: the state of the installation, and then the native command's report if that can run."""

import json
import subprocess
import sys
from typing import Any

from lodger import _launch, _paths
from lodger._doctor import host, problems, trial
from lodger._doctor.report import libinfo

_USAGE = "Usage: lodger doctor [MODEL] [--json]\n\nChecks that Lodger loads and runs here, and whether MODEL fits.\n"


def doctor(arguments: list[str]) -> int:
    as_json = "--json" in arguments
    report = libinfo()
    # The command's report is about the library that it was built with.
    own_command = not _paths.library_is_named() or _paths.command_path() != _paths.BUNDLED_COMMAND
    wanted = own_command or bool(set(arguments) - {"--json"})
    go_on = wanted and bool(report["devices"])
    if go_on and (fault := _launch.check_command()):
        _add(report, [fault])
        go_on = False
    if {"-h", "--help"} & set(arguments):
        if go_on:
            return _launch.run(["doctor", "--help"])[0]
        _print(_USAGE)
        return 0

    if not as_json:
        _print(_heading(report) + ("" if go_on and own_command else _findings(report)))
    status = 0
    if go_on:
        status, output = _launch.run(["doctor", *arguments], subprocess.PIPE if as_json else None)
        if status in (2, 130) or (as_json and status in (0, 1) and not output):
            return status  # the command has said what is wrong
        if status not in (0, 1):
            path = _paths.command_path()
            fault = problems.problem(path, "does not run", f"It {trial.ending_of(status)}.", problems.replacing(path))
            _add(report, [fault])
            if not as_json:
                _print(_listed(report["problems"]))
        elif as_json:
            native = host.redacted(json.loads(output))
            _add(report, native["problems"])
            report |= {key: value for key, value in native.items() if key not in report}
    if as_json:
        _print(json.dumps(report) + "\n")
    return 0 if report["ok"] and status == 0 else 1


def _add(report: dict[str, Any], more: list[problems.Problem]) -> None:
    report["problems"] += [entry for entry in host.redacted(more) if entry not in report["problems"]]
    report["ok"] = not report["problems"]


def _heading(report: dict[str, Any]) -> str:
    python, library = report["python"], report["library"]
    system = f"{python['system']} on {python['architecture']}" + (f", glibc {python['glibc']}" * bool(python["glibc"]))
    return (
        f"Package   lodger {report['version']}\n"
        f"Python    {python['implementation']} {python['version']}, {system}\n"
        f"          {python['executable']}\n"
        f"Library   {library['path']}{', named by LODGER_LIBRARY' * _paths.library_is_named()}\n"
        f"          {'loads' if library['loads'] else 'does not load'}\n\n"
    )


def _findings(report: dict[str, Any]) -> str:
    details = "".join(f"{key:10}{json.dumps(report[key])}\n" for key in ("build", "cpu", "devices"))
    return (details + "\n") * bool(report["devices"]) + _listed(report["problems"])


def _listed(entries: list[problems.Problem]) -> str:
    return "".join(f"Problem: {problems.described(entry)}\n" for entry in entries) or "No problems found.\n"


def _print(text: str) -> None:
    """In UTF-8 like the command, whatever the locale. A Windows console takes that too."""
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()
