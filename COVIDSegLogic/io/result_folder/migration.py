"""Work out the contents of a result from COVIDSeg 0.3.0 or earlier, which has no record of them."""

import math
from contextlib import suppress
from pathlib import Path

import numpy as np

from ...editing.sign_off import Review
from ...findings.measurements import MEASUREMENT_NAMES, MEASUREMENTS_VERSION, Measurements, measure_labels
from ...imaging.orientation import Orientation
from ...imaging.volume import Volume, coarse_sample
from ...masks.kinds import KIND_TAG, Layer
from ...masks.labels import Labels
from ...support.atomic import file_digest
from ...support.errors import COVIDSegError
from ...support.records import read_record
from ..images import read_image, read_image_file
from ..labels.image_masks import masks_in_image
from ..labels.reader import LabelReader
from ..layout import ACQUISITION_FILE, DRAFT_FILE, MEASUREMENTS_FILE, SEGMENTATION_FILE, WORK_FILES, Output
from .contents import Contents, WrittenFile, work_version

_STEP_MM = 3
_DARK_BELOW_HU = -400
# On real chests, this contrast is above 0.85 for a scan's own lungs, and at most 0.5 for another patient's.
_LEAST_CONTRAST = 0.7
_SIGNATURES = {".pdf": b"COVIDSeg", ".dcm": b"COVIDSeg", ".csv": b"_cm3,", ".json": b'"format_version"'}


def contents_found_in(folder: Path, review: Review) -> Contents:
    labels, is_model_draft = _labels_in(folder / SEGMENTATION_FILE)
    files = {name: WrittenFile(digest) for name in WORK_FILES if (digest := file_digest(folder / name))}
    if not _looks_like_ours(folder / MEASUREMENTS_FILE, labels):
        return Contents(files=files, labels_digest=labels.digest() if labels else "", is_model_draft=is_model_draft)
    for name in (DRAFT_FILE, ACQUISITION_FILE):
        if digest := file_digest(folder / name):
            files[name] = WrittenFile(digest)
    stored = read_record(Measurements, folder / MEASUREMENTS_FILE, MEASUREMENTS_VERSION)
    made_from = "unknown"
    if labels and _agree(stored, measure_labels(labels)):
        made_from = work_version(labels.digest(), stored, review.as_of(labels, stored.lesion_cm3))
    for name in (MEASUREMENTS_FILE, *(name for output in Output for name in output.file_names)):
        if _looks_like_ours(folder / name, labels):
            files[name] = WrittenFile(str(file_digest(folder / name)), made_from, name != MEASUREMENTS_FILE)
    return Contents(
        files=files,
        # Without a digest, the folder counts as changed since its figures were made.
        labels_digest=labels.digest() if labels and made_from != "unknown" else "",
        is_model_draft=is_model_draft,
        outputs=tuple(output for output in Output if files.keys() & output.file_names),
    )


def _labels_in(path: Path) -> tuple[Labels | None, bool]:
    """And whether they are just as a model drafted them."""
    reader = LabelReader(None)
    try:
        reader.add(masks := reader.masks_in(path))
    except COVIDSegError:
        return None, False
    labels = reader.labels()
    has_own_names = sorted(mask.name for mask in masks) == sorted(kind.title for kind in labels.kinds)
    return labels, has_own_names and len({mask.image for mask in masks}) == 2 and labels.is_untouched_draft()


def _looks_like_ours(path: Path, labels: Labels | None) -> bool:
    if not path.is_file():
        return False
    if path.suffix in _SIGNATURES:
        return _SIGNATURES[path.suffix] in path.read_bytes()
    # A label map that differs from the segmentation may be where someone made their edits.
    with suppress(COVIDSegError):
        layer = Layer(path.name.partition("-")[0])
        return labels is not None and np.array_equal(read_image(path).array, labels.layer(layer))
    return False


def _agree(stored: Measurements, measured: Measurements) -> bool:
    return all(math.isclose(stored[key] or 0, measured[key] or 0, rel_tol=1e-7) for key in MEASUREMENT_NAMES)


def labels_fit(path: Path, scan: Volume) -> bool:
    """Whether they lie on its voxels, and it is dark inside their clear lung and bright just outside it."""
    from scipy import ndimage

    reader = LabelReader(scan.grid)
    try:
        masks = [mask for mask in masks_in_image(path, read_image_file(path)) if KIND_TAG in mask.tags]
        reader.add(masks)
    except COVIDSegError:
        return False
    own, labels = masks[0].image.grid, reader.labels()
    if Orientation.of(own, like=scan.grid).turn_grid(own).box_in(scan.grid) is None:
        return False
    lungs, lesion, hu = (
        coarse_sample(Volume(array, scan.grid), _STEP_MM) for array in (labels.lungs, labels.lesion, scan.array)
    )
    lungs, dark = lungs > 0, hu < _DARK_BELOW_HU
    clear = lungs & (lesion == 0)
    in_plane = np.where(np.arange(3) == Orientation.of(scan.grid).order[0], 1, 5)
    rim = ndimage.maximum_filter(lungs, in_plane) & ~lungs
    return not (clear.any() and rim.any()) or dark[clear].mean() - dark[rim].mean() > _LEAST_CONTRAST
