"""The loaded library, and owners for what it hands out.

An owner is made before the call that fills it, so an interrupt just after that call leaks nothing.
"""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

from lodger import _abi, _paths
from lodger._doctor.diagnosis import load_or_explain
from lodger._errors import BY_CODE, ClosedError, LodgerError


class Library:
    def __init__(self, functions: ctypes.CDLL) -> None:
        self.functions = functions
        for name, (result, arguments) in _abi.FUNCTIONS.items():
            function = getattr(functions, name)
            function.restype, function.argtypes = result, arguments

    def call(self, name: str, *arguments: object) -> None:
        if error := getattr(self.functions, name)(*arguments):
            try:
                code = self.functions.lodger_error_code(error)
                message = self.functions.lodger_error_message(error).decode()
            finally:
                self.functions.lodger_error_free(error)
            # The keyword has the flag's name.
            raise BY_CODE.get(code, LodgerError)(message.replace('"top_logprobs" must', '"logprobs" must', 1))


@functools.cache
def library() -> Library:
    """Takes no lock, since a fork could leave one held; loading twice is harmless. A failure is not remembered."""
    return Library(load_or_explain(_paths.library_path()))


class Buffer:
    def __init__(self, owner: Library) -> None:
        self._functions = owner.functions
        self._pointer = ctypes.c_void_p()
        self.out = ctypes.byref(self._pointer)

    def __bool__(self) -> bool:
        return bool(self._pointer)

    def __del__(self) -> None:
        self.clear()

    def clear(self) -> None:
        pointer, self._pointer.value = self._pointer.value, None
        self._functions.lodger_buffer_free(pointer)

    def view(self) -> memoryview:
        """The bytes, without a copy. The view keeps this buffer alive."""
        size = self._functions.lodger_buffer_size(self._pointer)
        array: Any = (ctypes.c_char * size).from_address(self._functions.lodger_buffer_data(self._pointer))
        array.owner = self
        return memoryview(array).cast("B")

    def copy(self) -> bytes:
        size = self._functions.lodger_buffer_size(self._pointer)
        data = ctypes.cast(self._functions.lodger_buffer_data(self._pointer), ctypes.POINTER(ctypes.c_char))
        return bytes(data[:size])


class Handle:
    """A model or a stream. `kind` says which."""

    def __init__(self, owner: Library, kind: str) -> None:
        self.library = owner
        self._release = f"lodger_{kind}_release"
        self._process = os.getpid()
        self._number = ctypes.c_uint64()
        self.out = ctypes.byref(self._number)

    def __del__(self) -> None:
        self.release()

    def require_own_process(self) -> None:
        if os.getpid() != self._process:
            raise ClosedError(
                "The model was opened before this process was forked, and its threads stayed with the parent. "
                "Open the model again in this process."
            )

    def call(self, name: str, *arguments: object) -> None:
        self.require_own_process()
        self.library.call(name, self._number.value, *arguments)

    def fetch(self, name: str, *arguments: object) -> Buffer:
        buffer = Buffer(self.library)
        self.call(name, *arguments, buffer.out)
        return buffer

    # Finalisers call this at exit, when the module's globals may be gone.
    def end(self, name: str, getpid: Callable[[], int] = os.getpid) -> None:
        """Cancels, closes or releases. These fail only when there is nothing left to end."""
        if self._number.value and getpid() == self._process:
            functions = self.library.functions
            functions.lodger_error_free(getattr(functions, name)(self._number.value))

    def release(self) -> None:
        self.end(self._release)
        self._number.value = 0
