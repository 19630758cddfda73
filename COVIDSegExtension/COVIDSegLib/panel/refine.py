"""The slider, the one-click tools, doubt, and their keys."""

from functools import partial
from typing import Any

import qt
import slicer.util

from COVIDSegLogic.editing import clicks

from ..scene.case import Case, Click
from ..scene.display import show_uncertainty
from ..scene.picking import Picker
from ..session.session import Session
from .editor import EditorSection
from .requirements import ensure_requirements
from .section import Section

_SENSITIVITY_STEP = 5
# A shortcut would take these keys from the effects: they size the brush, and close a drawn outline.
_KEYS_OF_EFFECTS = {"Paint": "-=", "Erase": "-=", "Smoothing": "-=", "Draw": "A"}


class RefineSection(Section):
    def __init__(self, ui: Any, session: Session, editor: EditorSection) -> None:
        self._editor = editor
        super().__init__(ui, session)

    def connect(self) -> None:
        ui, session = self.ui, self.session
        self._picker = Picker(session.scene)
        self._tools: dict[str, tuple[Any, Click]] = {
            "A": (ui.addButton, clicks.add_lesion),
            "D": (ui.removeButton, clicks.remove_lesion),
            "C": (ui.switchButton, clicks.switch_class),
        }
        self._tool: Click | None = None
        self._case: Case | None = None
        self._entered = self._listening = False
        self.on_click(ui.editButton, self._begin)
        self.on(ui.sensitivitySlider, "valueChanged(int)", self._slide)
        self.on(ui.uncertaintyBox, "toggled(bool)", self._overlay)
        self.on(ui.refineSection, "contentsCollapsed(bool)", lambda: None)
        self.on_click(ui.doubtButton, session.next_doubt)
        self.on_click(ui.startOverButton, self._start_over)
        keys = {
            "N": session.next_doubt,
            "U": ui.uncertaintyBox.toggle,
            "-": partial(self._nudge, -_SENSITIVITY_STEP),
            "=": partial(self._nudge, _SENSITIVITY_STEP),
        }
        for key, (button, tool) in self._tools.items():
            self.on_click(button, partial(self._choose_tool, button, tool))
            keys[key] = partial(self._click_under_mouse, tool)
        self.shortcuts = {key: qt.QShortcut(qt.QKeySequence(key), self._editor.window) for key in keys}
        for key, action in keys.items():
            self.shortcuts[key].enabled = False
            self.on(self.shortcuts[key], "activated()", action)

    def set_entered(self, entered: bool) -> None:
        self._entered = entered
        self._listen()

    def let_go(self) -> None:
        self._put_tool_down()
        self._case = None

    def tick(self) -> None:
        self._enable_keys()
        if not self._tool:
            return
        if ras := self._picker.take_click():
            self._click(self._tool, ras)
        elif not self._picker.is_active or self._editor.effect_name:
            self._put_tool_down()

    def refresh(self) -> None:
        ui, case = self.ui, self.session.case
        if case is not self._case:
            self._put_tool_down()
            self._case = case
            self._overlay()
        revision = case.revision if case else None
        no_draft = self.no_case or (
            "" if revision else "Click Segment to get the model's probabilities; your edits will stay."
        )
        self.block(ui.editButton, self.no_case)
        ui.editButton.visible = ui.refineSection.collapsed
        for widget in (
            ui.sensitivitySlider,
            ui.addButton,
            ui.removeButton,
            ui.switchButton,
            ui.doubtButton,
            ui.uncertaintyBox,
            ui.startOverButton,
        ):
            self.block(widget, no_draft)
        if revision and not ui.sensitivitySlider.sliderDown:
            ui.sensitivitySlider.blockSignals(True)
            ui.sensitivitySlider.value = round(100 * (1 - revision.threshold))
            ui.sensitivitySlider.blockSignals(False)
        self._listen()

    def _listen(self) -> None:
        """Keys act only while their tools are on show."""
        wanted = bool(self._entered and self._case and not self.ui.refineSection.collapsed)
        if wanted == self._listening:
            return
        self._listening = wanted
        self._enable_keys()
        if wanted:
            self._editor.listen(on_escape=self._put_tool_down)
        else:
            self._put_tool_down()
            self._editor.stop_listening()

    def _enable_keys(self) -> None:
        taken = _KEYS_OF_EFFECTS.get(self._editor.effect_name, "")
        for key, shortcut in self.shortcuts.items():
            shortcut.enabled = self._listening and key not in taken

    def _begin(self) -> None:
        self.ui.editButton.clearFocus()
        self.ui.refineSection.collapsed = False

    def _slide(self) -> None:
        self.session.edit(lambda case: case.set_threshold(1 - self.ui.sensitivitySlider.value / 100))

    def _nudge(self, step: int) -> None:
        self.ui.sensitivitySlider.value += step

    def _overlay(self) -> None:
        if self._case:
            show_uncertainty(self._case, self.ui.uncertaintyBox.checked)

    def _start_over(self) -> None:
        if slicer.util.confirmOkCancelDisplay("Discard all your edits of this case, and return to the model's draft?"):
            self.session.edit(Case.start_over)

    def _choose_tool(self, button: Any, tool: Click) -> None:
        wanted = button.checked
        self._put_tool_down()
        if wanted:
            self._editor.put_effect_down()
            self._picker.start()
            self._tool, button.checked = tool, True

    def _put_tool_down(self) -> None:
        self._picker.stop()
        self._tool = None
        for button, _ in self._tools.values():
            button.checked = False

    def _click(self, tool: Click, ras: list[float]) -> None:
        ensure_requirements()
        self.session.edit(lambda case: case.click(tool, ras))

    def _click_under_mouse(self, tool: Click) -> None:
        self._click(tool, self._picker.under_mouse())
