"""Language models on your own machine.

    with lodger.Model("HuggingFaceTB/SmolLM2-360M-Instruct", quant="q8_0") as model:
        print(model.chat("Name three rivers.", max_tokens=64).text)

Importing this package loads no native code. If a model cannot be opened, run `python -m lodger doctor`.
"""

from lodger._version import __version__

# Importing `typing` takes about as long as starting Python, so every name is imported on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from lodger._conversation import Conversation
    from lodger._doctor.report import libinfo
    from lodger._errors import (
        BadConversationError,
        BadModelError,
        BadReplyError,
        BusyError,
        ClosedError,
        ContextFullError,
        DeviceError,
        DownloadError,
        FileError,
        InvalidTypeError,
        InvalidValueError,
        LibraryError,
        LimitError,
        LodgerError,
        NotFoundError,
        OutOfMemoryError,
        TemplateError,
        UnsupportedError,
    )
    from lodger._model import Model
    from lodger._options import ChatOptions, EmbedOptions, LoadOptions, RerankOptions, SamplingOptions
    from lodger._replies import Piece, Reply, ToolCall
    from lodger._results import Embeddings, Progress, Ranking, Restored
    from lodger._streams import AsyncStream, Stream
else:
    _MODULES = {
        "Conversation": "_conversation",
        "libinfo": "_doctor.report",
        "Model": "_model",
        **dict.fromkeys(("ChatOptions", "EmbedOptions", "LoadOptions", "RerankOptions", "SamplingOptions"), "_options"),
        **dict.fromkeys(("Piece", "Reply", "ToolCall"), "_replies"),
        **dict.fromkeys(("Embeddings", "Progress", "Ranking", "Restored"), "_results"),
        **dict.fromkeys(("AsyncStream", "Stream"), "_streams"),
    }

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'lodger' has no attribute {name!r}")
        value = getattr(__import__(f"lodger.{_MODULES.get(name, '_errors')}", fromlist=[name]), name)
        globals()[name] = value
        return value

    def __dir__():
        return __all__


__all__ = [
    "AsyncStream",
    "BadConversationError",
    "BadModelError",
    "BadReplyError",
    "BusyError",
    "ChatOptions",
    "ClosedError",
    "ContextFullError",
    "Conversation",
    "DeviceError",
    "DownloadError",
    "EmbedOptions",
    "Embeddings",
    "FileError",
    "InvalidTypeError",
    "InvalidValueError",
    "LibraryError",
    "LimitError",
    "LoadOptions",
    "LodgerError",
    "Model",
    "NotFoundError",
    "OutOfMemoryError",
    "Piece",
    "Progress",
    "Ranking",
    "Reply",
    "RerankOptions",
    "Restored",
    "SamplingOptions",
    "Stream",
    "TemplateError",
    "ToolCall",
    "UnsupportedError",
    "__version__",
    "libinfo",
]
