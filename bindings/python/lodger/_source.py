"""From a model's name to an open handle."""

import os
from contextlib import suppress
from typing import Any

from lodger._encoding import decode_path, encode_json
from lodger._errors import FileError, InvalidValueError, LodgerError, NotFoundError, UnsupportedError
from lodger._hub.repository import Name, parse_name
from lodger._library import Handle, library
from lodger._options import Path
from lodger._results import ProgressCallback


class Source:
    def __init__(self, model: Path, options: dict[str, Any]) -> None:
        self.name = decode_path("model", model)
        self._options = options
        if "cache_dir" in options:
            options["cache_dir"] = _cache_folder(options["cache_dir"])
        self._hub_name = None
        if os.path.exists(self.name):
            self._path = self.name
            # Not abspath, which would undo ".." without following links.
            with suppress(OSError):  # the working folder may have been removed
                self._path = os.path.join(os.getcwd(), self.name)
            return
        name = parse_name(self.name) if isinstance(model, str) else None
        if name is None or (not name.quant and self.name.lower().endswith(".gguf")):
            raise _out_of_reach(self.name)
        quant = options.get("quant", name.quant)
        if name.quant and quant.lower() != name.quant.lower():
            raise InvalidValueError(f"{self.name} and quant={quant!r} disagree. Give only one of them.")
        self._hub_name = Name(name.repository, quant)

    def open(self, weights: bool, progress: ProgressCallback | None) -> Handle:
        if self._hub_name is None:
            return _open(self._path, self._options)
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
        return _open(local.path, self._hub_options(local.is_gguf))

    def _hub_options(self, is_gguf: bool) -> dict[str, Any]:
        """In a GGUF repository, the quantisation has done its work by picking the file."""
        assert self._hub_name is not None
        return self._options | {"quant": None if is_gguf else self._hub_name.quant or None}

    def _approve(self, is_gguf: bool, settings: dict[str, str]) -> None:
        """The library judges options before the path, and settings before the weights, so neither costs them."""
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
                _open(folder, {}).call("lodger_model_load")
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


def _cache_folder(path: Path) -> str:
    """The library takes the bytes of a path from JSON, so they must be the system's, whatever the locale."""
    try:
        return os.fsencode(decode_path("cache_dir", path)).decode()
    except UnicodeDecodeError:
        raise InvalidValueError("cache_dir must have a name in UTF-8. Choose another, or set LODGER_CACHE.") from None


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
