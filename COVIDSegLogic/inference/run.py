"""One pass of the pipeline on one device: scan → anatomy → lesions and the lungs' edges → lobes → a draft."""

import torch
from torch import Tensor

from ..imaging.boxes import Array, bounding_box, full_box, padded_box, scaled_box
from ..imaging.orientation import NO_TURN, upright
from ..imaging.volume import Volume
from ..masks.draft import Draft, leave_out
from ..masks.labels import Source
from ..support.logs import timed
from ..support.progress import Progress, portion
from .anatomy import Anatomy, find_anatomy, is_long_enough
from .corrections import with_solid_lung, without_domes
from .field_of_view import padding_at_lungs, with_chest_wall
from .lobes import lobe_codes
from .lungs import lungs_within
from .model import Model
from .packing import packed_draft
from .slab_lungs import sided_lungs
from .slice_batches import LUNG_MARGIN_MM
from .slice_pass import Prediction, Region, SlicePass
from .volume_networks import VolumeNetworks

_TURNED = (
    "The patient lies on their side or front, though the scan's header does not say so. "
    "Left and right follow the anatomy."
)


class Run:
    def __init__(self, scan: Volume, device: torch.device, precision: torch.dtype, batch_pixels: int) -> None:
        self.notices: list[str] = []
        self._grid = scan.grid
        self._scan = upright(scan)
        self._box = full_box(self._scan.grid.shape)
        self._lungs: Array | None = None
        self._padding: Array | None = None
        self._slices = SlicePass(device, precision, batch_pixels)

    @torch.inference_mode()
    def draft(self, model: Model, lung_model: Model, networks: VolumeNetworks | None, progress: Progress) -> Draft:
        """Without `networks`, or on a short scan, the slice network alone finds the lungs, and there are no lobes."""
        progress(0, "Finding the lungs")
        anatomy = self._find_anatomy(networks) if networks and is_long_enough(self._scan.grid) else None
        share = 0.8 if model is lung_model else 0.25
        with timed("The slice pass"):
            with_lungs = found = self._predict(lung_model, portion(progress, 0.1, share))
            if model is not lung_model:
                found = self._predict(model, portion(progress, share, 0.8))
        progress(0.8, "Drawing the masks")
        if not (networks and anatomy):
            return self._draft(model, found, (sided_lungs(with_lungs), with_lungs.region), None)
        with timed("Joining the passes, and the lobes"):
            with_lungs = _corrected(with_lungs, lung_model, anatomy)
            found = with_lungs if model is lung_model else _corrected(found, model, anatomy)
            lungs = lungs_within(anatomy, with_lungs)
            lobes = lobe_codes(networks, lungs, with_lungs.region, self._scan)
        return self._draft(model, found, (lungs, with_lungs.region), lobes)

    @torch.inference_mode()
    def unmasked_draft(self, model: Model, progress: Progress) -> Draft:
        """On whole slices, with every voxel taken for lung."""
        return self._draft(model, self._predict(model, progress), None, None)

    def _find_anatomy(self, networks: VolumeNetworks) -> Anatomy:
        """From here on, the scan is turned to lie on its back, and only the box round its lungs is looked at."""
        with timed("The anatomy pass"):
            anatomy = find_anatomy(self._scan, networks, self._slices.device)
        if (turn := anatomy.straightening()) != NO_TURN:
            self._scan, anatomy = turn.turn(self._scan), anatomy.turned(turn)
            self.notices.append(_TURNED)
        self._padding = padding_at_lungs(self._scan, anatomy)
        if self._padding is not None:
            self._scan = with_chest_wall(self._scan, self._padding)
        self._lungs = anatomy.lungs > 0.5
        grid, lungs = self._scan.grid, bounding_box(self._lungs)
        assert lungs is not None
        self._box = padded_box(
            scaled_box(lungs, anatomy.lungs.shape, grid.shape), LUNG_MARGIN_MM / grid.spacing, grid.shape
        )
        return anatomy

    def _predict(self, model: Model, progress: Progress) -> Prediction:
        return self._slices.predict(model, self._scan, self._box, self._lungs, progress)

    def _draft(
        self, model: Model, found: Prediction, lungs: tuple[Tensor, Region] | None, lobes: Array | None
    ) -> Draft:
        packed = packed_draft(self._box, found, lungs, lobes)
        if self._padding is not None:
            leave_out(packed, self._padding[self._box[1:]])
        volume = Volume(packed, self._scan.grid.cropped(self._box))
        draft = Draft.from_volume(volume, self._grid, Source(model.name, model.card.weights_sha256))
        # The range is calibrated on whole scans.
        if lungs and model.card.range_thresholds and is_long_enough(self._scan.grid):
            return draft.with_volume_range(model.card.range_thresholds)
        return draft


def _corrected(found: Prediction, model: Model, anatomy: Anatomy) -> Prediction:
    """The corrections go by HU, which a model that takes z-scores does not keep."""
    return found if model.card.preprocessing.z_score else with_solid_lung(anatomy, without_domes(found))
