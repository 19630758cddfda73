"""A reader's hands in the real desktop: mouse and key events, sent to Slicer's own widgets."""

import time

import qt
import slicer
import slicer.util
import vtk
from vtk.util import numpy_support

from COVIDSegLib.scene.volumes import volume_of, world_points


class Reader:
    def __init__(self):
        slicer.util.mainWindow().resize(1400, 900)
        slicer.util.selectModule("COVIDSeg")
        self.view = slicer.app.layoutManager().sliceWidget("Red")

    @property
    def panel(self):
        return slicer.modules.COVIDSegWidget.panel

    @property
    def ui(self):
        return self.panel.ui

    @property
    def session(self):
        return self.panel.session

    @property
    def lesion_cm3(self):
        return float(self.ui.volumeTable.item(0, 1).text())

    @property
    def shown_volume(self):
        return self.view.sliceLogic().GetBackgroundLayer().GetVolumeNode()

    def wait(self, done=None, seconds=300):
        """Until the panel is idle, or `done`, and then a few of its ticks more."""
        deadline, calm = time.monotonic() + seconds, 0
        while calm < 15:
            assert time.monotonic() < deadline, self.ui.statusLabel.text
            slicer.app.processEvents()
            time.sleep(0.01)
            calm = calm + 1 if (done() if done else self.session.job is None and not self.panel.retrain.training) else 0
        assert not self.session.failed, self.ui.statusLabel.text

    def add_data(self, path):
        """With the reader that the Add Data dialog proposes."""
        manager = slicer.app.ioManager()
        node = slicer.util.loadNodeFromFile(str(path), manager.fileType(str(path)))
        self.wait()
        return node

    def press(self, name, wait=True):
        button = getattr(self.ui, name)
        assert button.enabled, button.toolTip
        button.click()
        self.wait(None if wait else lambda: True)

    def press_and_choose(self, name, folder):
        """Slicer uses Qt's own folder dialog or the system's, which a script cannot answer."""
        section = {"openFolderButton": "worklist", "exportResultButton": "findings"}[name]
        module = __import__(f"COVIDSegLib.panel.{section}", fromlist=["choose_folder"])
        module.choose_folder = lambda title: str(folder)
        self.press(name)

    def key(self, key):
        slicer.util.mainWindow().activateWindow()
        self.wait(lambda: slicer.util.mainWindow().isActiveWindow, 10)
        target = qt.QApplication.focusWidget() or self.view.sliceView()
        qt.QApplication.sendEvent(target, qt.QKeyEvent(qt.QEvent.KeyPress, key, qt.Qt.NoModifier))
        self.wait()

    def point_at(self, voxel):
        """Go to the voxel's slice, move the mouse to where the view shows it, and return that pixel."""
        volume, node = self.shown_volume, self.view.mrmlSliceNode()
        (ras,) = world_points(volume, volume_of(volume).grid, [voxel])
        node.JumpSliceByOffsetting(*ras)
        self.wait()
        pixel = [round(value) for value in self.view.sliceView().convertRASToXYZ(list(ras))[:2]]
        interactor = self.view.sliceView().interactor()
        interactor.SetEventPosition(*pixel)
        interactor.MouseMoveEvent()
        return pixel

    def click_on(self, voxel):
        pixel = self.point_at(voxel)
        slicer.util.clickAndDrag(self.view, start=pixel, end=pixel, steps=1)
        self.wait()

    def right_click_on(self, voxel):
        pixel = self.point_at(voxel)
        slicer.util.clickAndDrag(self.view, button="Right", start=pixel, end=pixel, steps=1)
        self.wait()

    def turn_wheel(self, forward, shift=False, control=False):
        """One notch, where the mouse is. A QWheelEvent that is made in Python loses its modifiers."""
        interactor = self.view.sliceView().interactor()
        interactor.SetEventInformation(*interactor.GetEventPosition(), control, shift)
        (interactor.MouseWheelForwardEvent if forward else interactor.MouseWheelBackwardEvent)()
        interactor.SetEventInformation(*interactor.GetEventPosition(), False, False)
        self.wait()

    def sit_down(self, name):
        self.ui.readerEdit.text = name
        self.wait()

    def take_brush(self, segment_id):
        self.ui.editor.setCurrentSegmentID(segment_id)
        self.ui.editor.setActiveEffectByName("Paint")
        self.ui.editor.activeEffect().setCommonParameter("BrushDiameterIsRelative", 0)
        self.ui.editor.activeEffect().setCommonParameter("BrushAbsoluteDiameter", 10)
        self.wait()

    def blue_pixels(self):
        """In the view as it is drawn."""
        self.view.sliceView().forceRender()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.view.sliceView().renderWindow())
        capture.Update()
        red, _, blue = numpy_support.vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars()).astype(int).T
        return int((blue > red + 80).sum())

    def mask(self, segment_id):
        return slicer.util.arrayFromSegmentBinaryLabelmap(self.session.case.node, segment_id, self.session.volume) > 0
