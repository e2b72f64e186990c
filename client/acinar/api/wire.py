"""What both ends of a call agree on, beside the .proto."""

import ipaddress
from typing import Any

CHUNK_BYTES = 1 << 20


def to_wire(enum: Any, word: str | None) -> str:
    """The name that `word` has in a protobuf enum: "done" gives "JOB_STATE_DONE", and None the unspecified value."""
    return _prefix(enum) + (word or "unspecified").upper()


def from_wire(enum: Any, number: int) -> str | None:
    """The reverse of `to_wire`. Raises ValueError for a number that the enum lacks."""
    return str(enum.Name(number)).removeprefix(_prefix(enum)).lower() if number else None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _prefix(enum: Any) -> str:
    return str(enum.Name(0)).removesuffix("UNSPECIFIED")


def as_label(text: str) -> str:
    """A name from a header or a disk, made fit to be a slide's label."""
    return "".join(filter(str.isprintable, text))[:128]
