"""On which addresses Triton listens, and for whom. Left to itself, it would open three ports to everyone."""

import ipaddress
import secrets
import socket
from dataclasses import dataclass
from pathlib import Path

from acinar.core.errors import EngineError, UsageError
from acinar.core.tls import check_pem_files


@dataclass(frozen=True)
class Listeners:
    port: int
    host: str = "127.0.0.1"
    metrics_port: int | None = None
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None
    plaintext: bool = False  # allowed beyond this machine

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def check(self) -> None:
        try:
            is_loopback = ipaddress.IPv4Address(self.host).is_loopback
        except ValueError as error:
            raise UsageError(f"--host takes an IPv4 address of this machine, but got {self.host!r}.") from error
        if bool(self.cert) != bool(self.key) or (self.client_ca and not self.cert):
            raise UsageError("TLS needs both --tls-cert and --tls-key.")
        if not (is_loopback or self.cert or self.plaintext):
            raise UsageError("Beyond this machine, tissue would travel unencrypted. Use --tls-cert, or --plaintext.")
        if self.port == self.metrics_port:
            raise UsageError("--metrics-port must differ from --port.")
        check_pem_files(self.client_ca, self.cert, self.key)
        for port in filter(None, (self.port, self.metrics_port)):
            try:
                socket.create_server((self.host, port)).close()
            except OSError as error:
                raise EngineError(f"Triton cannot listen on {self.host}:{port}: {error.strerror}") from error

    def options(self) -> dict[str, object]:
        options: dict[str, object] = {
            "allow-http": False,
            "grpc-address": self.host,
            "grpc-port": self.port,
            # These calls let a client write files and map memory on the server. No client is given the key.
            "grpc-restricted-protocol": f"shared-memory,trace,logging:key={secrets.token_hex(16)}",
            "allow-metrics": bool(self.metrics_port),
        }
        if self.metrics_port:
            options |= {"metrics-address": self.host, "metrics-port": self.metrics_port, "allow-gpu-metrics": False}
        if self.cert:
            options |= {"grpc-use-ssl": True, "grpc-server-cert": self.cert, "grpc-server-key": self.key}
        if self.client_ca:
            options |= {"grpc-use-ssl-mutual": True, "grpc-root-cert": self.client_ca}
        return options
