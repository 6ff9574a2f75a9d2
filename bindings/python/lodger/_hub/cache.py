"""A model in the cache that huggingface_hub and the command share."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lodger._errors import LodgerError
from lodger._hub.repository import Name, Selection, is_safe_path, is_task_file, select

Listing = dict[str, int]  # sizes by path


class LocalModel(NamedTuple):
    path: str
    is_gguf: bool


def is_commit(text: str) -> bool:
    return re.fullmatch("[0-9a-f]{40}", text) is not None


def _write_record(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    try:
        partial.write_text(text, "ascii")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _model_at(snapshot: Path, selection: Selection) -> LocalModel:
    return LocalModel(str(snapshot / selection.gguf), bool(selection.gguf))


class CachedModel:
    def __init__(self, cache: str, name: Name, weights: bool) -> None:
        self._folder = Path(cache, "models--" + name.repository.replace("/", "--"))
        self._name = name
        self._weights = weights

    def current(self) -> LocalModel | None:
        """The model at the commit that was last fetched, if no file of it can be missing."""
        commit = self._main_commit()
        if not commit:
            return None
        listing = self._saved_listing(commit)
        if listing is not None and ((model := self._find(commit, listing)) or self._weights):
            return model
        model = self._find(commit)
        if model is None or model.is_gguf:
            return model
        # Without a listing, a folder could lack settings that change how the model behaves.
        settled = listing is None and all(
            any(os.path.exists(self._folder / place / commit / path) for place in ("snapshots", ".no_exist"))
            for path in ("tokenizer.json", "tokenizer_config.json", "generation_config.json")
        )
        # Only a listing tells which further files go with this one.
        return model if settled and os.path.exists(self._folder / ".no_exist" / commit / "modules.json") else None

    def any(self) -> LocalModel | None:
        """For when the hub is out of reach: a snapshot of any commit that has the essentials."""
        main = self._main_commit()
        with suppress(OSError):
            snapshots = list((self._folder / "snapshots").iterdir())
            for snapshot in sorted(snapshots, key=lambda path: (path.name == main, path.stat().st_mtime), reverse=True):
                model = self._find(snapshot.name)
                if model and (model.is_gguf or not self._weights or not self._lacks_task_files(snapshot)):
                    return model
        return None

    def publish(self, commit: str, files: dict[str, dict[str, object]], selection: Selection) -> LocalModel:
        """Records a finished download as the command does, so that the next start of either needs no request."""
        with suppress(OSError):  # the cache may be read-only, and the model is there all the same
            listing = json.dumps({"format_version": 1, "files": files})
            _write_record(self._folder / "trees" / f"{commit}.lodger.json", listing)
            _write_record(self._folder / "refs" / "main", commit)
        return _model_at(self._folder / "snapshots" / commit, selection)

    def _main_commit(self) -> str:
        with suppress(OSError, ValueError):
            if is_commit(commit := (self._folder / "refs" / "main").read_text("ascii").strip()):
                return commit
        return ""

    def _saved_listing(self, commit: str) -> Listing | None:
        for record in (f"{commit}.lodger.json", f"{commit}.json"):
            with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
                tree = json.loads((self._folder / "trees" / record).read_bytes())
                if tree["format_version"] == 1:
                    return {path: entry["size"] for path, entry in tree["files"].items() if is_safe_path(path)}
        return None

    def _lacks_task_files(self, snapshot: Path) -> bool:
        """Without them a model of embeddings would still run, but as another model."""
        listing = self._saved_listing(snapshot.name) or {}
        return not all(os.path.exists(snapshot / path) for path in listing if is_task_file(path))

    def _find(self, commit: str, listing: Listing | None = None) -> LocalModel | None:
        snapshot = self._folder / "snapshots" / commit
        try:
            files = (path for path in snapshot.rglob("*") if path.is_file())
            present = {path.relative_to(snapshot).as_posix(): path.stat().st_size for path in files}
            known = present if listing is None else listing
            selection = select(
                known, listing is None, self._name, self._weights, lambda path: (snapshot / path).read_bytes()
            )
        except (LodgerError, OSError):
            return None  # the hub may have more, and the download says what is wrong if it does not
        whole = all(present.get(path) == known[path] for path in selection.files)
        return _model_at(snapshot, selection) if whole else None
