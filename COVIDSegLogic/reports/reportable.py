"""All that a result's outputs show."""

from dataclasses import dataclass, field
from functools import cached_property

from ..editing.sign_off import Review
from ..findings.details import Details, find_details
from ..findings.measurements import Measurements
from ..findings.pleura import with_pleural_contact
from ..imaging.boxes import Array
from ..io.result_folder.contents import work_version
from ..io.scan import Scan
from ..masks.labels import Labels


@dataclass(frozen=True)
class Reportable:
    scan: Scan
    labels: Labels
    measurements: Measurements
    review: Review = field(default_factory=Review)
    voxel_mm3: Array | float | None = None
    as_read: Scan | None = None
    """The scan as read from DICOM, where Slicer has its own copy."""

    @cached_property
    def details(self) -> Details:
        found = find_details(self.scan.volume, self.labels, self.measurements.partial, self.voxel_mm3)
        return with_pleural_contact(found, self.labels)

    @cached_property
    def digest_without_lobes(self) -> str:
        return self.labels.digest_without_lobes()

    @property
    def is_untouched_draft(self) -> bool:
        return self.labels.is_untouched_draft(self.digest_without_lobes)

    @cached_property
    def signed_version(self) -> str:
        """Changes with the labels, the figures and each signature."""
        work = work_version(self.labels.digest(self.digest_without_lobes), self.measurements, self.review)
        parts = (self.measurements, *(self.measurements.lobes or {}).values())
        figures = (f"{part[key] or 0:.1f}" for part in parts for key in ("lesion_cm3", "lung_cm3"))
        return " ".join([work, *figures, *(step.when for step in self.review.signatures)])

    @property
    def source(self) -> Scan:
        return self.as_read or self.scan
