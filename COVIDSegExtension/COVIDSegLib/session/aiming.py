"""The tool in the reader's hand, and a preview of what it would do where the mouse rests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from COVIDSegLogic.editing.changes import changed_voxels
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.editing.structures import SIZES
from COVIDSegLogic.imaging.boxes import Voxel
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.support.errors import COVIDSegError

from ..scene.overlay import Overlay
from ..scene.volumes import volume_of, voxel_at
from .session import Session

type PointTool = Callable[[Revision, Volume, Voxel, int], Revision]
"""Its last argument is the size."""

_COLOUR = (0.0, 0.6, 1.0)
# A hand that clicks moves a little, and must still get what it was shown.
_SAME_AIM_MM = 3


@dataclass(frozen=True)
class _Preview:
    voxel: Voxel
    before: Revision
    after: Revision | None
    """None where the tool has nothing to do."""


class Aim:
    def __init__(self, session: Session, tool: PointTool) -> None:
        self._session, self._case, self._tool = session, session.require_case(), tool
        self._overlay: Overlay | None = None
        self._preview: _Preview | None = None
        self._last_seen: Voxel | None = None
        self._size = 0

    def hover(self, ras: Sequence[float] | None) -> None:
        """Call many times a second. It works only once the mouse has come to rest."""
        voxel, revision = self._voxel_at(ras), self._case.revision
        is_at_rest, self._last_seen = voxel == self._last_seen, voxel
        if voxel and revision and self._is_previewed(revision, voxel):
            return
        if voxel and revision and is_at_rest:
            self._show(revision, voxel)
        else:
            self._hide()

    def resize(self, step: int) -> None:
        self._size = int(np.clip(self._size + step, SIZES[0], SIZES[-1]))
        if (preview := self._preview) and preview.before is self._case.revision:
            self._show(preview.before, preview.voxel)

    def click(self, ras: Sequence[float]) -> None:
        scan = volume_of(self._case.volume_node)
        voxel = voxel_at(self._case.node, scan.grid, ras)

        def use(revision: Revision) -> Revision:
            shown = self._preview and self._is_previewed(revision, voxel) and self._preview.after
            return shown or self._tool(revision, scan, voxel, self._size)

        self._session.edit(lambda case: case.change(use))
        self._hide()
        # Nothing more is offered until the mouse moves on, so that the reader sees what the click did.
        self._size, self._preview = 0, _Preview(voxel, self._case.require_revision(), None)

    def close(self) -> None:
        self._hide()
        if self._overlay:
            self._overlay.remove()

    def _voxel_at(self, ras: Sequence[float] | None) -> Voxel | None:
        try:
            return voxel_at(self._case.node, self._case.grid, ras) if ras else None
        except COVIDSegError:
            return None

    def _is_previewed(self, revision: Revision, voxel: Voxel) -> bool:
        if not self._preview or self._preview.before is not revision:
            return False
        moved = np.abs(np.subtract(voxel, self._preview.voxel))
        is_alike = all(
            layer[voxel] == layer[self._preview.voxel] for layer in (revision.labels.lesion, revision.labels.lungs)
        )
        # A step along the coarsest axis is a turn to the next slice.
        is_near = (moved * self._case.grid.spacing).max() <= _SAME_AIM_MM and not moved[
            self._case.grid.spacing.argmax()
        ]
        return bool(is_alike and is_near)

    def _show(self, revision: Revision, voxel: Voxel) -> None:
        scan = volume_of(self._case.volume_node)
        try:
            after = self._tool(revision, scan, voxel, self._size)
        except COVIDSegError:
            self._hide()
            self._preview = _Preview(voxel, revision, None)
            return
        self._preview, changed = _Preview(voxel, revision, after), changed_voxels(revision, after)
        self._overlay = self._overlay or Overlay(self._case, [_COLOUR], 0.7)
        self._overlay.show([changed])
        cm3 = self._case.cm3_of(changed)
        self._session.say(
            f"A click will change {cm3:.1f} cm³, shown in blue. For more or less: = and -, or Shift+wheel."
        )

    def _hide(self) -> None:
        preview, self._preview = self._preview, None
        if preview and preview.after and self._overlay:
            self._overlay.show([])
            self._session.say("")
