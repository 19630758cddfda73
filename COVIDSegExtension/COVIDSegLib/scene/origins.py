"""Where a volume came from: Slicer's DICOM database, a worklist, or a plain file."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import slicer
from pydicom.tag import Tag

from COVIDSegLogic.findings.acquisition import Acquisition
from COVIDSegLogic.io.scan import case_name

from .volumes import volume_of

_ATTRIBUTE = "COVIDSeg.Acquisition"
# Not in the scene, because a path can hold a patient's name.
_worklist_scan: dict[Any, Path] = {}


def note_origin(volume: Any, acquisition: Acquisition, scan: Path) -> None:
    volume.SetAttribute(_ATTRIBUTE, json.dumps(dataclasses.asdict(acquisition)))
    _worklist_scan.clear()
    _worklist_scan[volume] = scan


def name_of(volume: Any) -> str:
    """For the report. A worklist's volume has only a number for a name."""
    return case_name(_worklist_scan[volume]) if volume in _worklist_scan else str(volume.GetName())


def dicom_paths(volume: Any) -> list[Path]:
    """The volume's DICOM files, or the one folder or zip that holds them; none if they are not to be had."""
    if scan := _worklist_scan.get(volume):
        return [scan] if scan.is_dir() or scan.suffix.lower() == ".zip" else []
    database = getattr(slicer, "dicomDatabase", None)
    instances = (volume.GetAttribute("DICOM.instanceUIDs") or "").split() if database else []
    files = list(dict.fromkeys(database.fileForInstance(instance) for instance in instances if database))
    return list(map(Path, files)) if all(files) else []


def acquisition_of(volume: Any) -> Acquisition:
    if stored := volume.GetAttribute(_ATTRIBUTE):
        return Acquisition.from_record(json.loads(stored), "This volume's record of its acquisition")
    files = dicom_paths(volume)

    def tag(keyword: str) -> str:
        if not files:
            return _patient_in_hierarchy(volume) if keyword == "PatientID" else ""
        number = Tag(keyword)
        text: str = slicer.dicomDatabase.fileValue(str(files[0]), f"{number.group:04X},{number.element:04X}")
        return text.strip().replace("\\", "/")

    return Acquisition.of(volume_of(volume), tag)


def _patient_in_hierarchy(volume: Any) -> str:
    """A scene keeps this where the DICOM database is out of reach."""
    tree, names = volume.GetScene().GetSubjectHierarchyNode(), slicer.vtkMRMLSubjectHierarchyConstants
    item = tree.GetItemByDataNode(volume)
    patient = item and tree.GetItemAncestorAtLevel(item, names.GetDICOMLevelPatient())
    return str(tree.GetItemAttribute(patient, names.GetDICOMPatientIDAttributeName())) if patient else ""
