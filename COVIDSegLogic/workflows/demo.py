"""Segment a synthetic chest, and draw the result."""

from pathlib import Path

from ..io.nrrd import write_nrrd
from ..io.result_folder.folder import ResultFolder
from ..io.scan import Scan
from ..masks.phantom_labels import chest_phantom
from ..model.catalogue import DEFAULT_MODEL
from ..reports.overview import write_overview
from ..reports.reportable import Reportable
from ..support.progress import Progress
from .reporting import with_outputs
from .segmenting import Result, segment_scan

SCAN_FILE, PICTURE_FILE = "synthetic-ct.nrrd", "synthetic-result.png"


def run_demo(folder: Path, device: str, progress: Progress) -> Result:
    result = ResultFolder(folder)
    result.check_replaceable()
    progress(0, "Drawing a synthetic chest")
    scan = Scan(chest_phantom()[0])
    found = segment_scan(scan, None, DEFAULT_MODEL, device, progress=progress)
    with with_outputs(
        result.storing_draft(scan, found.draft, found.labels, found.measurements, ()),
        Reportable(scan, found.labels, found.measurements),
    ) as update:
        write_nrrd(update.staging / SCAN_FILE, scan.volume.grid, [scan.volume.array])
        write_overview(
            update.staging / PICTURE_FILE, scan.volume, found.labels, "Synthetic chest phantom, not a patient"
        )
    return found
