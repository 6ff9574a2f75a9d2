"""The exceptions. Each is also the built-in one that Python code would expect."""


class LodgerError(Exception):
    """The base of every error that this package raises."""


class InvalidTypeError(LodgerError, TypeError):
    """An argument has the wrong type, or a keyword is unknown."""


class InvalidValueError(LodgerError, ValueError):
    """An argument, option or message has a wrong value."""


class NotFoundError(LodgerError, FileNotFoundError):
    """A file, a folder or a model on the hub does not exist."""


class FileError(LodgerError, OSError):
    """Reading or writing a file failed."""


class DownloadError(LodgerError, OSError):
    """The hub could not be reached, or refused."""


class BadModelError(LodgerError):
    """The file is damaged, or is not a model."""


class BadConversationError(LodgerError):
    """The file is damaged, or is not a saved conversation. It has been left as it is."""


class DeviceError(LodgerError):
    """A GPU or its driver failed. Close the model, and open it again."""


class UnsupportedError(LodgerError):
    """The input is sound, but needs something that this build lacks."""


class TemplateError(LodgerError, ValueError):
    """The chat template is broken, or refused the messages."""


class BadReplyError(LodgerError, ValueError):
    """A reply or a tool call was cut short, or its type refused it. `text` is what the model wrote."""

    def __init__(self, message: str, text: str = "") -> None:
        super().__init__(message)
        self.text = text


class ContextFullError(LodgerError, ValueError):
    """A prompt or a text does not fit in the context."""


class LimitError(LodgerError, ValueError):
    """The input is past one of the library's limits."""


class OutOfMemoryError(LodgerError, MemoryError):
    """There is not enough memory."""


class BusyError(LodgerError):
    """The model's queue is full. The same request may succeed later."""


class ClosedError(LodgerError, ValueError):
    """The model has been closed, or belongs to the process that this one was forked from."""


class LibraryError(LodgerError, OSError):
    """The native library cannot be loaded. `problems` holds the doctor's diagnosis."""

    def __init__(self, message: str, problems: list[dict[str, str]] | None = None) -> None:
        super().__init__(message)
        self.problems = problems or []


# By LODGER_ERROR_* code. A call is cancelled only by closing its model.
BY_CODE: dict[int, type[LodgerError]] = {
    1: InvalidValueError,
    2: NotFoundError,
    3: FileError,
    4: BadModelError,
    5: UnsupportedError,
    6: TemplateError,
    7: ContextFullError,
    8: LimitError,
    9: OutOfMemoryError,
    10: ClosedError,
    11: ClosedError,
    12: ClosedError,
    14: BusyError,
    15: DeviceError,
    16: BadConversationError,
}

# Tracebacks and pickles then use the public names.
for _error in (LodgerError, *LodgerError.__subclasses__()):
    _error.__module__ = "lodger"
