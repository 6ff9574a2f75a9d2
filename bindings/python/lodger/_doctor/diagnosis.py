"""Loading the library without risk to the host, and finding the file at fault if that fails."""

import ctypes
import os
import stat

from lodger import _paths
from lodger._abi import FUNCTIONS
from lodger._doctor import host, probe, problems, trial
from lodger._doctor.binary import read_binary
from lodger._doctor.dependencies import Dependency, load_order
from lodger._doctor.problems import Problem
from lodger._errors import LibraryError


def check_files(path: str) -> tuple[list[Dependency], Problem | None]:
    """What must be known before a load: mapping a truncated library kills a process with SIGBUS."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):  # opening a pipe would wait for ever
            raise OSError("it is not a regular file")
        order = load_order(read_binary(path))
    except OSError as error:
        return [], problems.unreadable(path, error)
    return order, next(
        (problems.truncated(step.binary) for step in order if step.binary and step.binary.truncated), None
    )


def explain(order: list[Dependency], whole: trial.Trial) -> Problem:
    """Why a load of the last file failed. A child loads them one by one, and the first to fail is at fault."""
    library = order[-1]
    assert library.binary is not None
    if fault := problems.unfit(library.binary):
        return fault
    step, failed = library, whole
    if (stepwise := trial.in_child([each.name for each in order])) is None:
        step = _likeliest(order, whole)
    elif "loaded" not in stepwise.events and (whole.fatal or not stepwise.fatal):
        step, failed = order[stepwise.events["loading"]], stepwise
    if failed.fatal:
        return problems.initialiser_failed(step, failed.ending)
    return problems.refused(step, *failed.events["refused"])


def _likeliest(order: list[Dependency], whole: trial.Trial) -> Dependency:
    """With no child to ask. A load that was refused did no harm, so this process can try the parts itself."""
    for step in [] if whole.fatal else order[:-1]:
        try:
            probe.load(step.name)
        except (OSError, UnicodeDecodeError) as error:
            whole.events["refused"] = probe.refusal(error)
            return step
    return order[-1]


def load_or_explain(path: str) -> ctypes.CDLL:
    order, fault = check_files(path)
    # The package's own library runs no code when it is loaded, and needs only the system's. Any other might.
    if not fault and (not _paths.is_as_installed(path) or any(step.binary for step in order[:-1])):
        rehearsal = trial.in_child([path])
        if rehearsal and rehearsal.fatal:
            fault = explain(order, rehearsal)
    if not fault:
        try:
            library = probe.load(path)
        except (OSError, UnicodeDecodeError) as error:
            fault = _explain_refusal(order, probe.refusal(error))
        else:
            if not (fault := problems.mismatch(path, *probe.identity(library, list(FUNCTIONS)))):
                return library
    fault = host.redacted(fault)
    message = f"Lodger's native library cannot be loaded. {problems.described(fault)}"
    raise LibraryError(f"{message}\n`python -m lodger doctor` prints a full report.", [fault])


def _explain_refusal(order: list[Dependency], refusal: tuple[str, int]) -> Problem:
    fresh = trial.in_child([order[-1].name])
    if fresh and "loaded" in fresh.events:
        return problems.conflict(order[-1].name, refusal[0])
    return explain(order, fresh or trial.Trial({"refused": refusal}))
