"""How long each action in the panel takes, until the table shows its result, at 30, 301 and 800 slices."""

import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from COVIDSegLib.scene.volumes import fill_volume, world_points
from COVIDSegLib.session.session import UNDO_COPY_AFTER_SECONDS
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan

from ..desktop.application import Desk, start_application
from ..desktop.scene import start_scene, voxels
from ..desktop.widgets import brush
from ..real_data import unpack
from .sizes import small_and_large


def look_at_the_result(desk):
    """As a reader does between actions. Gives the seconds for which Slicer is then busy with its copy for Undo."""
    time.sleep(UNDO_COPY_AFTER_SECONDS)
    start = time.perf_counter()
    desk.session.tick()
    return time.perf_counter() - start


def report(desk, name, action, prepare=lambda number: None, repeats=5):
    seconds, pauses = [], []
    for number in range(repeats):
        prepare(number)
        start = time.perf_counter()
        action(number)
        desk.wait()
        seconds.append(time.perf_counter() - start)
        assert not desk.session.failed, desk.session.message
        pauses.append(look_at_the_result(desk))
    median, pause = statistics.median(seconds), statistics.median(pauses)
    print(f"  {name}: median {median:.2f} s, worst {max(seconds):.2f} s; busy afterwards {pause:.2f} s", flush=True)


def aim(session, at_lesion, _):
    labels = session.labels
    found = np.flatnonzero((labels.lungs > 0) & ((labels.lesion > 0) == at_lesion))
    (point,) = world_points(session.volume, labels.grid, [np.unravel_index(random.choice(found), labels.grid.shape)])
    session.scene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionRAS(point)


def aim_at_lung(session, at_lung, _):
    """Near the lungs' edge, where their errors are."""
    labels = session.labels
    rows = np.argwhere(labels.lungs[:, :, ::8].any(axis=2))
    number, row = rows[random.integers(len(rows))]
    column = np.flatnonzero(labels.lungs[number, row])[0] - (0 if at_lung else 3)
    (point,) = world_points(session.volume, labels.grid, [(number, row, column)])
    session.scene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionRAS(point)


def draw_loop(desk, _):
    """A square of 40 mm round some lesion."""
    labels, scene = desk.session.labels, desk.session.scene
    centre = np.unravel_index(random.choice(np.flatnonzero(labels.lesion)), labels.grid.shape)
    corners = centre + np.array([(0, -20, -20), (0, -20, 20), (0, 20, 20), (0, 20, -20)]) / labels.grid.spacing
    desk.press("removeLoopButton")
    loop = scene.GetNodeByID(scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode").GetActivePlaceNodeID())
    for point in world_points(desk.session.volume, labels.grid, corners):
        loop.AddControlPointWorld(point)


def leave_place_mode(scene):
    scene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode").SwitchToViewTransformMode()


def three_copies(scan, folder):
    (folder / "scans").mkdir()
    for name in "abc":
        write_nrrd(folder / "scans" / f"{name}.nrrd", scan.grid, [scan.array])
    return folder / "scans"


def time_everything(scene, path, folder):
    import qt

    volume, scan = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"), read_scan(path).volume
    fill_volume(volume, scan)
    print(len(scan.array), "slices")
    desk = Desk()
    node, timed = desk.segment(), partial(report, desk)

    def key(name):
        return lambda _: desk.panel.refine.shortcuts[name].activated.emit()

    def press(button, chosen=folder):
        qt.QFileDialog.getExistingDirectory = lambda *_: str(chosen)
        return lambda _: desk.press(button)

    def paint(number):
        middle = len(scan.array) // 2 + number
        brush(desk.ui.editor, "ground-glass", np.s_[middle : middle + 3, 200:230, 120:150])

    desk.press("editButton")
    desk.ui.aloneBox.checked = True
    desk.ui.readerEdit.text, desk.ui.datasetEdit.text = "Reader", str(folder / "set")
    timed("Segment, warm worker", lambda _: desk.segment(), repeats=3)
    timed("Table after a stroke", lambda _: None, paint)
    timed("Undo", lambda _: desk.ui.editor.undo())
    timed("Redo", lambda _: desk.ui.editor.redo())
    timed("Slider", lambda number: desk.slide(30 + 9 * number))
    for name, letter in (("Add", "A"), ("Remove", "D")):
        timed(name, key(letter), partial(aim, desk.session, letter != "A"))
    timed("Remove on this slice", key("S"), partial(aim, desk.session, True))
    desk.press("removeButton")
    timed("Preview of Remove", lambda _: desk.panel.tick(), partial(aim, desk.session, True))
    desk.press("removeButton")
    timed("Loop", lambda _: leave_place_mode(scene), partial(draw_loop, desk))
    desk.press("lungsBox")
    timed("Remove lung", key("D"), partial(aim_at_lung, desk.session, True))
    timed("Add lung", key("A"), partial(aim_at_lung, desk.session, False))
    desk.press("lungsBox")
    timed("Switch class", key("C"), partial(aim, desk.session, True))
    desk.session.edit(lambda case: case.start_over())
    timed("Next doubtful region", key("N"))
    timed("Sign off", press("signButton"), repeats=3)
    timed("List regions and lesions", press("detailsButton"), repeats=1)
    timed("Export with the report", press("exportResultButton"), repeats=1)
    timed("Compare", press("compareButton", folder / "covidseg-1"), repeats=1)
    timed("Add to training set", press("addCaseButton"), repeats=1)
    names = ("ground-glass", "consolidation", "left-lung", "right-lung")
    timed(
        "Peer: only reading the segments with slicer.util",
        lambda _: [voxels(node, n, volume) for n in names],
        repeats=1,
    )
    timed("Open a new worklist case", press("openFolderButton", three_copies(scan, folder)), repeats=1)
    reading, edit = desk.panel.worklist.reading, lambda number: (paint(number), desk.wait())
    desk.wait(lambda: reading._ahead and reading._ahead[1].finished)
    timed("Next, to a case that was segmented ahead", press("nextButton"), repeats=1)
    timed(
        "Slicer's pause as a save begins",
        lambda _: reading._open.start_saving(),
        lambda n: (reading.save(), edit(n)),
        3,
    )
    desk.wait(lambda: reading._ahead[1].finished and reading._ahead[0] == 2)
    timed("Next, with edits still to save", press("nextButton"), lambda _: (reading.save(), edit(5)), repeats=1)
    desk.close()
    scene.Clear(0)


with tempfile.TemporaryDirectory() as name:
    root, random = Path(name), np.random.default_rng(0)
    unpack(root / "middle", "coronacases_010")
    small, large = small_and_large(root).values()
    (root / "small").mkdir()
    scans = (small.rename(root / "small" / "series"), root / "middle" / "volumes" / "coronacases_010", large)
    os.environ["COVIDSEG_HOME"] = name
    application, mrml = start_application(root), start_scene()
    for scan_path in scans:
        time_everything(mrml, scan_path, Path(tempfile.mkdtemp(dir=root)))
