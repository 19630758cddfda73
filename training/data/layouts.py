"""Bring data in other layouts in as a data set: nnU-Net's, or any two file patterns."""

import dataclasses
import glob
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import image as pictures

from COVIDSegLogic.imaging.hounsfield import check_ct
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.io.dicom.files import is_dicom
from COVIDSegLogic.io.image_file import ImageFile
from COVIDSegLogic.io.images import image_stem, read_image
from COVIDSegLogic.io.labels.mask import Mask
from COVIDSegLogic.io.labels.reader import Answers, LabelReader, about
from COVIDSegLogic.io.layout import SEGMENTATION_FILE
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import Scan
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.kinds import IGNORE, KIND_TAG, NOT_DRAWN
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.reports.tables import write_csv
from COVIDSegLogic.support.atomic import new_folder
from COVIDSegLogic.support.errors import COVIDSegError, one_line
from COVIDSegLogic.support.progress import Progress
from COVIDSegLogic.support.records import from_record

from ..recipes.toml_files import parse_toml
from .dataset import MANIFEST


@dataclass(frozen=True)
class Layout:
    images: str
    labels: str
    """Paths from the layout file's folder, with {case} and, if cases share patients, {patient}."""
    values: dict[str, str] = field(default_factory=dict)
    """From each label value to its kind."""
    window_hu: tuple[float, float] | None = None
    """For 8-bit scans, the HU of 0 and of 255."""
    pixel_mm: float = 0.7
    """For pictures, which have no spacing."""
    separate_slices: bool = False
    """Each slice of a file is a case of its own."""

    def __post_init__(self) -> None:
        if "{case}" not in self.images and not self.separate_slices:
            raise ValueError("images needs {case} in its path")


type Classes = list[tuple[str, list[int]]]
"""Each name with its label values. nnU-Net's regions have several, and may share them."""


def import_dataset(source: Path, output: Path, answers: Answers, progress: Progress) -> int:
    folder = source if source.is_dir() else source.parent
    layout, classes = _nnunet_layout(source) if source.is_dir() else _toml_layout(source)
    matches = _matching_images(folder, layout.images)
    rows = []
    with new_folder(output) as staging:
        for number, match in enumerate(matches):
            progress(number / len(matches), f"File {number + 1} of {len(matches)}")
            words = match.groupdict()
            mask = layout.labels.replace("{case}", words.get("case", "")).replace("{patient}", words.get("patient", ""))
            name = "-".join(words[key] for key in ("patient", "case") if key in words) or "slice"
            scan, labels = _read_pair(folder / match[0], folder / mask, layout, classes, answers)
            # The slices of one file may be of one patient, so only the user's own manifest parts them.
            cases = _write_cases(staging, name, scan, labels, separate_slices=layout.separate_slices)
            rows += [{"case": case, "patient": words.get("patient", name)} for case in cases]
        write_csv(staging / MANIFEST, ("case", "patient"), rows)
    return len(rows)


def _matching_images(folder: Path, images: str) -> list[re.Match[str]]:
    pattern = re.escape(images)
    for name in ("case", "patient"):
        marker = re.escape(f"{{{name}}}")
        pattern = pattern.replace(marker, f"(?P<{name}>[^/]+)", 1).replace(marker, f"(?P={name})")
    paths = sorted(folder.glob(re.sub(r"\{(case|patient)\}", "*", glob.escape(images))))
    # macOS leaves a hidden ._ file beside each real one.
    names = (path.relative_to(folder).as_posix() for path in paths if not path.name.startswith("."))
    if not (matches := [match for name in names if (match := re.fullmatch(pattern, name))]):
        raise COVIDSegError(f"No file in {folder} matches {images}. Correct the pattern.")
    return matches


def _toml_layout(path: Path) -> tuple[Layout, Classes]:
    layout = from_record(Layout, parse_toml(path), str(path))
    if wrong := [value for value in layout.values if not value.isdecimal()]:
        raise COVIDSegError(f"{path}: values has the key {wrong[0]!r}, but each must be a label value, such as 1.")
    return layout, [(name, [int(value)]) for value, name in layout.values.items()]


