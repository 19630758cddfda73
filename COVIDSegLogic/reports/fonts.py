"""DejaVu Sans, which covers Latin, Greek and Cyrillic."""

from importlib.metadata import distribution
from pathlib import Path


def font_file(*, bold: bool) -> Path:
    """matplotlib's copy, found without importing it, which would take longer than drawing a report."""
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' * bold}.ttf"
    return Path(str(distribution("matplotlib").locate_file(name)))
