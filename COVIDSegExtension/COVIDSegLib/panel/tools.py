"""The tools that act where the reader points, clicks or draws a loop."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from COVIDSegLogic.editing.loops import add_in_loop, remove_in_loop
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.editing.tools import Tool, use_tool
from COVIDSegLogic.imaging.boxes import Voxel
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.support.errors import COVIDSegError

from ..scene.case import Case
from ..scene.overlay import Overlay
from ..scene.picking import Picker, pointed_at
from ..scene.volumes import index_at, volume_of
from ..session.aiming import Aim, PointTool
from ..session.session import Session
from .editor import EditorSection
from .requirements import ensure_requirements
from .section import Section
from .wheel import Wheel

# Only the first reader's, only the second's, and another class or other lungs. The buttons name the first two.
_DIFFERENCE_COLOURS = [(0.2, 0.5, 1.0), (1.0, 0.2, 1.0), (1.0, 1.0, 1.0)]


class ToolsSection(Section):
    def __init__(self, ui: Any, session: Session, editor: EditorSection) -> None:
        self._editor = editor
        super().__init__(ui, session)

    def connect(self) -> None:
        ui = self.ui
        self._picker = Picker(self.session.scene)
        # Looking takes as long as a click's own work, so it is done until it first succeeds.
        self._ensure_requirements = cache(ensure_requirements)
        self._case: Case | None = None
        self._held: Any = None
        """The button of the tool in hand."""
        self.aim: Aim | None = None
        self._wheel: Wheel | None = None
        self._on_loop: Callable[..., Revision] | None = None
        self._differences: Overlay | None = None
        at_a_point: list[tuple[Any, str, PointTool]] = [
            (ui.addButton, "A", partial(self._use, Tool.ADD)),
            (ui.removeButton, "D", partial(self._use, Tool.REMOVE)),
            (ui.switchButton, "C", partial(self._use, Tool.SWITCH)),
            (ui.sliceButton, "S", partial(self._use, Tool.REMOVE_ON_SLICE)),
            (ui.aboveButton, "", partial(self._use, Tool.REMOVE_ABOVE)),
            (ui.belowButton, "", partial(self._use, Tool.REMOVE_BELOW)),
            (ui.takeFirstButton, "J", partial(self._take_read, 0)),
            (ui.takeSecondButton, "K", partial(self._take_read, 1)),
        ]
        self.keys: dict[str, Callable[[], Any]] = {"L": ui.lungsBox.click, "E": ui.eraserButton.click}
        self._buttons = [ui.eraserButton]
        for button, key, tool in at_a_point:
            self._offer(button, partial(self._start_aiming, tool))
            if key:
                self.keys |= {key: partial(self._use_under_mouse, button, tool), f"Shift+{key}": button.click}
        for button, key, on_loop in ((ui.addLoopButton, "O", add_in_loop), (ui.removeLoopButton, "X", remove_in_loop)):
            self._offer(button, partial(self._start_loop, on_loop))
            self.keys[key] = button.click
        self.on_click(
            ui.eraserButton, partial(self._toggle, ui.eraserButton, lambda: self._editor.take_eraser(self._layer))
        )
        self.on_click(ui.lungsBox, self._change_layer)

    def put_down(self) -> None:
        self._picker.stop()
        if self.aim:
            self.aim.close()
        if self._wheel:
            self._wheel.close()
        if self._editor.has_eraser:
            self._editor.put_effect_down()
        self._held = self.aim = self._wheel = self._on_loop = None
        for button in self._buttons:
            button.checked = False

    def let_go(self) -> None:
        self.put_down()
        if self._differences:
            self._differences.remove()
        self._case = self._differences = None

    def tick(self) -> None:
        if self._differences:
            self._differences.follow_case()
        if self._case is not self.session.case:
            return
        if self.aim and (ras := self._picker.take_click()):
            self.aim.click(ras)
        elif self._on_loop and not self._picker.is_active:
            self._close_loop(self._on_loop)
        elif self._held and not (self._editor.has_eraser or (self._picker.is_active and not self._editor.effect_name)):
            self.put_down()
        elif self.aim and self._wheel and (steps := self._wheel.take_steps()):
            self.aim.resize(steps)
        elif self.aim:
            self.aim.hover(pointed_at(self.session.scene))

    def refresh(self) -> None:
        ui, case = self.ui, self.session.case
        if case is not self._case:
            self.let_go()
            self._case, ui.lungsBox.checked = case, False
            if case and case.two_reads:
                self._differences = Overlay(case, _DIFFERENCE_COLOURS, 0.15)
                self._differences.show(case.two_reads.shown())
        what = "lung" if ui.lungsBox.checked else "lesion"
        ui.addButton.text, ui.removeButton.text = f"Add {what} (A)", f"Remove {what} (D)"
        ui.takeFirstButton.visible = ui.takeSecondButton.visible = bool(case and case.two_reads)
        no_draft = self.no_draft
        for widget in (*self._buttons, ui.lungsBox):
            self.block(widget, no_draft)

    @property
    def _layer(self) -> Layer:
        return Layer.LUNGS if self.ui.lungsBox.checked else Layer.LESION

    def _offer(self, button: Any, start: Callable[[], None]) -> None:
        self._buttons.append(button)
        self.on_click(button, partial(self._toggle, button, start))

    def _toggle(self, button: Any, start: Callable[[], None]) -> None:
        wanted = button.checked
        self.put_down()
        if wanted:
            self._ensure_requirements()
            self._editor.put_effect_down()
            start()
            self._held, button.checked = button, True

    def _change_layer(self) -> None:
        """The tool stays in hand."""
        if held := self._held:
            self.put_down()
            held.click()

    def _start_aiming(self, tool: PointTool) -> None:
        self.aim, self._wheel = Aim(self.session, tool), Wheel()
        self._picker.start()

    def _start_loop(self, on_loop: Callable[..., Revision]) -> None:
        self._on_loop = on_loop
        self._picker.start(loop=True)
        self.session.say("Click a few points round the area on one slice, then right-click. Esc cancels.")

    def _close_loop(self, on_loop: Callable[..., Revision]) -> None:
        curve, is_wanted = self._picker.loop(), not self._editor.effect_name
        self.put_down()
        self.session.say("")
        if curve and is_wanted:
            case = self.session.require_case()
            scan = volume_of(case.volume_node)
            points = np.array([index_at(case.node, scan.grid, ras) for ras in curve])
            self.session.edit(lambda _: case.change(lambda revision: on_loop(revision, scan, self._layer, points)))

    def _use_under_mouse(self, button: Any, tool: PointTool) -> None:
        """If the tool is in hand, its key does what the preview shows."""
        self._ensure_requirements()
        aim = self.aim if self.aim and button.checked else Aim(self.session, tool)
        aim.click(self._picker.under_mouse())

    def _use(self, tool: Tool, revision: Revision, scan: Volume, voxel: Voxel, size: int) -> Revision:
        return use_tool(tool, self._layer, revision, scan, voxel, size)

    def _take_read(self, place: int, revision: Revision, _scan: Volume, voxel: Voxel, _size: int) -> Revision:
        if not (reads := self.session.require_case().two_reads):
            raise COVIDSegError("This key takes one of two reads, and this case has none to settle.")
        return reads.taking(place, revision, voxel)
