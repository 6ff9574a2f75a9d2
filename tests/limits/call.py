"""Makes calls of the C API on raw bytes. It imports little, so that as a program nearly all its time is the library's.

python call.py LIBRARY MODEL OPTIONS FUNCTION FILE prints the code and the message of the error, or 0.
"""

import ctypes
import mmap
import sys
from ctypes import byref, c_char_p, c_int32, c_uint64, c_void_p


class RefusedError(Exception):
    pass


class Client:
    def __init__(self, library, model, options=b"{}"):
        self._library, self._model = ctypes.CDLL(str(library)), c_uint64()
        for name, kind in (("error_message", c_char_p), ("buffer_data", c_void_p), ("buffer_size", c_uint64)):
            getattr(self._library, f"lodger_{name}").restype = kind
        self._call("model_open", *_sized(str(model).encode()), *_sized(options), byref(self._model))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._call("model_release", self._model)

    def __call__(self, function, data):
        """The result, or the last event of a stream."""
        if function in ("generate", "embed"):
            return self._finish(function, data)
        arguments = {
            "model_load": (),
            "tokenize": (*_sized(data), 0),
            "detokenize": (data, c_uint64(len(data) // 4), 0),
        }.get(function, _sized(data))
        result = c_void_p()
        self._call(function, self._model, *arguments, byref(result))
        return self._take(result)

    def _finish(self, function, data):
        stream, finished, event = c_uint64(), c_int32(), c_void_p()
        self._call(function, self._model, *_sized(data), byref(stream))
        try:
            while not finished.value:
                self._call("stream_next", stream, -1, byref(event), byref(finished))
                last = self._take(event)
        finally:
            self._call("stream_release", stream)
        return last

    def _take(self, buffer):
        data = ctypes.string_at(self._library.lodger_buffer_data(buffer) or 0, self._library.lodger_buffer_size(buffer))
        self._library.lodger_buffer_free(buffer)
        return data

    def _call(self, name, *arguments):
        function = getattr(self._library, f"lodger_{name}")
        function.restype = c_void_p
        if error := c_void_p(function(*arguments)):
            text = f"{self._library.lodger_error_code(error)} {self._library.lodger_error_message(error).decode()}"
            self._library.lodger_error_free(error)
            raise RefusedError(text)


def _sized(data):
    return data, c_uint64(len(data))


def main(library, model, options, function, path):
    # A shared mapping counts towards no limit on memory, and is not read unless the library reads it.
    with open(path, "r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    try:
        with Client(library, model, options.encode()) as client:
            client(function, (ctypes.c_char * len(mapped)).from_buffer(mapped))
        print(0)
    except RefusedError as error:
        print(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
