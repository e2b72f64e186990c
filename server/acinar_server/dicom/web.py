"""DICOMweb: reading a series from a configured archive, and storing results in one."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from email.message import Message

import requests
from acinar.api.wire import CHUNK_BYTES
from acinar.core.errors import UsageError
from dicomweb_client import DICOMwebClient
from pydicom import Dataset

from acinar_server.config import WebArchive
from acinar_server.errors import NotFoundError, UnavailableError
from acinar_server.jobs.intake import Draft

_TIMEOUT_S = 60
_INSTANCE_UID_TAG = "00080018"
_AS_STORED = 'multipart/related; type="application/dicom"; transfer-syntax=*'


def fetch_series(archive: WebArchive, study_uid: str, series_uid: str, draft: Draft) -> None:
    if not (_is_uid(study_uid) and _is_uid(series_uid)):  # they become part of an address
        raise UsageError("The study and series must be given as DICOM UIDs.")
    with _connected(archive) as (client, session):
        instance_uids = _instances(client, study_uid, series_uid)
        if not instance_uids:
            raise NotFoundError("The archive has no such series.")
        # The library would hold each instance in memory, and one can have gigabytes.
        for instance_uid in sorted(instance_uids):
            url = f"{client.base_url}/studies/{study_uid}/series/{series_uid}/instances/{instance_uid}"
            with session.get(url, headers={"Accept": _AS_STORED}, stream=True, timeout=_TIMEOUT_S) as response:
                response.raise_for_status()
                draft.write(_only_part(response))


def store_instances(archive: WebArchive, datasets: Sequence[Dataset]) -> None:
    with _connected(archive) as (client, _):
        for dataset in datasets:
            client.store_instances([dataset])
            # An archive can answer 200 and store nothing.
            if dataset.SOPInstanceUID not in _instances(client, dataset.StudyInstanceUID, dataset.SeriesInstanceUID):
                raise UnavailableError(f"The archive took the {dataset.Modality} object, but does not list it.")


@contextmanager
def _connected(archive: WebArchive) -> Iterator[tuple[DICOMwebClient, requests.Session]]:
    with requests.Session() as session:
        session.max_redirects, session.trust_env = 0, False  # only the configured host is ever reached
        session.verify = str(archive.ca) if archive.ca else True
        if archive.authorization_file:
            session.headers["Authorization"] = archive.authorization_file.read_text().strip()
        client = DICOMwebClient(archive.url.rstrip("/"), session, timeout=_TIMEOUT_S, permissive_uid=True)
        client.set_http_retry_params(retry=False)
        try:
            yield client, session
        except requests.RequestException as error:
            why = type(error).__name__ if error.response is None else f"HTTP {error.response.status_code}"
            raise UnavailableError(f"The archive cannot be used ({why}).") from error


def _instances(client: DICOMwebClient, study_uid: str, series_uid: str) -> set[str]:
    """Page by page, since an archive may cut a list short. One that ignores the offset repeats itself."""
    uids: set[str] = set()
    while True:
        page = client.search_for_instances(study_uid, series_uid, offset=len(uids) or None)
        if not (new := {entry[_INSTANCE_UID_TAG]["Value"][0] for entry in page} - uids):
            return uids
        if not all(map(_is_uid, new)):
            raise UnavailableError("The archive lists an instance whose UID is not valid.")
        uids |= new


def _is_uid(text: str) -> bool:
    return len(text) <= 64 and bool(re.fullmatch(r"[0-9]+(\.[0-9]+)+", text))


def _only_part(response: requests.Response) -> Iterator[bytes]:
    """The body of a multipart answer that has one part."""
    (header := Message())["content-type"] = response.headers.get("content-type", "")
    chunks, held = response.iter_content(CHUNK_BYTES), b""
    while b"\r\n\r\n" not in held and len(held) < CHUNK_BYTES and (chunk := next(chunks, b"")):
        held += chunk
    held = held.partition(b"\r\n\r\n")[2]
    for chunk in chunks:
        held += chunk
        yield held[:-1024]  # the rest may be the closing boundary
        held = held[-1024:]
    body, closed, _ = held.rpartition(f"\r\n--{header.get_boundary()}--".encode())
    if not closed:
        raise UnavailableError("The archive's answer broke off, or is no multipart message.")
    yield body
