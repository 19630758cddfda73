"""How long each action in the panel takes on a 512×512×301 scan, until the table shows its result."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from COVIDSegLib.scene.volumes import volume_of, world_points

from ..desktop.application import Desk, start_application
from ..desktop.scene import load_volume, start_scene, voxels
from ..desktop.widgets import brush
from ..real_data import unpack


def report(name, action, prepare=lambda number: None, repeats=5):
    seconds = []
    for number in range(repeats):
        prepare(number)
        start = time.perf_counter()
        action(number)
        desk.wait()
        seconds.append(time.perf_counter() - start)
        assert not desk.session.failed, desk.session.message
    print(f"{name}: median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s")


def aim(at_lesion):
    def point(_):
        labels = desk.session.labels
        found = np.flatnonzero((labels.lungs > 0) & ((labels.lesion > 0) == at_lesion))
        voxel = np.unravel_index(random.choice(found), labels.grid.shape)
        scene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionRAS(
            world_points(volume, volume_of(volume).grid, [voxel])[0]
        )

    return point


def key(name):
    return lambda _: desk.panel.refine.shortcuts[name].activated.emit()


def open_worklist(_):
    import qt

    qt.QFileDialog.getExistingDirectory = lambda *_: str(folder / "volumes")
    desk.press("openFolderButton")


def paint(number):
    brush(desk.ui.editor, "ground-glass", np.s_[150 + number : 153 + number, 200:230, 120:150])


with tempfile.TemporaryDirectory() as name:
    folder, random = Path(name), np.random.default_rng(0)
    unpack(folder, "coronacases_010")
    application, scene = start_application(folder), start_scene()
    volume = load_volume(folder / "volumes" / "coronacases_010" / "ct.nii.gz")
    desk = Desk()
    node = desk.segment()
    desk.press("editButton")
    report("Segment, warm worker", lambda _: desk.segment())
    report("Table after a stroke", lambda _: None, paint)
    report("Undo", lambda _: desk.ui.editor.undo())
    report("Redo", lambda _: desk.ui.editor.redo())
    report("Slider", lambda number: desk.slide(30 + 9 * number))
    report("Add", key("A"), aim(False), 9)
    report("Remove", key("D"), aim(True), 9)
    report("Switch class", key("C"), aim(True), 9)
    report("Next doubtful region", key("N"))
    names = ("ground-glass", "consolidation", "left-lung", "right-lung")
    report(
        "For comparison, reading the segments with slicer.util",
        lambda _: [voxels(node, name, volume) for name in names],
    )
    report("Open a new worklist case", open_worklist, repeats=1)
    report(
        "Save a worklist case",
        lambda _: desk.panel.worklist.reading.save(),
        lambda number: (paint(number), desk.wait()),
    )
    desk.close()
