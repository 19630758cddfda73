"""From a scan that has been read to its result, in memory and on disk."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..findings.measurements import Measurements, measure_labels
from ..io.labels.lobes import read_lobes
from ..io.layout import Output
from ..io.result_folder.contents import Listing
from ..io.result_folder.folder import ResultFolder
from ..io.scan import Scan, read_scan
from ..masks.draft import Draft
from ..masks.labels import Labels
from ..masks.lobes import with_lobes
from ..reports.outputs import check_outputs_suit
from ..reports.reportable import Reportable
from ..support.logs import timed
from ..support.progress import Progress, portion, silent
from .reporting import with_outputs

if TYPE_CHECKING:
    from ..inference.pipeline import Segmenter


@dataclass(frozen=True)
class Result:
    labels: Labels
    draft: Draft
    measurements: Measurements
    device: str
    notices: list[str]


_loaded: Segmenter | None = None


def segmenter_for(model: str | Path) -> Segmenter:
    """The model last used stays loaded, for as long as its files stay the same."""
    global _loaded  # noqa: PLW0603
    from ..inference.pipeline import Segmenter

    if (segmenter := _loaded) is None or not segmenter.is_current(model):
        _loaded = segmenter = Segmenter(model)
    return segmenter


def segment_scan(
    scan: Scan,
    result: ResultFolder | None,
    model: str | Path,
    device: str,
    asked: Collection[Output] = (),
    *,
    lobes: Path | None = None,
    listing: Listing | None = None,
    progress: Progress = silent,
) -> Result:
    check_outputs_suit(scan, asked)
    outcome = segmenter_for(model).segment(scan.volume, device, portion(progress, 0, 0.85))
    labels, notices = outcome.labels, scan.notices + outcome.notices
    if lobes:
        labels = with_lobes(labels, read_lobes(lobes, scan, labels.lungs))
    with timed("Measuring"):
        measurements = measure_labels(labels, scan=scan.volume, is_untouched=lambda: True)
    if result:
        progress(0.85, "Writing the results")
        case = Reportable(scan, labels, measurements)
        storing = result.storing_draft(scan, outcome.draft, labels, measurements, asked, listing)
        with timed("Storing the result"), with_outputs(storing, case) as update:
            update.notices += notices
        notices = result.notices()
    return Result(labels, outcome.draft, measurements, outcome.device, notices)


def read_identified(path: str | Path, series: str | None = None) -> Scan:
    """For a thread that reads ahead, so that the digest costs no time either."""
    scan = read_scan(path, series)
    _ = scan.identity
    return scan
