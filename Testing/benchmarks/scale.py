"""A batch of 100 mixed scans against separate runs, and a 3,000-slice scan against a 300-slice one."""

import csv
import shutil
import tempfile
from pathlib import Path

from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.io.nifti import write_nifti
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan

from ..real_data import unpack
from .timing import COVIDSEG, whole_process

CASES = ("coronacases_002", "radiopaedia_36_86526_0", "radiopaedia_4_85506_1", "lihc_a3kf", "lidc_0003", "medseg_000")


def cohort(target, rounds):
    """Each round is nine real scans and a broken one."""
    sources = (
        [next(folder.glob(f"*/{case}/ct.nii.gz")) for case in CASES]
        + list(folder.glob("*.zip"))
        + list(folder.glob("*.nrrd"))
    )
    target.mkdir()
    for number in range(rounds):
        for index, source in enumerate(sources):
            (target / f"{number}-{index}{''.join(source.suffixes)}").symlink_to(source)
        (target / f"{number}-broken.nii.gz").write_bytes(sources[1].read_bytes()[: 100_000 * number])
    return target


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    unpack(folder, *CASES, "coronacases_010")
    for series in (folder / "dicom").iterdir():
        shutil.make_archive(folder / series.name, "zip", series)
    scan = read_scan(folder / "unlabelled" / "lihc_a3kf").volume
    write_nrrd(folder / "chest.nrrd", scan.grid, [scan.array])

    ten = cohort(folder / "ten", 1)
    separate = [
        whole_process([*COVIDSEG, "segment", path, "-o", tempfile.mkdtemp(dir=folder)], "broken" in path.name)
        for path in ten.iterdir()
    ]
    print(f"Separate runs: {sum(seconds for seconds, _ in separate) / 10:.2f} s a scan")
    for count in (20, 100):
        seconds, memory = whole_process(
            [*COVIDSEG, "batch", cohort(folder / f"{count} scans", count // 10), "-o", folder / f"{count}"], 1
        )
        with (folder / f"{count}" / "cohort.csv").open(encoding="utf-8-sig") as stream:
            statuses = [row["status"] for row in csv.DictReader(stream)]
        counts = ", ".join(f"{statuses.count(status)} {status}" for status in ("segmented", "failed"))
        print(f"Batch of {count}: {seconds / count:.2f} s a scan, {memory:.2f} GB, {counts}")

    scan = read_scan(folder / "volumes" / "coronacases_010").volume
    for repeats, step_mm in ((1, 1.0), (10, 0.1)):
        array = scan.array[:300].repeat(repeats, axis=0)
        write_nifti(folder / "long.nii.gz", Volume(array, Grid.axial(array.shape, (step_mm, *scan.grid.spacing[1:]))))
        del array
        seconds, memory = whole_process(
            [*COVIDSEG, "segment", folder / "long.nii.gz", "-o", tempfile.mkdtemp(dir=folder)]
        )
        print(f"{300 * repeats} slices: {seconds:.1f} s, {memory:.2f} GB")
