"""Stand-ins for Slicer's own widgets. They have only members that the real headers have, and real logic underneath."""

import shiboken6
import slicer
from PySide6.QtCore import Property, Signal
from PySide6.QtWidgets import QComboBox, QLabel, QToolButton, QVBoxLayout, QWidget

from COVIDSegLib.scene.volumes import image_array


def stored(kind, name, default):
    return Property(
        kind,
        lambda self: self.__dict__.get(f"_{name}", default),
        lambda self, value: self.__dict__.update({f"_{name}": value}),
    )


class ctkCollapsibleButton(QWidget):
    contentsCollapsed = Signal(bool)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._header, self._collapsed, self._hidden = QToolButton(self), False, []
        self._header.setAutoRaise(True)
        self._text = ""
        self.setContentsMargins(0, 24, 0, 0)

    def _set_text(self, text):
        self._text = text
        self._header.setText(f"{'▸' if self._collapsed else '▾'} {text}")
        self._header.adjustSize()

    def _set_collapsed(self, collapsed):
        self._collapsed = collapsed
        self.setMinimumHeight(24 if collapsed else 0)
        self.setMaximumHeight(24 if collapsed else 10_000)
        self._set_text(self._text)
        self.contentsCollapsed.emit(collapsed)

    text = Property(str, lambda self: self._text, _set_text)
    collapsed = Property(bool, lambda self: self._collapsed, _set_collapsed)


class qMRMLNodeComboBox(QWidget):
    nodeActivated = Signal(object)
    nodeTypes = stored("QStringList", "nodeTypes", [])
    noneDisplay = stored(str, "noneDisplay", "None")
    noneEnabled = stored(bool, "noneEnabled", False)
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)
    selectNodeUponCreation = stored(bool, "selectNodeUponCreation", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = self._chosen = None
        self._box = QComboBox()
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        self._scene = scene

    def currentNode(self):
        nodes = [node for node in self._scene.GetNodes() if node.GetClassName() in self.nodeTypes]
        if self._chosen not in nodes:
            self.setCurrentNode(nodes[0] if nodes and not self.noneEnabled else None)
        return self._chosen

    def setCurrentNode(self, node):
        self._chosen = node
        self._box.clear()
        self._box.addItem(node.GetName() if node else self.noneDisplay)


class Effect:
    def __init__(self, name, logic):
        self.name, self.modifierLabelmap = name, logic.GetModifierLabelmap


class qMRMLSegmentEditorWidget(QWidget):
    segmentationNodeSelectorVisible = stored(bool, "segmentationNodeSelectorVisible", True)
    sourceVolumeNodeSelectorVisible = stored(bool, "sourceVolumeNodeSelectorVisible", True)
    switchToSegmentationsButtonVisible = stored(bool, "switchToSegmentationsButtonVisible", True)
    specifyGeometryButtonVisible = stored(bool, "specifyGeometryButtonVisible", True)
    addRemoveSegmentButtonsVisible = stored(bool, "addRemoveSegmentButtonsVisible", True)
    autoShowSourceVolumeNode = stored(bool, "autoShowSourceVolumeNode", True)
    maximumNumberOfUndoStates = stored(int, "maximumNumberOfUndoStates", 5)

    def __init__(self, parent=None):
        super().__init__(parent)
        QVBoxLayout(self).addWidget(QLabel("[ Slicer's Segment Editor ]"))
        self._logic = slicer.vtkSlicerSegmentEditorLogic()
        self._logic.SetSegmentationHistory(slicer.vtkSegmentationHistory())
        self._effect = self._escape = None

    def setMRMLSegmentEditorNode(self, node):
        self._logic.SetSegmentEditorNode(node)

    def setMRMLScene(self, scene):
        assert self._logic.GetSegmentEditorNode(), "the editor needs its node before the scene"
        self._logic.SetMRMLScene(scene)
        self._logic.SetMaximumNumberOfUndoStates(self.maximumNumberOfUndoStates)

    def setSegmentationNode(self, node):
        self._logic.SetSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        assert self._logic.GetSegmentationNode(), "the editor needs the segmentation before the volume"
        self._logic.SetSourceVolumeNode(node)

    def setCurrentSegmentID(self, identifier):
        self._logic.SetCurrentSegmentID(identifier)

    def currentSegmentID(self):
        return self._logic.GetCurrentSegmentID()

    def activeEffect(self):
        return self._effect

    def setActiveEffect(self, effect):
        self._effect = effect

    def setActiveEffectByName(self, name):
        self._effect = Effect(name, self._logic)

    def saveStateForUndo(self):
        self._logic.SaveStateForUndo()

    def undo(self):
        self._logic.Undo()

    def redo(self):
        self._logic.Redo()

    def installKeyboardShortcuts(self, parent):
        import qt

        self.uninstallKeyboardShortcuts()
        self._escape = qt.QShortcut(qt.QKeySequence("Esc"), parent)
        self._escape.connect("activated()", lambda: self.setActiveEffect(None))

    def uninstallKeyboardShortcuts(self):
        if self._escape:
            shiboken6.delete(self._escape)
        self._escape = None

    def removeViewObservations(self):
        """There are no views."""

    def updateWidgetFromMRML(self):
        """There is nothing to draw."""


def brush(editor, segment_id, box, effect="Paint", put_down=True):
    """One stroke, by the same calls to the editor's logic as qSlicerSegmentEditorPaintEffect::paintApply."""
    logic = editor._logic
    editor.setCurrentSegmentID(segment_id)
    editor.setActiveEffectByName(effect)
    assert logic.UpdateReferenceGeometryImage()
    assert logic.ResetModifierLabelmapToDefault()
    stroke = logic.GetModifierLabelmap()
    image_array(stroke)[box] = 1
    stroke.Modified()
    logic.SaveStateForUndo()
    mode = logic.ModificationModeAdd if effect == "Paint" else logic.ModificationModeRemove
    extent = [int(end) for side in reversed(box) for end in (side.start, side.stop - 1)]
    logic.ModifySegmentByLabelmap(logic.GetSegmentationNode(), segment_id, stroke, mode, extent, False, False)
    if put_down:
        editor.setActiveEffect(None)
