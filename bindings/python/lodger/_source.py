"""From a model's name to an open handle."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from lodger._encoding import decode_path, encode_json
from lodger._errors import FileError, InvalidValueError, LodgerError, NotFoundError, UnsupportedError
from lodger._hub.repository import Name, parse_name
from lodger._library import Handle, library
from lodger._options import Lora, Path
from lodger._results import ProgressCallback


class Source:
    def __init__(self, model: Path, options: dict[str, Any]) -> None:
        self.name = decode_path("model", model)
        self._options = options
        if "cache_dir" in options:
            options["cache_dir"] = _json_path("cache_dir", options["cache_dir"], ", or set LODGER_CACHE")
        _settle_adapters(options)
        self._draft = None
        if "draft" in options:
            self._draft = Source(options["draft"], {"quant": options.pop("draft_quant", None)})
            options["draft"] = _json_path("draft", self._draft.name)
        self._hub_name = None
        if os.path.exists(self.name):
            self._path = _anchored(self.name)
            return
        name = parse_name(self.name) if isinstance(model, str) else None
        if name is None or (not name.quant and self.name.lower().endswith(".gguf")):
            raise _out_of_reach(self.name)
        quant = name.quant if options.get("quant") is None else options["quant"]
        if name.quant and quant.lower() != name.quant.lower():
            raise InvalidValueError(f"{self.name} and quant={quant!r} disagree. Give only one of them.")
        self._hub_name = Name(name.repository, quant)

    def open(self, weights: bool, progress: ProgressCallback | None) -> Handle:
        path, options = self._locate(weights, progress)
        if self._draft:
            draft, settings = self._draft._locate(weights, progress)
            options = options | {"draft": _json_path("draft", draft), "draft_quant": settings.get("quant")}
        return _open(path, options)

    def _locate(self, weights: bool, progress: ProgressCallback | None) -> tuple[str, dict[str, Any]]:
        if self._hub_name is None:
            return self._path, self._options
        from lodger._hub.fetch import fetch

        library()  # a library that cannot load costs no download
        try:
            local = fetch(self._hub_name, weights, self._approve, progress)
        except NotFoundError as error:
            if not os.path.isdir(self.name.partition("/")[0]):
                raise
            raise NotFoundError(
                f"{self.name} does not exist as a path. {_hint(self.name)}\nAs a hub name: {error}"
            ) from error
        return local.path, self._hub_options(local.is_gguf)

    def _hub_options(self, is_gguf: bool) -> dict[str, Any]:
        """In a GGUF repository, the quantisation has done its work by picking the file."""
        assert self._hub_name is not None
        return self._options | {"quant": None if is_gguf else self._hub_name.quant or None}

    def _approve(self, is_gguf: bool, settings: dict[str, str]) -> None:
        """The library judges options before the path, and small files before the weights, so none costs them."""
        import shutil
        import tempfile

        assert self._hub_name is not None
        # Without a temporary folder, the same errors come after the download.
        with suppress(OSError), tempfile.TemporaryDirectory() as folder:
            with suppress(NotFoundError):
                _open(os.path.join(folder, "absent"), self._hub_options(is_gguf))
            if not settings:
                return
            for name, local in settings.items():
                os.makedirs(os.path.join(folder, os.path.dirname(name)), exist_ok=True)
                shutil.copyfile(local, os.path.join(folder, name))
            try:
                model = _open(folder, {})
                if "tokenizer.json" in settings:
                    model.fetch("lodger_tokenize", b"", 0, 0)
                model.call("lodger_model_load")
            except UnsupportedError as error:
                message = str(error).replace(folder, self._hub_name.repository)
                raise UnsupportedError(f"{message} Its weights were not downloaded.") from None
            except LodgerError:
                pass  # the weights are missing, as expected


def _open(path: str, options: dict[str, Any]) -> Handle:
    path_bytes, options_bytes = os.fsencode(path), encode_json(options)
    handle = Handle(library(), "model")
    handle.library.call("lodger_model_open", path_bytes, len(path_bytes), options_bytes, len(options_bytes), handle.out)
    return handle


def lora_entry(lora: Lora, scale: float | None) -> dict[str, Any]:
    """An adapter as the library takes it. `scale` is for one that has none of its own."""
    entry: dict[str, Any] = dict(lora) if isinstance(lora, Mapping) else {"path": lora}
    entry["path"] = _json_path("lora", _anchored(decode_path("The path of lora", entry.get("path", ""))))
    if not os.path.exists(entry["path"]):
        raise NotFoundError(f"The adapter {entry['path']} does not exist. Give a PEFT folder or a GGUF file.")
    return {"scale": scale} | entry


def _settle_adapters(options: dict[str, Any]) -> None:
    scale, given = options.pop("lora_scale", None), options.get("lora", [])
    adapters = given if isinstance(given, Sequence) and not isinstance(given, str | bytes) else [given]
    if scale is not None and not adapters:
        raise InvalidValueError("lora_scale has no adapter to scale. Give lora too.")
    options["lora"] = [lora_entry(lora, scale) for lora in adapters] or None


def _anchored(path: str) -> str:
    """Not abspath, which would undo ".." without following links."""
    with suppress(OSError):  # the working folder may have been removed
        return os.path.join(os.getcwd(), path)
    return path


def _json_path(name: str, path: Path, other_way: str = "") -> str:
    """The library takes the bytes of a path from JSON, so they must be the system's, whatever the locale."""
    try:
        return os.fsencode(decode_path(name, path)).decode()
    except UnicodeDecodeError:
        raise InvalidValueError(f"{name} must have a name in UTF-8. Choose another{other_way}.") from None


def _out_of_reach(model: str) -> LodgerError:
    try:
        os.stat(model)
    except PermissionError as error:
        return FileError(f"{model} cannot be reached: {error.strerror}. Give this user the right to read its folders.")
    except OSError:
        pass
    return NotFoundError(f"{model} does not exist. {_hint(model)}")


def _hint(model: str) -> str:
    import difflib

    path, colon, quant = model.rpartition(":")
    if colon and os.path.exists(path):
        return f"After a path, write quant={quant!r}."
    if "://" in model:
        return "Name a model on the hub as owner/repo[:QUANT], not by its URL."
    if os.path.islink(model):
        return f"It is a link to {os.readlink(model)}, which is gone."
    folder, typed = os.path.split(model)
    with suppress(OSError):
        if close := difflib.get_close_matches(typed, set(os.listdir(folder or ".")) - {typed}, 1):
            return f"Did you mean {os.path.join(folder, close[0])}?"
    return "Give a GGUF file, a model's folder, or a hub name as a str in the form owner/repo[:QUANT]."
