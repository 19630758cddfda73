"""Tiny scans, a rule in place of the network, and kills at a chosen moment: for tests of what is stored."""

import csv
import itertools
import json
import os
import sys
import types

import nrrd
import numpy as np

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.boxes import full_box
from COVIDSegLogic.imaging.volume import Grid
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.labels import Source

FORK_WARNING = "ignore:.*use of fork:DeprecationWarning"
GRID = Grid.axial((8, 24, 24), (20, 12, 12))
_CHANGES_ON_DISK = {"os.rename", "os.remove", "os.mkdir", "os.rmdir", "shutil.copyfile"}


def write_patient(path, patient):
    """Every patient's file has the same grid, size and time, and a lesion of its own size."""
    hu = np.zeros(GRID.shape, np.int16)
    hu[1:7, 4:20, 3:11] = hu[1:7, 4:20, 13:21] = -850
    hu[2:4, 5 : 7 + patient, 4:8] = -450
    path.parent.mkdir(parents=True, exist_ok=True)
    header = {"space": "LPS", "space directions": GRID.ijk_to_lps[:3, :3], "encoding": "raw"}
    nrrd.write(str(path), hu, header, index_order="C")
    os.utime(path, (0, 0))
    return path


def segment_by_rule(scan, device, progress):
    lungs = np.where(np.arange(24) > 11, 1, 2) * (scan.array < -400)
    packed = (np.where(scan.array == -450, 255 << 8, 0) | 1 << 2 | lungs).astype(np.uint16)
    source = Source("default", engine.models()["default"].weights_sha256)
    draft, labels = Draft(packed, full_box(packed.shape), scan.grid, source).with_labels_digest()
    return types.SimpleNamespace(draft=draft, labels=labels, device="cpu", notices=[])


def killed(work, moment):
    """Run `work` in a child that dies just before its change on disk with this number. False if it ended first."""
    if not (child := os.fork()):
        changes = itertools.count()
        sys.addaudithook(lambda event, _: event in _CHANGES_ON_DISK and next(changes) == moment and os._exit(9))
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, 9)
    return bool(status)


def volumes_shown_in(folder):
    """The lesion volume in measurements.json and measurements.csv, where they exist."""
    shown = [json.loads(path.read_text())["lesion_cm3"] for path in folder.glob("measurements.json")]
    for path in folder.glob("measurements.csv"):
        shown += [float(row["lesion_cm3"]) for row in csv.DictReader(path.read_text("utf-8-sig").splitlines())]
    return shown
