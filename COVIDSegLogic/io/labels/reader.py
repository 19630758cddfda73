"""Put labels on a scan's grid, with every voxel counted, left out on request, or asked about."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ...imaging.body import BODY_ABOVE_HU, body_in
from ...imaging.orientation import Orientation
from ...imaging.regrid import labels_on_grid, outside_cm3
from ...imaging.volume import Grid
from ...masks.kinds import (
    DRAWN_LAYERS,
    ESTIMATED_TAG,
    IGNORE,
    KIND_TAG,
    NOT_DRAWN,
    SOURCE_TAG,
    Kind,
    Layer,
    UnknownSegmentError,
    kind_of,
    question_about,
)
from ...masks.labels import UNLABELLED, Labels, Part, Source
from ...masks.lobes import add_lungs_of_lobes
from ...support.errors import COVIDSegError
from ..dicom.files import is_dicom
from ..image_file import ImageFile
from ..images import image_stem, read_image_file
from ..scan import Scan
from .folders import label_files
from .image_masks import masks_in_image
from .lost_geometry import TAKEN_VOXEL_FOR_VOXEL, has_lost_geometry, laid_on
from .mask import Mask

type Answers = Mapping[str, str] | None
"""What the user says that each segment name or label value is."""

OUTSIDE = "outside"
"""Answered with "ignore", it leaves out labels that lie beyond the scan."""
_LUNG_SIZED_CM2 = 40
_AERATED_BELOW_HU = -600
_HEALTHY_BELOW_HU = -800
_LUNGS_SHARE_OF_AIR = 0.93


def read_labels(path: Path, onto: Scan | Grid | None = None, answers: Answers = None) -> Labels:
    """Read a .seg.nrrd, a label map, a DICOM SEG or a folder of masks. Without `onto`, they keep their own grid."""
    files = label_files(path) if path.is_dir() else [path]
    if not files:
        raise COVIDSegError(f"{path} holds no labels. Add a .seg.nrrd or a mask named lesion.nii.gz.")
    reader = LabelReader(onto, answers)
    for file in files:
        with about(file):
            reader.add(reader.masks_in(file))
    return reader.labels()


def read_with_scan(path: Path, read_scan: Callable[[], Scan], answers: Answers = None) -> tuple[Scan, Labels]:
    """An image is unpacked while its scan is read, since each takes seconds on a long series."""
    if not (path.is_file() and image_stem(path)):
        scan = read_scan()
        return scan, read_labels(path, scan, answers)
    with ThreadPoolExecutor(1) as pool:
        unpacking = pool.submit(read_image_file, path)
        scan = read_scan()
    reader = LabelReader(scan, answers)
    with about(path):
        reader.add(reader.masks_of(path, unpacking.result()))
    return scan, reader.labels()


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Name the file in errors that do not."""
    try:
        yield
    except COVIDSegError as error:
        if str(path) in str(error):
            raise
        raise type(error)(f"{path}: {error}") from error


