"""Prints the doctor's report and the exception of a load, side by side: [TIMEOUT]"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor

import lodger
from lodger._doctor import trial

if sys.argv[1:]:
    trial.TIMEOUT_SECONDS = float(sys.argv[1])
libinfo, model = lodger.libinfo, lodger.Model
with ThreadPoolExecutor(2) as pool:
    report, error = pool.submit(libinfo), pool.submit(model, ".").exception()
assert isinstance(error, lodger.LibraryError), repr(error)
print(json.dumps({"report": report.result(), "message": str(error), "problems": error.problems}))
