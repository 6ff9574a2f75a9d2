"""Runs a page's Python samples in one namespace. Each line of input is a sample; it answers with a line of JSON."""

import contextlib
import io
import json
import os
import sys
import traceback

import lodger


def is_open(model):
    try:
        return bool(model and model.tokenize("a"))
    except lodger.LodgerError:
        return False


def main():
    names = {"__name__": "__main__", "lodger": lodger}
    for line in sys.stdin:
        place, source, environment = json.loads(line)
        os.environ |= environment
        if not is_open(names.get("model")):
            names["model"] = lodger.Model("model.gguf")
        printed, error = io.StringIO(), None
        try:
            with contextlib.redirect_stdout(printed):
                exec(compile(source, place, "exec"), names)
        except Exception:
            error = traceback.format_exc()
        print(json.dumps([printed.getvalue(), error]), flush=True)


if __name__ == "__main__":
    main()
