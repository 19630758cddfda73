"""Jobs that turn the mask as edited into findings and files."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from COVIDSegLogic.findings.lobes import lobes_from_masks
from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.worker.client import Job

from ..scene.display import jump_to
from ..scene.origins import acquisition_of, dicom_paths
from ..scene.segments import Segments, labelmap_volume
from ..scene.volumes import linear_transform, patient_grid, volume_of, voxel_volumes
from .session import Session


def _on_patient_grid(session: Session, lobes_node: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The arguments that findings and exports share, and the figures."""
    _, labels, figures = session.finished_case()
    scan = volume_of(session.volume)
    grid = patient_grid(session.volume, scan.grid)
    return {
        "scan": Volume(scan.array, grid),
        "labels": dataclasses.replace(labels, grid=grid),
        "lobes": _lobes(lobes_node, session.volume, scan.grid) if lobes_node else None,
        "voxel_mm3": voxel_volumes(session.volume, scan.grid),
    }, figures


def details_job(session: Session, lobes_node: Any) -> Job:
    arguments, figures = _on_patient_grid(session, lobes_node)
    return Job("details", arguments | {"partial": figures["partial"]})


def export_job(session: Session, parent: Path, formats: dict[str, bool], lobes_node: Any) -> tuple[Job, Path]:
    """Into a new folder, so that no earlier export is overwritten."""
    arguments, figures = _on_patient_grid(session, lobes_node)
    folder = next(path for number in itertools.count(1) if not (path := parent / f"covidseg-{number}").exists())
    arguments |= {
        "folder": folder,
        "formats": formats,
        "dicom": dicom_paths(session.volume),
        "figures": figures,
        "review": session.review.to_record(),
        "acquisition": dataclasses.asdict(acquisition_of(session.volume)),
    }
    return Job("export", arguments), folder


def comparing_job(session: Session, before: Path) -> Job:
    _, _, figures = session.finished_case()
    acquisition = dataclasses.asdict(acquisition_of(session.volume))
    return Job("compare", {"before": before, "figures": figures, "acquisition": acquisition})


def go_to(session: Session, lps: Sequence[float]) -> None:
    case = session.require_case()
    jump_to(case, tuple(np.rint(patient_grid(session.volume, case.grid).to_index(lps)).astype(int).tolist()))


def _lobes(node: Any, volume: Any, grid: Grid) -> Array:
    if (matrix := linear_transform(volume, node)) is None:
        raise COVIDSegError("The lobes and the scan are under different warps. Put both under the same transform.")
    masks = (
        (found.segment.GetName(), image, found.segment.GetLabelValue())
        for found in Segments(node, grid).all()
        if (image := labelmap_volume(found.image))
    )
    return lobes_from_masks(masks, Grid(grid.shape, matrix @ grid.affine))
