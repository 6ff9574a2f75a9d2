"""Downloading with huggingface_hub."""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lodger._errors import DownloadError, FileError, LodgerError, NotFoundError, UnsupportedError
from lodger._hub.cache import CachedModel, LocalModel, is_commit
from lodger._hub.repository import Name, is_safe_path, is_task_file, is_tokenizer_file, select
from lodger._results import Progress, ProgressCallback

# Called before any weights are downloaded, with whether they are GGUF and, for safetensors, where config.json and the
# task files are, by their names. Then again, with the tokenizer's files added.
Approval = Callable[[bool, dict[str, str]], None]


class _CallbackError(BaseException):
    """Carries the caller's own exception past the handlers of huggingface_hub, and ours."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def fetch(name: Name, weights: bool, approve: Approval, progress: ProgressCallback | None) -> LocalModel:
    try:
        from huggingface_hub import constants
    except ImportError as error:
        raise UnsupportedError(
            f"{name} is not a path, and a hub name needs huggingface_hub, which cannot be imported ({error}). "
            "Run `pip install huggingface_hub`."
        ) from error
    cached = CachedModel(constants.HF_HUB_CACHE, name, weights)
    if model := cached.current():
        return model
    try:
        if constants.HF_HUB_OFFLINE:
            raise DownloadError(
                f"{name} is not in the cache at {constants.HF_HUB_CACHE}, and HF_HUB_OFFLINE forbids a download."
            )
        return _pull(cached, name, weights, approve, progress)
    except _CallbackError as carrier:
        raise carrier.error from None
    except DownloadError:
        if not (model := cached.any()):
            raise
        warnings.warn(f"The hub cannot be asked about {name}, so this is used as it is: {model.path}", stacklevel=6)
        return model


def _pull(
    cached: CachedModel, name: Name, weights: bool, approve: Approval, progress: ProgressCallback | None
) -> LocalModel:
    with _hub_errors(name):
        import huggingface_hub as hub

        commit = hub.model_info(name.repository, timeout=hub.constants.HF_HUB_DOWNLOAD_TIMEOUT).sha
        entries = hub.list_repo_tree(name.repository, recursive=True, revision=commit)
        files = [entry for entry in entries if hasattr(entry, "size") and is_safe_path(entry.path)]
    if not is_commit(commit or ""):
        raise DownloadError(f"The hub named no commit of {name.repository}. Check HF_ENDPOINT.")
    sizes = {entry.path: entry.size for entry in files}

    def cached_size(path: str) -> int | None:
        found = hub.try_to_load_from_cache(name.repository, path, revision=commit)
        return os.path.getsize(found) if isinstance(found, str) else None

    def download(path: str, **options: Any) -> str:
        with _hub_errors(name):
            damaged = cached_size(path) not in (None, sizes[path])
            local = str(hub.hf_hub_download(name.repository, path, revision=commit, force_download=damaged, **options))
        if not os.path.exists(local):
            raise FileError(f"{local} was downloaded, but links do not work there. Set HF_HUB_DISABLE_SYMLINKS=1.")
        return local

    quiet = {"tqdm_class": _bar_class(lambda _: None)}
    selection = select(sizes, False, name, weights, lambda path: Path(download(path, **quiet)).read_bytes())
    settings = [path for path in selection.files if weights and (path == "config.json" or is_task_file(path))]
    small = {path: download(path, **quiet) for path in settings}
    approve(bool(selection.gguf), small)
    if small:  # only now, since a tokenizer can have tens of megabytes
        approve(False, small | {path: download(path, **quiet) for path in selection.files if is_tokenizer_file(path)})

    needed = [path for path in selection.files if cached_size(path) != sizes[path]]
    # One by one, since snapshot_download would use threads that Ctrl-C has to wait for.
    meter = _Meter(progress, sum(sizes[path] for path in needed)) if progress else None
    for path in needed:
        # Without a callback, huggingface_hub draws its own bars on a terminal.
        download(path, **({"tqdm_class": meter.bar_class(sizes[path])} if meter else {}))
        if meter:
            meter.finish_file(sizes[path])

    return cached.publish(commit, {entry.path: _record_of(entry) for entry in files}, selection)


def _record_of(entry: Any) -> dict[str, object]:
    return {"size": entry.size, "blob_id": entry.blob_id} | ({"lfs_sha256": entry.lfs.sha256} if entry.lfs else {})


class _Meter:
    """Adds the files of a download up to one figure that never falls."""

    def __init__(self, progress: ProgressCallback, total: int) -> None:
        self._progress = progress
        self._total = total
        self._finished = 0
        self._reported = -1
        self._error: Exception | None = None
        self._report(0)

    def bar_class(self, size: int) -> type:
        return _bar_class(lambda count: self._report(self._finished + min(count, size)))

    def finish_file(self, size: int) -> None:
        self._finished += size
        self._report(self._finished)

    def _report(self, done: int) -> None:
        if self._error is None and self._total and done > self._reported:
            self._reported = done
            try:
                self._progress(Progress("download", done / self._total, done, self._total))
            except Exception as error:
                self._error = error  # kept, since a thread of the downloader may swallow it
        if self._error is not None:
            raise _CallbackError(self._error)


def _bar_class(report: Callable[[int], None]) -> type:
    """A progress bar for huggingface_hub that draws nothing."""
    from huggingface_hub.utils import tqdm

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *arguments: object, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})
            self._count = int(options.get("initial") or 0)

        def update(self, n: float | None = 1) -> None:
            self._count += int(n or 0)
            report(self._count)

    return Bar


@contextmanager
def _hub_errors(name: Name) -> Iterator[None]:
    try:
        yield
    except (LodgerError, MemoryError):
        raise
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise _translated(name, error) from error


def _translated(name: Name, error: Exception) -> LodgerError:
    from huggingface_hub import errors

    if isinstance(error, errors.GatedRepoError):
        return DownloadError(f"{name.repository} is gated. Accept its terms on its page, and set HF_TOKEN.")
    if isinstance(error, errors.RepositoryNotFoundError):
        return NotFoundError(
            f"The hub has no repository {name.repository}, or it is private. Check the spelling, or set HF_TOKEN."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError | TimeoutError):
        return FileError(
            f"{name} cannot be written to the cache: {error}. Make room, or set HF_HOME to another folder."
        )
    # A URL may hold a password or a signature.
    cause = re.sub(r"(?<=://)[^/\s]*@|\?[^\s'\"]+", "", str(error))
    return DownloadError(f"{name} could not be downloaded. Check the connection and try again. The cause: {cause}")
