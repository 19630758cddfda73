"""The panel's layout, keys and settings."""

import pytest
import slicer.util

from ..desktop.application import Desk
from ..desktop.widgets import brush
from .test_refining import FAR_AWAY


def test_nothing_moves_when_a_run_starts_or_a_message_comes(desk, chest):
    desk.segment(chest)
    desk.press("editButton")

    def places():
        import qt

        qt.QApplication.processEvents()
        widgets = (desk.ui.segmentButton, desk.ui.cancelButton, desk.ui.messageArea, desk.ui.addButton)
        return [(widget.mapTo(desk.window, widget.rect.topLeft()), widget.size) for widget in widgets]

    before = places()
    desk.press("segmentButton", wait=False)
    assert places() == before
    desk.wait()
    brush(desk.ui.editor, "consolidation", FAR_AWAY)
    desk.wait()
    desk.session.say("A long message. " * 40)
    desk.wait()
    assert desk.ui.cautionLabel.text
    assert places() == before


def test_escape_puts_a_tool_down(desk, chest):
    desk.segment(chest)
    desk.press("editButton")
    desk.press("addButton")
    desk.ui.editor._escape.activated.emit()
    assert not desk.ui.addButton.checked
    assert desk.session.scene.GetNumberOfNodesByClass("vtkMRMLMarkupsFiducialNode") == 0


def test_deleting_a_segment_asks_first_and_can_be_undone(desk, chest, monkeypatch):
    desk.segment(chest)
    desk.press("editButton")
    whole = desk.table()
    for agreed in (False, True):
        monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text, agreed=agreed, **_: agreed)
        desk.press("deleteSegmentButton")
        assert (desk.table() != whole) == agreed
    desk.ui.editor.undo()
    desk.wait()
    assert desk.table() == whole
    desk.press("newSegmentButton")
    assert desk.session.case.node.GetSegmentation().GetNthSegmentID(9) == desk.ui.editor.currentSegmentID()


@pytest.mark.parametrize(("typed", "keeps_the_keyboard"), [("Dana", False), ("", True)])
def test_turning_to_a_view_ends_typing_but_not_before_it_began(desk, scene, monkeypatch, typed, keeps_the_keyboard):
    import qt

    pointer = qt.QPoint(0, 0)
    monkeypatch.setattr(qt, "QCursor", type("QCursor", (), {"pos": lambda: pointer}))
    desk.ui.reviewSection.collapsed = False
    desk.ui.readerEdit.setFocus()
    desk.wait(desk.ui.readerEdit.hasFocus, 10)
    desk.ui.readerEdit.text = typed
    desk.wait()
    pointer.setX(300)
    scene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionRAS([0, 0, 0])
    desk.wait()
    assert desk.ui.readerEdit.hasFocus() == keeps_the_keyboard


def test_settings_are_remembered_between_starts(scene):
    first = Desk()
    ui = first.ui
    ui.readerEdit.text, ui.deviceSelector.currentText, ui.minutesBox.value = "Doe, Jane é", "CPU", 12.5
    ui.reportBox.checked, ui.csvBox.checked = False, True
    ui.modelSelector.currentText = "unet"
    ui.modelSelector.activated.emit(ui.modelSelector.currentIndex)
    first.close()
    second = Desk()
    second.close()
    ui, session = second.ui, second.session
    assert (session.reader, session.device, session.model, ui.minutesBox.value) == ("Doe, Jane é", "cpu", "unet", 12.5)
    assert (ui.reportBox.checked, ui.csvBox.checked, ui.niftiBox.checked) == (False, True, False)
