"""Add a scan and its labels to a data set, with nothing that identifies the patient."""

from pathlib import Path

from ..editing.sign_off import ReviewState
from ..imaging.hounsfield import check_ct, fingerprint
from ..imaging.volume import Volume
from ..masks.labels import Labels
from ..support.atomic import new_folder, replacing_files, write_json
from ..support.errors import COVIDSegError
from ..support.pseudonyms import key_name, key_path
from ..support.records import read_json
from .layout import CASE_FILE, CASE_VERSION, SEGMENTATION_FILE
from .nrrd import write_nrrd
from .seg_nrrd import write_seg_nrrd


def export_case(dataset: Path, scan: Volume, labels: Labels, patient: str | None, state: ReviewState) -> Path:
    """`patient` is a pseudonym. The same scan always goes to the same folder, so adding it again updates it."""
    check_ct(scan)
    folder = dataset / f"case-{fingerprint(scan)[:12]}"
    key = key_name()
    others = (read_json(path, CASE_VERSION) for path in dataset.glob(f"case-*/{CASE_FILE}"))
    if patient and any(other.get("key") not in (None, key) for other in others):
        raise COVIDSegError(
            f"{dataset} was made with another pseudonym key, so one patient could get two names. "
            f"Copy that key to {key_path()}, or choose another data set."
        )
    record = {"format_version": CASE_VERSION, "patient": folder.name, "key": None}
    if (folder / CASE_FILE).exists():
        record = read_json(folder / CASE_FILE, CASE_VERSION)
    if patient:
        record |= {"patient": f"patient-{patient}", "key": key}
    with (replacing_files if folder.exists() else new_folder)(folder) as staging:
        write_nrrd(staging / "ct.nrrd", scan.grid, [scan.array])
        write_seg_nrrd(staging / SEGMENTATION_FILE, labels)
        write_json(staging / CASE_FILE, record | {"state": state})
    return folder
