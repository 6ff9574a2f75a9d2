"""Types and tools with the standard library alone, in the syntax of the oldest Python."""

from __future__ import annotations

import datetime
import sys
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import lodger


class Room(TypedDict):
    name: Literal["hall"]


@dataclass
class Visit:
    rooms: tuple[Room, Room | None]
    time: datetime.datetime


def book(visit: Visit, /, late: Annotated[bool, "At night."] | None = None) -> Visit:
    return visit


with lodger.Model(sys.argv[1]) as model:
    for seed in range(4):
        assert model.chat("Go.", schema=Visit, seed=seed).value.time.tzinfo
    [call] = model.chat("Go.", tools=[book], tool_choice=book).tool_calls
    assert call.run().rooms[0] == {"name": "hall"}
assert "pydantic" not in sys.modules
print("done")
