import sys

import pytest
import vtk

from COVIDSegLib.session.worker import shared_worker

from ..desktop.application import Desk, start_application
from ..desktop.scene import load_volume, start_scene


@pytest.fixture(scope="session")
def application(tmp_path_factory):
    return start_application(tmp_path_factory.mktemp("settings")), start_scene()


@pytest.fixture
def scene(application, monkeypatch):
    """Qt and VTK swallow errors in callbacks, so they are gathered here and fail the test."""
    import qt

    raised = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: raised.append(error))
    log = vtk.vtkStringOutputWindow()
    vtk.vtkOutputWindow.SetInstance(log)
    yield application[1]
    shared_worker().stop()
    application[1].Clear(0)
    qt.QSettings().clear()
    if raised:
        raise raised[0]
    # Slicer logs this whenever it reads a scene whose views are turned to an oblique scan.
    entries = [entry for entry in log.GetOutput().split("\n\n") if "preset name: Reformat" not in entry]
    assert [entry for entry in entries if "ERROR" in entry] == []


@pytest.fixture
def desk(scene):
    opened = Desk()
    yield opened
    opened.close()


@pytest.fixture
def chest(scene, phantom_file):
    return load_volume(phantom_file)


@pytest.fixture
def choose_folder(monkeypatch):
    """Answers the next folder dialogs."""
    import qt

    return lambda folder: monkeypatch.setattr(
        qt.QFileDialog, "getExistingDirectory", lambda *_: str(folder), raising=False
    )
