"""Bring data in other layouts in as a data set: nnU-Net's, or any two file patterns."""

import glob
import json
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib import image as pictures

from COVIDSegLogic.imaging.hounsfield import check_ct
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.io.images import image_stem, read_image
from COVIDSegLogic.io.label_files import labels_from_values
from COVIDSegLogic.io.layout import SEGMENTATION_FILE
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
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


def import_dataset(source: Path, output: Path, progress: Progress) -> int:
    folder = source if source.is_dir() else source.parent
    layout = _nnunet_layout(source) if source.is_dir() else from_record(Layout, parse_toml(source), str(source))
    pattern = re.escape(layout.images)
    for name in ("case", "patient"):
        marker = re.escape(f"{{{name}}}")
        pattern = pattern.replace(marker, f"(?P<{name}>[^/]+)", 1).replace(marker, f"(?P={name})")
    paths = sorted(folder.glob(re.sub(r"\{(case|patient)\}", "*", glob.escape(layout.images))))
    matches = [match for path in paths if (match := re.fullmatch(pattern, path.relative_to(folder).as_posix()))]
    if not matches:
        raise COVIDSegError(f"No file in {folder} matches {layout.images}. Correct the pattern.")
    rows = []
    with new_folder(output) as staging:
        for number, match in enumerate(matches):
            progress(number / len(matches), f"File {number + 1} of {len(matches)}")
            words = match.groupdict()
            labels = re.sub(r"\{(case|patient)\}", lambda found, words=words: words.get(found[1], ""), layout.labels)  # type: ignore[misc]
            name = "-".join(words[key] for key in ("patient", "case") if key in words) or "slice"
            for case in _write_cases(staging, name, folder / match[0], folder / labels, layout):
                rows.append({"case": case, "patient": words.get("patient", case)})  # noqa: PERF401
        write_csv(staging / MANIFEST, ("case", "patient"), rows)
    return len(rows)


def _nnunet_layout(folder: Path) -> Layout:
    try:
        record = json.loads((folder / "dataset.json").read_text(encoding="utf-8-sig"))
        # Version 1 maps values to names, and version 2 names to values.
        pairs = [pair if pair[0].isdigit() else pair[::-1] for pair in record["labels"].items()]
    except (OSError, ValueError, KeyError) as error:
        raise COVIDSegError(f"{folder} is not an nnU-Net data set ({one_line(error)}). Give a layout file.") from error
    ending = record.get("file_ending", ".nii.gz")
    return Layout(
        f"imagesTr/{{case}}_0000{ending}", f"labelsTr/{{case}}{ending}", {str(value): name for value, name in pairs}
    )


def _read(path: Path, layout: Layout) -> Volume:
    if image_stem(path):
        return read_image(path)
    plane = pictures.imread(path)
    plane = (plane if plane.dtype == np.uint8 else np.rint(plane * 255)).reshape(*plane.shape[:2], -1)[None, ..., 0]
    return Volume(plane.astype(np.uint8), Grid.axial(plane.shape, (1, layout.pixel_mm, layout.pixel_mm)))


def _write_cases(output: Path, name: str, image: Path, mask: Path, layout: Layout) -> list[str]:
    scan, drawn = _read(image, layout), _read(mask, layout)
    if layout.window_hu:
        scan = Volume(np.rint(np.interp(scan.array, (0, 255), layout.window_hu)).astype(np.int16), scan.grid)
    # Such sets pair their files voxel by voxel, and often save the masks with no geometry.
    drawn = Volume(drawn.array, scan.grid) if drawn.grid.shape == scan.grid.shape else drawn
    try:
        check_ct(scan)
        labels = labels_from_values(drawn, scan.grid, layout.values)
    except COVIDSegError as error:
        raise COVIDSegError(f"{image}: {error} A layout file can give its window_hu and its labels' values.") from error
    count, rows, columns = scan.grid.shape
    parts = (
        {f"{name}-{index:03}": slice(index, index + 1) for index in range(count)}
        if layout.separate_slices
        else {name: slice(0, count)}
    )
    for case, slices in parts.items():
        box = (slices, slice(0, rows), slice(0, columns))
        (output / case).mkdir()
        write_nrrd(output / case / "ct.nrrd", scan.grid.cropped(box), [scan.array[box]])
        write_seg_nrrd(output / case / SEGMENTATION_FILE, labels.cropped(box))
    return list(parts)
