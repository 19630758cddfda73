"""Install what Slicer lacks, after asking, and leave the packages that it has as they are."""

import importlib
import importlib.metadata
import os
import platform
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import qt
import slicer.util
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from COVIDSegLogic.support.errors import COVIDSegError

from ..session.worker import shared_worker, uses_own_python

TORCH = "torch>=2.4,<3"
FOR_THE_PANEL = ("filelock>=4.7", "isal>=1.9.1", "nibabel>=5.5", "pynrrd>=1.1.4", "safetensors>=0.8")
FOR_THE_WORKER = ("jinja2>=3.1.6", "matplotlib>=3.11.2", "pynetdicom>=3.0.4", "reportlab>=5.1", TORCH)
# It finds the build of torch that fits the GPU's driver.
_TORCH_INSTALLER = "light-the-torch>=0.8.1"
# light-the-torch and torch each want other versions of these than Slicer has. They only install packages.
_BUILD_TOOLS = ("pip", "setuptools")
_OTHER_PYTHON = "give the worker another Python under Settings"


def _installed(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def missing_requirements() -> list[str]:
    wanted = {text: Requirement(text) for text in FOR_THE_PANEL + FOR_THE_WORKER * uses_own_python()}
    return [
        text
        for text, requirement in wanted.items()
        if not (version := _installed(requirement.name))
        or not requirement.specifier.contains(version, prereleases=True)
    ]


def in_words(missing: list[str]) -> str:
    size = "about 0.3 GB, or 3 GB for an NVIDIA GPU" if TORCH in missing else "under 30 MB"
    return f"{', '.join(Requirement(text).name for text in missing)} ({size})"


def ensure_requirements() -> None:
    if not (missing := missing_requirements()):
        return
    if TORCH in missing:
        _check_torch_can_be_had()
    if not slicer.util.confirmOkCancelDisplay(f"COVIDSeg needs to download and install {in_words(missing)}."):
        raise COVIDSegError("Nothing was installed. COVIDSeg will ask again when it needs the packages.")
    # On Windows, pip cannot replace a library that a process has loaded.
    shared_worker().stop()
    packages = [_TORCH_INSTALLER if text == TORCH else text for text in missing]
    try:
        with _packages_held(but=[*_BUILD_TOOLS, *(Requirement(text).name for text in missing + packages)]):
            _pip_install(packages)
            if TORCH in missing:
                _install_torch_for_the_gpu()
            # That needs PyTorch's own server, which a hospital may block, and it fails without an exit code.
            if TORCH in missing_requirements():
                _pip_install([TORCH])
    except (subprocess.CalledProcessError, ImportError, OSError, RuntimeError) as error:
        raise COVIDSegError(
            "The packages could not be installed; Slicer's Python console has pip's messages. Check the network and "
            f"try again, or {_OTHER_PYTHON}."
        ) from error
    finally:
        importlib.invalidate_caches()


def _check_torch_can_be_had() -> None:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        raise COVIDSegError(f"No {TORCH} is built for Slicer's Python on macOS. Please {_OTHER_PYTHON}.")
    if version := _installed("torch"):
        raise COVIDSegError(
            f"COVIDSeg needs {TORCH}, but Slicer has {version}, which another extension may rely on. "
            f"Update it in the PyTorch Utils module, or {_OTHER_PYTHON}."
        )


def _pip_install(packages: list[str]) -> None:
    importlib.import_module("slicer.packaging").pip_install(packages, requester="COVIDSeg")


def _install_torch_for_the_gpu() -> None:
    """Not through the PyTorch extension: it imports torch into Slicer, which then locks its files on Windows."""
    # There is no progress to show, but Slicer draws after each line that pip prints.
    dialog = slicer.util.createProgressDialog(
        maximum=0, windowTitle="COVIDSeg", labelText="Installing torch. This takes some minutes."
    )
    dialog.setCancelButton(None)
    dialog.modal = True
    dialog.show()
    qt.QApplication.processEvents()
    try:
        slicer.util.executePythonModule("light_the_torch", ["install", TORCH])
    finally:
        dialog.close()
        importlib.invalidate_caches()


@contextmanager
def _packages_held(but: Collection[str]) -> Iterator[None]:
    """Through pip's environment, which both installers read."""
    names = {canonicalize_name(found.name) for found in importlib.metadata.distributions() if found.name}
    held = sorted(names - set(map(canonicalize_name, but)))
    before = os.environ.get("PIP_CONSTRAINT", "")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("".join(f"{name}=={_installed(name)}\n" for name in held), encoding="utf-8")
        os.environ["PIP_CONSTRAINT"] = f"{before} {constraints.as_uri()}".strip()
        try:
            yield
        finally:
            os.environ["PIP_CONSTRAINT"] = before
