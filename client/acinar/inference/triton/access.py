"""Where the Triton servers are, and how to reach them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from acinar.core.errors import UsageError
from acinar.core.tls import check_pem_files

DEFAULT_DEADLINE_S = 60.0
_MAX_DEADLINE_S = 86_400


@dataclass(frozen=True)
class Access:
    addresses: tuple[str, ...]
    ca: Path | None
    cert: Path | None
    key: Path | None
    deadline_s: float

    @classmethod
    def checked(
        cls, servers: Sequence[str], ca: Path | None, cert: Path | None, key: Path | None, deadline_s: float | None
    ) -> Self:
        listed = (servers if isinstance(servers, str) else ",".join(servers)).split(",")
        addresses = tuple(dict.fromkeys(address.strip() for address in listed))
        for address in addresses:
            match = re.fullmatch(r"(?:[\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})", address, re.ASCII)
            if not match or not 0 < int(match[1]) < 2**16:
                raise UsageError(f"--triton takes HOST:PORT, such as 127.0.0.1:8001, but got {address!r}.")
        if bool(cert) != bool(key) or (cert and not ca):
            raise UsageError("Mutual TLS needs all of --triton-ca, --triton-cert and --triton-key.")
        check_pem_files(ca, cert, key)
        if deadline_s is not None and not 0 < deadline_s <= _MAX_DEADLINE_S:
            raise UsageError(f"--triton-deadline-s must be above 0 and at most {_MAX_DEADLINE_S}.")
        return cls(addresses, ca, cert, key, deadline_s or DEFAULT_DEADLINE_S)

    @property
    def silence_s(self) -> float:
        """How long a server may owe an answer and say nothing. The rest of the deadline is for another server."""
        return self.deadline_s / 2
