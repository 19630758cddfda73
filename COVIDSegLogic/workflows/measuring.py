"""Measure any labels."""

import dataclasses
from collections.abc import Callable, Collection
from pathlib import Path

from ..findings.details import DetailedMeasurements
from ..findings.measurements import Measurements, as_reviewed, measure_labels
from ..io.labels.lobes import read_lobes
from ..io.labels.reader import Answers, read_with_scan
from ..io.layout import Output
from ..io.result_folder.folder import ResultFolder
from ..io.scan import Scan
from ..masks.kinds import Layer
from ..masks.lobes import with_lobes
from ..reports.outputs import check_outputs_suit
from ..reports.reportable import Reportable
from ..support.errors import COVIDSegError
from .reporting import with_outputs


def measure_file(
    read_scan: Callable[[], Scan],
    path: Path,
    result: ResultFolder | None,
    asked: Collection[Output],
    *,
    answers: Answers,
    details: bool,
    lobes: Path | None,
) -> Measurements:
    scan, labels = read_with_scan(path, read_scan, answers)
    check_outputs_suit(scan, asked)
    if not labels.kinds_in(Layer.LESION):
        held = "holds lungs but no" if labels.kinds_in(Layer.LUNGS) else "has no"
        raise COVIDSegError(f"{path} {held} lesion segment, so there is nothing to measure. Give the lesions' labels.")
    measured = with_lobes(labels, read_lobes(lobes, scan, labels.lungs)) if lobes else labels
    measurements, notices = measure_labels(measured, scan=scan.volume), scan.notices + labels.notices
    case = Reportable(scan, labels, measurements)
    if result:
        result.check_takes_figures_of(scan, labels, asked, answers)
        signed = result if result.has_segmentation else ResultFolder(path if path.is_dir() else path.parent)
        case = dataclasses.replace(case, review=signed.review().as_of(labels, measurements.lesion_cm3))
        with with_outputs(result.storing_figures(scan, labels, measurements, case.review, asked), case) as update:
            pass
        notices += update.notices
    arguments = dataclasses.replace(as_reviewed(measurements, case.review), notices=notices).as_arguments()
    if not (details or lobes):
        return Measurements(**arguments)
    return DetailedMeasurements(**arguments, **case.details.as_arguments())
