"""Install what Slicer lacks, after asking, and leave Slicer's own packages as they are."""

import importlib
import importlib.metadata
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import slicer.util

from COVIDSegLogic.errors import COVIDSegError

from ..scene.worker import uses_own_python

TORCH = "torch>=2.4,<3"
FOR_THE_PANEL = ("filelock>=3.12", "isal>=1.6", "nibabel>=5.2", "pynrrd>=1.0", "safetensors>=0.4")
FOR_THE_WORKER = ("matplotlib>=3.8", TORCH)
BUNDLED = ("highdicom", "numpy", "pillow", "pydicom", "scipy", "simpleitk")


def _installed(name: str) -> str | None:
    try:
        return importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return None


def missing_requirements() -> list[str]:
    from packaging.requirements import Requirement

    wanted = {text: Requirement(text) for text in FOR_THE_PANEL + FOR_THE_WORKER * uses_own_python()}
    return [
        text
        for text, requirement in wanted.items()
        if not (version := _installed(requirement.name))
        or not requirement.specifier.contains(version, prereleases=True)
    ]


def ensure_requirements() -> None:
    if not (missing := missing_requirements()):
        return
    if TORCH in missing and (version := _installed("torch")):
        raise COVIDSegError(
            f"COVIDSeg needs {TORCH}, but Slicer has {version}, which another extension may rely on. "
            "Update it in the PyTorch Utils module, or give the worker another Python under Settings."
        )
    size = "0.3 GB, or about 3 GB with CUDA" if TORCH in missing else "about 30 MB"
    if not slicer.util.confirmOkCancelDisplay(f"COVIDSeg needs to download and install {', '.join(missing)} ({size})."):
        raise COVIDSegError("Nothing was installed. COVIDSeg will ask again when it needs the packages.")
    try:
        with _bundled_packages_held():
            if others := [text for text in missing if text != TORCH]:
                importlib.import_module("slicer.packaging").pip_install(others, requester="COVIDSeg")
            if TORCH in missing:
                _install_torch()
    except (subprocess.CalledProcessError, OSError, RuntimeError) as error:
        raise COVIDSegError(
            "The packages could not be installed; Slicer's Python console has pip's messages. Check the network and "
            "try again, or give the worker another Python under Settings."
        ) from error
    importlib.invalidate_caches()


def _install_torch() -> None:
    try:
        import PyTorchUtils
    except ImportError as error:
        raise COVIDSegError(
            "Install the PyTorch extension in the Extensions Manager and restart Slicer. "
            "It picks the build for your GPU."
        ) from error
    with slicer.util.WaitCursor():
        PyTorchUtils.PyTorchUtilsLogic().installTorch(torchVersionRequirement=TORCH.removeprefix("torch"))


@contextmanager
def _bundled_packages_held() -> Iterator[None]:
    """Through pip's environment, because the PyTorch extension takes no constraints."""
    before = os.environ.get("PIP_CONSTRAINT", "")
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder) / "constraints.txt"
        constraints.write_text("".join(f"{name}=={version}\n" for name in BUNDLED if (version := _installed(name))))
        os.environ["PIP_CONSTRAINT"] = f"{before} {constraints.as_uri()}".strip()
        try:
            yield
        finally:
            os.environ["PIP_CONSTRAINT"] = before
