"""Opens models by name, and prints what came of each. An argument is the repr of a name and its keywords."""

import ast
import json
import sys

import lodger

for argument in sys.argv[1:]:
    name, options = ast.literal_eval(argument)
    seen = []
    try:
        with lodger.Model(name, progress=seen.append, **options) as model:
            result = {key: model.describe().get(key) for key in ("files", "memory")}
    except lodger.LodgerError as error:
        result = {"error": type(error).__name__, "message": str(error)}
    downloads = [(each.done_bytes, each.total_bytes) for each in seen if each.stage == "download"]
    print(json.dumps(result | {"progress": downloads}))
