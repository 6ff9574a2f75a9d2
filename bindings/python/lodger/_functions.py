"""A typed function as a tool."""

import inspect
import re
import types
from collections.abc import Callable
from typing import Any

from lodger._errors import InvalidTypeError
from lodger._shapes import Member, Shapes, resolved_hints

# Google's docstrings: a heading, and under it the lines that are indented or blank.
_SECTION = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*\n|\n)+)", re.MULTILINE)
_ENTRY = re.compile(r"^([ \t]+)(\w+)(?: *\(.*?\))?:(.*\n(?:\1[ \t]+.*\n)*)", re.MULTILINE)


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.name: str = getattr(function, "__name__", "")
        if isinstance(function, type) or not self.name.isidentifier():
            raise InvalidTypeError(f"A tool must be a dict or a function with a name, not {function!r}. Write a def.")
        try:
            self._parameters = inspect.signature(function).parameters
        except (ValueError, NameError) as error:
            raise InvalidTypeError(f"The parameters of the tool {self.name} cannot be read: {error}.") from None
        label = f"The parameter {{}} of the tool {self.name}"
        members = {name: self._member(each, label.format(name)) for name, each in self._parameters.items()}
        shapes = Shapes()
        self._shape = shapes.whole(shapes.record(members, label))

    def definition(self) -> dict[str, Any]:
        """In OpenAI's form."""
        description, notes = _split_docstring(inspect.getdoc(self._function) or "")
        # The library allows a call no other arguments in any case, and the schema costs tokens in the prompt.
        schema = {key: value for key, value in self._shape.schema.items() if key != "additionalProperties"}
        schema["properties"] = {
            name: part | {"description": notes[name]} if name in notes and "description" not in part else part
            for name, part in schema["properties"].items()
        }
        return {"type": "function", "function": {"name": self.name, "description": description, "parameters": schema}}

    def bind(self, arguments: Any) -> Callable[[], Any]:
        """The call, ready to be made. Raises ValueError if what `json.loads` gave does not fit."""
        named = self._shape.read(arguments)
        only_positional = [each for each in self._parameters.values() if each.kind is each.POSITIONAL_ONLY]
        positional = [named.pop(each.name, each.default) for each in only_positional]
        return lambda: self._function(*positional, **named)

    def _member(self, parameter: inspect.Parameter, where: str) -> Member:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise InvalidTypeError(f"{where} takes any number of arguments. Name each one, or take a list or a dict.")
        if parameter.annotation is parameter.empty:
            raise InvalidTypeError(f"{where} has no type. Annotate it, as in `{parameter.name}: str`.")
        # One at a time, so that an error names the parameter, and the result's type need not exist at run time.
        alone = types.SimpleNamespace(__annotations__={"hint": parameter.annotation})
        names = getattr(inspect.unwrap(self._function), "__globals__", {})
        return Member(resolved_hints(alone, where, names)["hint"], parameter.default)


def _split_docstring(text: str) -> tuple[str, dict[str, str]]:
    """The description, and what it says of each parameter."""
    text += "\n"
    section = _SECTION.search(text)
    if section is None:
        return text.strip(), {}
    notes = {name: " ".join(note.split()) for _, name, note in _ENTRY.findall(section[1])}
    return (text.replace(section[0], "") if notes else text).strip(), notes
