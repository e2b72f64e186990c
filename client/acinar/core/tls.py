"""Users' certificates and keys."""

import codecs
import ssl
from pathlib import Path

from acinar.core.errors import UsageError


def check_pem_files(ca: Path | None, cert: Path | None, key: Path | None) -> None:
    """gRPC would report a bad file only as a failed connection."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca:
            context.load_verify_locations(ca)
    except OSError as error:
        raise UsageError(f"{ca} is no readable file of PEM certificates: {error}") from error
    try:
        if cert:
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise UsageError(f"{cert} and {key} are no PEM certificate with its unencrypted key: {error}") from error


def read_pem(path: Path) -> bytes:
    """For gRPC, which refuses the byte order mark that Windows editors add."""
    return path.read_bytes().removeprefix(codecs.BOM_UTF8)
