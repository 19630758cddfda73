"""A Slicer that lacks packages. pip is real, and sees only wheels that the tests make."""

import os
import platform
import subprocess
import sys
import tomllib
import types
import zipfile

import pytest
import slicer.util

from COVIDSegLib.session.worker import shared_worker

from ..real_data import ROOT


def write_wheel(folder, name, version, needs=()):
    record = f"{name}-{version}.dist-info"
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {n}" for n in needs)]
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{record}/METADATA", "\n".join(lines))
        wheel.writestr(f"{record}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{record}/RECORD", "")


@pytest.fixture
def requirements(application):
    from COVIDSegLib.panel import requirements

    return requirements


@pytest.fixture
def asked(monkeypatch):
    """The questions put to the reader, who agrees."""
    questions = []
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text: not questions.append(text))
    return questions


@pytest.fixture
def site(requirements, tmp_path, monkeypatch):
    """The panel also needs `small`, which pip puts in this folder."""
    (folder := tmp_path / "site").mkdir()

    def pip_install(wanted, requester):
        options = ["--quiet", "--no-index", "--find-links", tmp_path, "--target", folder]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *wanted], check=True)

    monkeypatch.setitem(sys.modules, "slicer.packaging", types.SimpleNamespace(pip_install=pip_install))
    monkeypatch.setattr(requirements, "FOR_THE_PANEL", ("small>=1",))
    monkeypatch.syspath_prepend(folder)
    return folder


@pytest.fixture
def torch_version(requirements, monkeypatch):
    versions, installed = {"torch": None}, requirements._installed
    monkeypatch.setattr(requirements, "_installed", lambda name: versions.get(name, installed(name)))
    return versions


def test_the_module_opens_with_only_slicers_own_packages(tmp_path):
    script = """
import importlib.metadata, sys
absent = {"filelock", "isal", "matplotlib", "nibabel", "nrrd", "pynrrd", "rich", "safetensors", "torch", "typer"}
absent |= {"jinja2", "pynetdicom", "reportlab"}
sys.modules.update(dict.fromkeys(absent))
version = importlib.metadata.version
importlib.metadata.version = lambda name: version(name + "-absent" * (name in absent))
sys.path.append("COVIDSegExtension")
from Testing.desktop.application import Desk, start_application
from Testing.desktop.scene import start_scene
kept = start_application(sys.argv[1]), start_scene()
desk = Desk()
desk.wait()
print(desk.ui.statusLabel.text)
desk.close()
"""
    done = subprocess.run(
        [sys.executable, "-c", script, tmp_path], cwd=ROOT, capture_output=True, text=True, check=False
    )
    assert "torch (about 0.3 GB" in done.stdout, done.stderr


def test_segment_asks_installs_and_goes_on(site, asked, desk, chest, tmp_path):
    write_wheel(tmp_path, "small", "1.0")
    desk.wait()
    assert "will ask to install small" in desk.ui.statusLabel.text
    desk.segment()
    desk.segment()
    assert asked == ["COVIDSeg needs to download and install small (under 30 MB)."]
    assert desk.lesion_cm3 > 0


def test_declining_installs_nothing(site, desk, chest, tmp_path, monkeypatch):
    write_wheel(tmp_path, "small", "1.0")
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text: False)
    desk.press("segmentButton")
    assert "Nothing was installed" in desk.ui.statusLabel.text
    assert not any(site.iterdir())


@pytest.mark.parametrize("own", ["numpy", "packaging"])
def test_pip_fails_rather_than_change_a_package_that_slicer_has(site, asked, desk, chest, tmp_path, own):
    write_wheel(tmp_path, "small", "1.0", [f"{own}<1"])
    write_wheel(tmp_path, own, "0.9")
    before = os.environ.get("PIP_CONSTRAINT", "")
    desk.press("segmentButton")
    assert "could not be installed" in desk.ui.statusLabel.text
    assert not any(site.iterdir())
    assert os.environ["PIP_CONSTRAINT"] == before
    assert desk.ui.segmentButton.enabled


