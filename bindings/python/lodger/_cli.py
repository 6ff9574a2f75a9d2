"""The `lodger` script and `python -m lodger`."""

import sys

from lodger import _launch, _paths

_FIRST_WINDOWS_CRASH = 0x80000000


def main() -> int:
    arguments = sys.argv[1:]
    try:
        if arguments[:1] == ["doctor"]:
            from lodger._doctor.command import doctor

            return doctor(arguments[1:])
        status = _launch.become(arguments)
        # Windows says nothing when a program's DLLs do not load.
        return status if status < _FIRST_WINDOWS_CRASH else _fail(f"it ended with the code 0x{status:08X}")
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        return 0
    except OSError as error:
        return _fail(error.strerror or str(error))


def _fail(cause: str) -> int:
    from lodger._doctor import diagnosis, host, problems

    fault = _launch.check_command() or diagnosis.check_files(_paths.library_path())[1]
    message = problems.described(fault) if fault else f"{_paths.command_path()} could not run: {cause}."
    print(f"lodger: {host.redacted(message)}\n`lodger doctor` prints a full report.", file=sys.stderr)
    return 1