class LabelReader:
    def __init__(self, onto: Scan | Grid | None, answers: Answers = None) -> None:
        self._scan = onto if isinstance(onto, Scan) else None
        grid = onto.volume.grid if isinstance(onto, Scan) else onto
        self._labels = Labels.empty(grid) if grid else None
        self._answers = answers or {}

    def masks_in(self, path: Path) -> list[Mask]:
        if path.is_file() and not image_stem(path) and is_dicom(path):
            from .dicom_masks import masks_in_dicom  # pydicom is slow to import.

            return masks_in_dicom(path, self._scan)
        return self.masks_of(path, read_image_file(path))

    def masks_of(self, path: Path, file: ImageFile) -> list[Mask]:
        labels = self._labels
        if labels and has_lost_geometry(file.layers[0].grid, labels.grid):
            masks = masks_in_image(path, file)
            scan = self._scan.volume if self._scan else None
            laid = {image: laid_on(image, labels.grid, scan) for image in dict.fromkeys(mask.image for mask in masks)}
            labels.notices[:] = [TAKEN_VOXEL_FOR_VOXEL]
            return [dataclasses.replace(mask, image=laid[mask.image]) for mask in masks]
        if labels and not file.has_orientation and file.layers[0].grid.shape != labels.grid.shape:
            raise COVIDSegError(
                "It has no orientation, and not the scan's shape either. Save it with the scan's geometry."
            )
        return masks_in_image(path, file)

    def add(self, masks: Sequence[Mask]) -> None:
        if not masks:
            raise COVIDSegError("It holds no segment. Give the labels.")
        labels = self._labels = self._labels or Labels.empty(
            max((mask.image for mask in masks), key=lambda image: image.array.size).grid
        )
        undrawn = [mask for mask in masks if self._key_of(mask) == NOT_DRAWN]
        known = [(kind, mask) for mask in masks if self._key_of(mask) != NOT_DRAWN and (kind := self._kind_of(mask))]
        for _, mask in known:
            self._check_inside(mask, labels.grid)
        on_grid = functools.cache(partial(labels_on_grid, grid=labels.grid))
        labels.paint_all(Part(kind, *on_grid(mask.image), mask.value) for kind, mask in known)
        for _, mask in sorted(known, key=lambda found: list(Kind).index(found[0])):
            labels.source = labels.source or Source.from_tag(mask.tags.get(SOURCE_TAG, ""))
            labels.lobes_are_estimated |= ESTIMATED_TAG in mask.tags
        for mask in undrawn:
            array, box = on_grid(mask.image)
            for layer in {kind.layer for kind, other in known if other.image is mask.image} & set(DRAWN_LAYERS):
                labels.layer(layer)[box][array == mask.value] = UNLABELLED

    def labels(self) -> Labels:
        labels = self._labels
        assert labels
        add_lungs_of_lobes(labels)
        if labels.kinds & {Kind.GROUND_GLASS, Kind.CONSOLIDATION} and not (labels.lesion == Kind.LESION.label).any():
            labels.kinds.discard(Kind.LESION)
        return labels

    def _answer_for(self, mask: Mask) -> str:
        return self._answers.get(str(mask.number)) or self._answers.get(mask.name, "")

    def _key_of(self, mask: Mask) -> str:
        return self._answer_for(mask) or mask.tags.get(KIND_TAG, "")

    def _kind_of(self, mask: Mask) -> Kind | None:
        try:
            kind = kind_of(mask.name, self._key_of(mask))
        except UnknownSegmentError:
            if cm3 := mask.cm3:
                raise UnknownSegmentError(question_about(mask.name, f", of {cm3:.3g} cm³")) from None
            return None
        if (
            kind
            and kind.layer == Layer.LESION
            and mask.is_plain
            and not self._answer_for(mask)
            and self._looks_like_lungs(mask)
        ):
            raise UnknownSegmentError(
                f"This mask of {mask.cm3:.0f} cm³ looks like lungs, not lesions. "
                f"Say which with --segment {mask.number}=lungs or --segment {mask.number}=lesion."
            )
        return kind

    def _looks_like_lungs(self, mask: Mask) -> bool:
        """Large in its widest slice, where it is as dark as healthy lung or covers all the air in the body."""
        if not self._scan or outside_cm3(mask.image, mask.value, self._scan.volume.grid):
            return False
        scan = self._scan.volume
        array, box = labels_on_grid(mask.image, scan.grid)
        whole = np.zeros(scan.grid.shape, bool)
        whole[box] = array == mask.value
        upright = Orientation.of(scan.grid)
        widest = upright.turn_array(whole)[:, ::4, ::4].sum(axis=(1, 2)).argmax()
        inside, hu = (upright.turn_array(one)[widest] for one in (whole, scan.array))
        spacing = upright.turn_grid(scan.grid).spacing[1:]
        if inside.sum() * spacing.prod() / 100 < _LUNG_SIZED_CM2:
            return False
        air = body_in(hu > BODY_ABOVE_HU, spacing) & (hu < _AERATED_BELOW_HU)
        return bool(np.median(hu[inside]) < _HEALTHY_BELOW_HU or (inside & air).sum() > _LUNGS_SHARE_OF_AIR * air.sum())

    def _check_inside(self, mask: Mask, grid: Grid) -> None:
        if self._answers.get(OUTSIDE) != IGNORE and (cm3 := outside_cm3(mask.image, mask.value, grid)):
            raise COVIDSegError(
                f"{cm3:.3g} cm³ of {mask.name!r} lies outside the scan. Check that both are of the same examination, "
                f"or leave that part out with --segment {OUTSIDE}={IGNORE}."
            )
