"""The one way in to segmenting, for Slicer, the command line and scoring alike."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch

from ..imaging.hounsfield import check_ct, fingerprint
from ..imaging.volume import Volume
from ..masks.draft import Draft
from ..masks.labels import Labels
from ..model.card import read_card
from ..model.catalogue import DEFAULT_MODEL, find_model
from ..support.errors import NoLungsError, NotANumberError, UpsideDownError, one_line
from ..support.logs import log, log_failure
from ..support.progress import Progress, silent
from .devices import CPU, choose_device, fast_precision, has_fast_bytes
from .model import Model
from .run import Run
from .volume_networks import VolumeNetworks

_BATCH_PIXELS = {"cpu": 2**18, "cuda": 2**22, "mps": 2**20}


@dataclass(frozen=True)
class Outcome:
    draft: Draft
    labels: Labels
    device: str
    notices: list[str]


class Segmenter:
    """Keeps a model loaded, to segment one scan after another."""

    def __init__(self, model: Model | str | Path = DEFAULT_MODEL, *, lung_mask: bool = True) -> None:
        """The papers' experiments have no `lung_mask`: a borrowed one has seen their test patients."""
        self.model = model if isinstance(model, Model) else Model.load(model)
        self._needs_float32: set[torch.device] = set()
        self._lung_model = None
        self.volume_networks = VolumeNetworks() if lung_mask else None
        if lung_mask:
            self._lung_model = self.model if "lung" in self.model.card.classes else Model.load(DEFAULT_MODEL)

    @property
    def finds_lungs(self) -> bool:
        return self._lung_model is not None

    def is_current(self, model: str | Path) -> bool:
        folder = find_model(model)
        return folder.name == self.model.name and read_card(folder) == self.model.card

    def segment_for_scoring(self, scan: Volume, device: str = "auto") -> Outcome:
        """The anatomy pass is left out for a scan that it has learnt from, or that is upside down."""
        is_known = self.volume_networks and fingerprint(scan) in self.volume_networks.card.fingerprints
        try:
            return self.segment(scan, device, anatomy=not is_known)
        except UpsideDownError:
            return self.segment(scan, device, anatomy=False)

    def segment(
        self,
        scan: Volume,
        device: str = "auto",
        progress: Progress = silent,
        *,
        plain: bool = False,
        anatomy: bool = True,
    ) -> Outcome:
        """`plain` computes in float32, to check the faster precisions against."""
        check_ct(scan)
        networks = self.volume_networks if anatomy else None
        where, notices = choose_device(device)
        batch_pixels = _BATCH_PIXELS[where.type]

        def announcing(share: float, stage: str) -> None:
            progress(share, " ".join([*notices, stage]))

        while True:
            precision = torch.float32
            try:
                if not plain and where not in self._needs_float32:
                    precision = fast_precision(where)
                    if precision == torch.float32 and has_fast_bytes(where):
                        precision = torch.uint8
                log.info("Segmenting %s voxels on %s in %s", scan.grid.shape, where, precision)
                run = Run(scan, where, precision, batch_pixels)
                if self._lung_model:
                    draft, labels = run.draft(self.model, self._lung_model, networks, announcing).with_labels_digest()
                else:
                    draft, labels = run.unmasked_draft(self.model, announcing).with_labels_digest()
                return Outcome(draft, labels, where.type, notices + run.notices)
            except NoLungsError as error:
                spacing = " × ".join(f"{step:.3g}" for step in scan.grid.spacing[::-1])
                raise NoLungsError(f", whose voxel spacing is {spacing} mm") from error
            except NotANumberError:
                if precision != torch.float32:
                    # GTX 16 cards offer half precision, but their convolutions give NaN in it.
                    self._needs_float32.add(where)
                elif where == CPU:
                    raise
                else:
                    notices = ["The GPU gave values that are not numbers, so the CPU was used."]
                    where, batch_pixels = CPU, _BATCH_PIXELS["cpu"]
            # torch asserts when it was built without the device.
            except (RuntimeError, AssertionError) as error:
                if where == CPU:
                    raise
                log_failure(error)
                if "out of memory" in str(error) and batch_pixels > _BATCH_PIXELS["cpu"]:
                    batch_pixels //= 4
                    notices = ["The GPU ran short of memory, so smaller batches were used."]
                else:
                    notices = [f"The GPU failed, so the CPU was used ({one_line(error)[:200]})."]
                    where, batch_pixels = CPU, _BATCH_PIXELS["cpu"]