def _nnunet_layout(folder: Path) -> tuple[Layout, Classes]:
    """Also the Medical Segmentation Decathlon's, from which nnU-Net's first version came."""
    try:
        record = json.loads((folder / "dataset.json").read_text(encoding="utf-8-sig"))
        # Version 1 maps values to names, and version 2 names to values.
        pairs = [pair[::-1] if pair[0].isdecimal() else pair for pair in record["labels"].items()]
        classes = [(str(name), [int(value) for value in np.ravel(values)]) for name, values in pairs]
        ending = str(record.get("file_ending", ".nii.gz"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise COVIDSegError(f"{folder} is not an nnU-Net data set ({one_line(error)}). Give a layout file.") from error
    channel = "_0000" if any(folder.glob(f"imagesTr/*_0000{glob.escape(ending)}")) else ""
    # nnU-Net's "ignore" label marks what nobody has drawn.
    classes = [(NOT_DRAWN if name == IGNORE else name, values) for name, values in classes]
    return Layout(f"imagesTr/{{case}}{channel}{ending}", f"labelsTr/{{case}}{ending}"), classes


def _read_picture(path: Path, layout: Layout) -> Volume:
    plane = pictures.imread(path)
    plane = (plane if plane.dtype == np.uint8 else np.rint(plane * 255)).reshape(*plane.shape[:2], -1)[None, ..., 0]
    return Volume(plane.astype(np.uint8), Grid.axial(plane.shape, (1, layout.pixel_mm, layout.pixel_mm)))


def _read_pair(image: Path, mask: Path, layout: Layout, classes: Classes, answers: Answers) -> tuple[Volume, Labels]:
    scan = read_image(image) if image_stem(image) else _read_picture(image, layout)
    if layout.window_hu:
        scan = Volume(np.rint(np.interp(scan.array, (0, 255), layout.window_hu)).astype(np.int16), scan.grid)
    try:
        check_ct(scan)
    except COVIDSegError as error:
        raise COVIDSegError(f"{image}: {error} A layout file can give its window_hu.") from error
    reader = LabelReader(Scan(scan), answers)
    with about(mask):
        is_picture = not image_stem(mask) and not is_dicom(mask)
        masks = reader.masks_of(mask, ImageFile([_read_picture(mask, layout)])) if is_picture else reader.masks_in(mask)
        reader.add(_named(masks, classes))
    return scan, reader.labels()


def _named(masks: list[Mask], classes: Classes) -> list[Mask]:
    """Every class exists in every case, even one that has none of it. What no class names is asked about."""
    if not classes or any(mask.number is None for mask in masks):
        return masks
    by_number = {mask.number: mask for mask in masks}
    named = []
    for name, values in classes:
        tags = {KIND_TAG: name} if name in (IGNORE, NOT_DRAWN) else {}
        for value in filter(None, values):
            # No voxel has the value -1.
            mask = by_number.get(value, Mask(masks[0].image, -1, name, value))
            named.append(dataclasses.replace(mask, name=name, tags=tags, is_plain=False))
    listed = {mask.number for mask in named}
    others = (mask for mask in masks if mask.number not in listed)
    return named + [dataclasses.replace(mask, name=str(mask.number)) for mask in others]


def _write_cases(output: Path, name: str, scan: Volume, labels: Labels, *, separate_slices: bool) -> list[str]:
    count, rows, columns = scan.grid.shape
    parts = {name: slice(0, count)}
    if separate_slices:
        parts = {f"{name}-{index:03}": slice(index, index + 1) for index in range(count)}
    for case, slices in parts.items():
        box = (slices, slice(0, rows), slice(0, columns))
        (output / case).mkdir()
        write_nrrd(output / case / "ct.nrrd", scan.grid.cropped(box), [scan.array[box]])
        write_seg_nrrd(output / case / SEGMENTATION_FILE, labels.cropped(box))
    return list(parts)
