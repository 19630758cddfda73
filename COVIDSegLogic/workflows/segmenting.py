"""From a scan that has been read to its result, in memory and on disk."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..findings.acquisition import Acquisition
from ..findings.measurements import Figures, measure_labels
from ..io.layout import MEASUREMENTS_FILE
from ..io.results import write_result
from ..io.scan import Scan
from ..masks.draft import Draft
from ..masks.labels import Labels
from ..reports.outputs import Formats, remove_outputs, write_outputs
from ..support.atomic import replacing_files
from ..support.progress import Progress, portion, silent

if TYPE_CHECKING:
    from ..inference.pipeline import Segmenter


@dataclass(frozen=True)
class Result:
    labels: Labels
    draft: Draft
    measurements: Figures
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
    folder: Path | None,
    model: str | Path,
    device: str,
    formats: Formats,
    *,
    lobes: Path | None = None,
    source_bytes: int | None = None,
    progress: Progress = silent,
) -> Result:
    formats.check(scan)
    outcome = segmenter_for(model).segment(scan.volume, device, portion(progress, 0, 0.85))
    labels, notices = outcome.labels, scan.notices + outcome.notices
    if folder is None:
        return Result(labels, outcome.draft, measure_labels(labels), outcome.device, notices)
    progress(0.85, "Writing the results")
    numbers = None
    if lobes:
        from ..findings.lobes import read_lobes

        numbers = read_lobes(lobes, labels.grid, labels.lungs)
    earlier = folder / MEASUREMENTS_FILE
    with replacing_files(folder) as staging:
        figures = write_result(staging, labels, outcome.draft)
        dataclasses.replace(Acquisition.of(scan), source_bytes=source_bytes).write(staging)
        notices += write_outputs(staging, formats, scan, labels, figures, lobes=numbers)
        unchanged = earlier.exists() and earlier.read_bytes() == (staging / MEASUREMENTS_FILE).read_bytes()
    if not unchanged:
        remove_outputs(folder, but=formats)
    return Result(labels, outcome.draft, figures, outcome.device, notices)
