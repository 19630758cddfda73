"""Keep a result's figures and outputs in step with its labels."""

import dataclasses
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from ..findings.acquisition import Acquisition
from ..findings.measurements import measure_labels
from ..io.layout import ACQUISITION_FILE, SEGMENTATION_FILE, Output
from ..io.result_folder.folder import ResultFolder, Update
from ..io.scan import Scan
from ..io.seg_nrrd import write_seg_nrrd
from ..reports.outputs import check_outputs_suit, write_output
from ..reports.reportable import Reportable
from ..support.atomic import check_free, write_json
from ..support.errors import COVIDSegError, one_line
from ..support.logs import timed


@contextmanager
def with_outputs(storing: AbstractContextManager[Update], case: Reportable) -> Iterator[Update]:
    """Add the outputs that are due to an update. One that cannot be made is an error, but costs none of the rest."""
    failures = []
    with storing as update:
        yield update
        for output in update.outputs:
            try:
                with timed(f"The {output} output"):
                    update.notices += write_output(output, update.staging, case)
            except (OSError, ImportError):
                raise
            except Exception as error:  # The PDF and DICOM libraries raise a dozen unrelated types.
                failures.append((output, error))
                for name in output.file_names:
                    (update.staging / name).unlink(missing_ok=True)
    for output, cause in failures:
        raise COVIDSegError(
            f"{output.file_names[0]} could not be made, but the rest of the result is stored. {one_line(cause)}"
        ) from cause


def bring_up_to_date(result: ResultFolder, scan: Scan, asked: Collection[Output] = ()) -> None:
    """Make again whatever an edit or a signature has outdated. `scan` is the result's own."""
    if result.is_current(asked):
        return
    labels = result.labels(scan.volume.grid)
    measurements = result.measurements() if result.is_current() else measure_labels(labels, scan=scan.volume)
    review = result.review().as_of(labels, measurements.lesion_cm3)
    new = set(asked) - set(result.contents.outputs)
    storing = result.storing_figures(scan, labels, measurements, review, new)
    with with_outputs(storing, Reportable(scan, labels, measurements, review)):
        pass


def export(folder: Path, case: Reportable, acquisition: Acquisition, asked: Collection[Output]) -> list[str]:
    """Store a reader's mask as a new result. Returns what the user should know."""
    check_free(folder)
    check_outputs_suit(case.scan, asked)
    storing = ResultFolder(folder).storing_work(case.labels, case.measurements, case.review, case.scan, asked)
    with with_outputs(storing, case) as update:
        write_seg_nrrd(update.staging / SEGMENTATION_FILE, case.labels)
        write_json(update.staging / ACQUISITION_FILE, dataclasses.asdict(acquisition))
    return update.notices
