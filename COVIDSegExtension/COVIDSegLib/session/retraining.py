"""Add the case to a data set, and train on that."""

from pathlib import Path
from typing import Any

from COVIDSegLogic.editing.sign_off import ReviewState
from COVIDSegLogic.model.catalogue import find_model, free_model_folder
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.support.locations import typed_path
from COVIDSegLogic.support.pseudonyms import pseudonym
from COVIDSegLogic.worker.client import Job

from ..scene.origins import acquisition_of
from .session import Session

_COMPARED = {
    "dice": "Lesion Dice",
    "volume_error_percent": "Volume error (%)",
    "ground_glass_dice": "Ground-glass Dice",
    "consolidation_dice": "Consolidation Dice",
    "lung_dice": "Lung Dice",
}


def add_to_training_set(session: Session, dataset: str, patient_id: str = "") -> None:
    scan, labels = session.in_patients_space()
    patient = pseudonym(patient_id) if patient_id.strip() else acquisition_of(session.volume).patient
    arguments = {"scan": scan, "labels": labels, "patient": patient, "state": session.review.state}
    unused = session.review.state == ReviewState.DRAFT and labels.is_untouched_draft()
    remark = " It is an untouched draft, so training leaves it out until you edit or sign it and add it again." * unused
    session.start(
        Job("add_case", {"dataset": _folder(dataset), **arguments}), lambda folder: f"Saved as {folder.name}.{remark}"
    )


def training_job(
    session: Session, dataset: str, name: str, minutes: float, architecture: str | None, include_drafts: bool
) -> Job:
    """With no architecture, fine-tune the chosen model. A cancelled training resumes under the same name."""
    arguments = {
        "dataset": _folder(dataset),
        "output": free_model_folder(name.strip()),
        "start_from": None if architecture else find_model(session.model),
        "architecture": architecture,
        "minutes": minutes,
        "device": session.device,
        "include_drafts": include_drafts,
    }
    return Job("train", arguments)


def comparison_rows(comparison: dict[str, Any]) -> list[list[str]]:
    """Each figure's name, the old model's value and the new one's."""
    old, new = comparison["old"], comparison["new"]
    return [
        [name, *(f"{scores[key]:.3g}" if key in scores else "–" for scores in (old, new))]
        for key, name in _COMPARED.items()
        if key in new
    ]


def _folder(dataset: str) -> Path:
    if not (path := typed_path(dataset)):
        raise COVIDSegError("Choose a folder for the training set first.")
    return Path(path).resolve()