def test_torch_is_installed_behind_a_dialog_with_pip_and_setuptools_free_to_change(
    site, torch_version, asked, desk, chest, tmp_path, monkeypatch
):
    import qt

    # What the real ones ask for, and Slicer 5.12 does not have.
    write_wheel(tmp_path, "light_the_torch", "0.8.1", ["pip<26.1", "setuptools<82"])
    for name, version in (("small", "1.0"), ("pip", "26.0"), ("setuptools", "81.0")):
        write_wheel(tmp_path, name, version)

    def execute(module, arguments):
        assert "Installing torch" in qt.QApplication.activeModalWidget().labelText
        assert (module, arguments) == ("light_the_torch", ["install", "torch>=2.4,<3"])
        assert (site / "light_the_torch-0.8.1.dist-info").is_dir()
        torch_version["torch"] = "2.4"

    monkeypatch.setattr(slicer.util, "executePythonModule", execute)
    desk.segment()
    assert "3 GB for an NVIDIA GPU" in asked[0]
    assert not qt.QApplication.activeModalWidget()


def test_where_pytorchs_server_is_blocked_torch_comes_from_pips_own_index(
    site, torch_version, asked, requirements, tmp_path, monkeypatch
):
    for name, version in (("small", "1.0"), ("light_the_torch", "0.8.1"), ("torch", "2.9")):
        write_wheel(tmp_path, name, version)
    monkeypatch.setattr(slicer.util, "executePythonModule", lambda module, arguments: None)
    requirements.ensure_requirements()
    assert (site / "torch-2.9.dist-info").is_dir()


def test_on_macos_another_python_is_asked_to_run_natively(desk, chest, tmp_path, monkeypatch):
    from COVIDSegLib.session import worker

    (arch := tmp_path / "arch").write_text(f'#!/bin/sh\necho "$1 $2" > "{tmp_path}/asked"\nshift 2\nexec "$@"\n')
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    for script in (arch, python):
        script.chmod(0o755)
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(worker, "_NATIVE_ON_MACOS", (str(arch), *worker._NATIVE_ON_MACOS[1:]))
    desk.set_python(python)
    desk.segment()
    assert (tmp_path / "asked").read_text() == "-arm64 -x86_64\n"


def test_another_extensions_old_torch_is_left_alone_and_another_python_serves(
    torch_version, asked, desk, chest, tmp_path
):
    torch_version["torch"] = "2.1.2"
    desk.press("segmentButton")
    assert "Slicer has 2.1.2" in desk.ui.statusLabel.text
    (python := tmp_path / "my python é").write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    python.chmod(0o755)
    # As Windows' "Copy as path" gives it.
    desk.set_python(f' "{python}"')
    desk.segment()
    assert not asked


def test_slicer_under_rosetta_is_sent_to_another_python(torch_version, asked, desk, chest, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    desk.press("segmentButton")
    assert "on macOS" in desk.ui.statusLabel.text
    assert not asked


@pytest.mark.parametrize("error", ["ImportError('libcudnn.so.9')", "OSError(126, 'Error loading fbgemm.dll')"])
def test_a_broken_torch_is_named_and_the_next_run_works_once_it_is_mended(scene, chest, tmp_path, monkeypatch, error):
    import COVIDSegLib
    from COVIDSegLogic.support.errors import COVIDSegError

    shared_worker().stop()
    (tmp_path / "torch.py").write_text(f"raise {error}")
    with monkeypatch.context() as broken:
        broken.setenv("PYTHONPATH", str(tmp_path))
        with pytest.raises(COVIDSegError, match="missing or broken.*(libcudnn|fbgemm)"):
            COVIDSegLib.segment_volume(chest)
    assert COVIDSegLib.segment_volume(chest)


def test_slicer_installs_what_the_package_needs(requirements):
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    in_slicer = ("highdicom", "numpy", "pillow", "pydicom", "scipy", "SimpleITK")
    lacking = {text for text in needed if not text.startswith((*in_slicer, "rich", "typer"))}
    assert lacking == {*requirements.FOR_THE_PANEL, *requirements.FOR_THE_WORKER}
