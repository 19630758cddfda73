"""contents.json: what a result folder knows of itself."""

import hashlib
import json
from dataclasses import dataclass, field

from ...editing.sign_off import Review, ReviewState
from ...findings.measurements import Measurements
from ...imaging.identity import ScanIdentity
from ..layout import Output

CONTENTS_VERSION = 1


@dataclass(frozen=True)
class WrittenFile:
    sha256: str
    made_from: str = ""
    """The `work_version` that it shows. Empty for a file that does not depend on the labels."""
    predates_record: bool = False
    """COVIDSeg 0.3.0 wrote it, and whether someone has changed it since cannot be told."""


@dataclass(frozen=True)
class Listing:
    """The result's place in a worklist."""

    key: str = ""
    """A hash of the scan's name there."""
    stamp: str = ""
    """Of the scan's files, when their voxels were last found to be this result's."""


@dataclass(frozen=True)
class Contents:
    scan: ScanIdentity | None = None
    files: dict[str, WrittenFile] = field(default_factory=dict)
    labels_digest: str = ""
    is_model_draft: bool = False
    """This and the digest hold while the segmentation is the one in `files`."""
    outputs: tuple[Output, ...] = ()
    """All that were ever asked for, for this scan."""
    notices: tuple[str, ...] = ()
    listing: Listing = Listing()
    format_version: int = CONTENTS_VERSION

    def recorded_digest(self, name: str) -> str | None:
        return self.files[name].sha256 if name in self.files else None


def work_version(labels_digest: str, measurements: Measurements, review: Review) -> str:
    """Changes with anything that a report would show differently."""
    signed = (step for step in review.steps if step.state != ReviewState.DRAFT)
    signatures = [(step.state, step.who, step.note + step.comment) for step in signed]
    sources = [measurements.model, measurements.lobes_estimated, measurements.severity_score]
    return hashlib.sha256(json.dumps([labels_digest, sources, signatures]).encode()).hexdigest()[:24]
