"""Where a volume came from: Slicer's DICOM database, a worklist, or a plain file."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import slicer

from COVIDSegLogic.findings.acquisition import Acquisition
from COVIDSegLogic.imaging.orientation import upright
from COVIDSegLogic.support.pseudonyms import key_name, pseudonym

from .volumes import volume_of

_ATTRIBUTE = "COVIDSeg.Acquisition"
_KERNEL, _THICKNESS = "0018,1210", "0018,0050"
# Not in the scene, because a path can hold a patient's name.
_worklist_scan: dict[Any, Path] = {}


def note_origin(volume: Any, acquisition: dict[str, Any], scan: Path) -> None:
    volume.SetAttribute(_ATTRIBUTE, json.dumps(acquisition))
    _worklist_scan.clear()
    if scan.is_dir() or scan.suffix.lower() == ".zip":
        _worklist_scan[volume] = scan


def dicom_paths(volume: Any) -> list[Path]:
    """The volume's DICOM files, or the one folder or zip that holds them; none if they are not to be had."""
    if volume in _worklist_scan:
        return [_worklist_scan[volume]]
    database = getattr(slicer, "dicomDatabase", None)
    instances = (volume.GetAttribute("DICOM.instanceUIDs") or "").split() if database else []
    files = list(dict.fromkeys(database.fileForInstance(instance) for instance in instances if database))
    return list(map(Path, files)) if all(files) else []


def acquisition_of(volume: Any) -> Acquisition:
    if stored := volume.GetAttribute(_ATTRIBUTE):
        return Acquisition(**json.loads(stored))
    found = Acquisition(float(upright(volume_of(volume)).grid.spacing[0]))
    if files := dicom_paths(volume):
        kernel, thickness = (slicer.dicomDatabase.fileValue(str(files[0]), tag) for tag in (_KERNEL, _THICKNESS))
        found = Acquisition(float(thickness) if thickness else found.slice_mm, kernel.replace("\\", "/") or None)
    tree, names = volume.GetScene().GetSubjectHierarchyNode(), slicer.vtkMRMLSubjectHierarchyConstants
    item = tree.GetItemByDataNode(volume)
    patient = item and tree.GetItemAncestorAtLevel(item, names.GetDICOMLevelPatient())
    if patient_id := patient and tree.GetItemAttribute(patient, names.GetDICOMPatientIDAttributeName()):
        return dataclasses.replace(found, patient=pseudonym(patient_id), key=key_name())
    return found
