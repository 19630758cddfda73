"""Keep the session, the Chest CT selector and the slice views on one scan."""

from typing import Any

from ..scene.display import keep_cases_to_their_scans, scans_on_show
from ..scene.drafts import is_probabilities
from .section import Section


class ScanSection(Section):
    """It polls: a volume that is being loaded is chosen and shown before it has voxels."""

    def connect(self) -> None:
        self._entered = False
        self._in_selector: Any = None
        self._on_show: list[Any] = []
        self.ui.volumeSelector.setMRMLScene(self.session.scene)

    def set_entered(self, entered: bool) -> None:
        """While another module is open, the views are the user's."""
        self._entered, self._on_show = entered, []

    def tick(self) -> None:
        self._follow_views()
        if self._entered:
            self._follow_selector()

    def _follow_views(self) -> None:
        session, on_show = self.session, scans_on_show(self.session.scene)
        if on_show == self._on_show:
            return
        self._on_show = on_show
        scans = [scan for scan in on_show if scan]
        if self._entered and scans and session.volume not in scans:
            session.select_volume(scans[0], show=False)
        keep_cases_to_their_scans(session.scene, session.case)

    def _follow_selector(self) -> None:
        selector, session = self.ui.volumeSelector, self.session
        chosen = selector.currentNode()
        if (session.volume and session.volume is not self._in_selector) or (chosen and is_probabilities(chosen)):
            selector.setCurrentNode(session.volume)
        else:
            session.select_volume(chosen if chosen and chosen.GetImageData() else None)
        self._in_selector = session.volume
