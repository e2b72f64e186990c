"""Storing results in an archive by C-STORE."""

import ssl
from collections.abc import Sequence

from pydicom import Dataset, uid
from pynetdicom import AE
from pynetdicom.status import code_to_category

from acinar_server.config import StoreArchive
from acinar_server.errors import UnavailableError


def store_instances(archive: StoreArchive, own_title: str, datasets: Sequence[Dataset]) -> None:
    entity = AE(own_title)
    entity.connection_timeout = 30
    for dataset in datasets:
        entity.add_requested_context(dataset.SOPClassUID, [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian])
    tls = (ssl.create_default_context(cafile=archive.ca), archive.host) if archive.ca else None
    association = entity.associate(archive.host, archive.port, ae_title=archive.ae_title, tls_args=tls)
    if not association.is_established:
        raise UnavailableError("The archive cannot be reached, or rejects the association.")
    try:
        # One kind that the archive does not know must not keep the others from it.
        known = {context.abstract_syntax for context in association.accepted_contexts}
        refused = [
            dataset.Modality
            for dataset in datasets
            if dataset.SOPClassUID not in known or not _is_stored(association.send_c_store(dataset))
        ]
    finally:
        association.release()
    if refused:
        raise UnavailableError(f"The archive did not store these objects: {', '.join(refused)}.")


def _is_stored(answer: Dataset) -> bool:
    return "Status" in answer and code_to_category(answer.Status) in ("Success", "Warning")
