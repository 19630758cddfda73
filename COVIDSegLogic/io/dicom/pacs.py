"""Store DICOM files on a PACS, with C-STORE."""

import re
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from ...support.errors import COVIDSegError
from ...support.records import Record

OUR_TITLE = "COVIDSEG"
_SECONDS_TO_CONNECT, _SECONDS_TO_ANSWER = 10, 60
_DUPLICATE = 0x0111
_TITLE = re.compile(r"[ -\[\]-~]{1,16}")
_ADDRESS = re.compile(r"(?P<title>.+)@(?:\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[\w.-]{1,253})):(?P<port>[0-9]{1,5})")


@dataclass(frozen=True)
class Pacs:
    title: str
    host: str
    port: int
    our_title: str = OUR_TITLE

    @classmethod
    def at(cls, address: str, our_title: str = OUR_TITLE) -> Self:
        found = _ADDRESS.fullmatch(address.strip())
        if not found or not 0 < int(found["port"]) < 2**16:
            raise COVIDSegError(f"{address!r} is not the address of a PACS. Write it as AE@HOST:PORT.")
        for title in (found["title"], our_title):
            if not _TITLE.fullmatch(title.strip()):
                raise COVIDSegError(f"{title!r} is no AE title. Give 1 to 16 ASCII characters, without a backslash.")
        return cls(found["title"].strip(), found["host"] or found["ipv6"], int(found["port"]), our_title.strip())

    def __str__(self) -> str:
        return f"{self.title}@{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


class Outcome(StrEnum):
    STORED = "stored"
    REFUSED = "refused"
    NOT_SENT = "not sent"
    UNCONFIRMED = "unconfirmed"


@dataclass(frozen=True, eq=False)
class Delivery(Record):
    file: str
    outcome: Outcome
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.file}: {self.outcome}{f' ({self.detail})' * bool(self.detail)}."


def store(path: Path, pacs: Pacs) -> Delivery:
    """In an association of its own, so that one object's failure costs no other."""
    import pydicom
    from pynetdicom import AE, evt
    from pynetdicom.pdu import A_ASSOCIATE_RJ

    dataset, sender = pydicom.dcmread(path), AE(pacs.our_title)
    sender.connection_timeout = sender.acse_timeout = _SECONDS_TO_CONNECT
    sender.dimse_timeout = sender.network_timeout = _SECONDS_TO_ANSWER
    sender.add_requested_context(
        dataset.SOPClassUID, [pydicom.uid.ExplicitVRLittleEndian, pydicom.uid.ImplicitVRLittleEndian]
    )
    # pynetdicom overlooks a rejection if the PACS hangs up quickly after it, so its answers are watched directly.
    connections: list[Any] = []
    answers: list[Any] = []
    handlers: list[Any] = [(evt.EVT_CONN_OPEN, connections.append), (evt.EVT_PDU_RECV, answers.append)]
    try:
        association = sender.associate(pacs.host, pacs.port, ae_title=pacs.title, evt_handlers=handlers)
    except (OSError, UnicodeError):
        return Delivery(path.name, Outcome.NOT_SENT, f"the host {pacs.host} is not known")
    if answers and isinstance(answer := answers[0].pdu, A_ASSOCIATE_RJ):
        return Delivery(path.name, Outcome.REFUSED, f"the PACS rejected the association: {answer.reason_str}")
    if association.rejected_contexts:
        return Delivery(path.name, Outcome.REFUSED, f"the PACS does not take {dataset.SOPClassUID.name}")
    if not association.is_established:
        cause = "the connection was lost before sending" if connections else "nothing answers at that host and port"
        return Delivery(path.name, Outcome.NOT_SENT, cause)
    try:
        status = association.send_c_store(dataset).get("Status")
    except RuntimeError:  # The association has ended meanwhile.
        status = None
    finally:
        association.release()
    return Delivery(path.name, *_outcome(status))


def _outcome(status: int | None) -> tuple[Outcome, str]:
    from pynetdicom.status import STATUS_WARNING, STORAGE_SERVICE_CLASS_STATUS, code_to_category

    if status is None:
        return Outcome.UNCONFIRMED, "the connection was lost before the PACS answered"
    if status in (0, _DUPLICATE):
        return Outcome.STORED, "the PACS had it already" * bool(status)
    _, meaning = STORAGE_SERVICE_CLASS_STATUS.get(status, ("", "no reason given"))
    outcome = Outcome.STORED if code_to_category(status) == STATUS_WARNING else Outcome.REFUSED
    return outcome, f"status {status:04X}, {meaning}"
