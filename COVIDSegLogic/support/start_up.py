"""Shorten the start of a process that only segments."""

import sys

# Each is the importing module, the imported one, and the names that it takes from that.
_UNUSED_IMPORTS = {
    # The rules for tensors that hold no data, which take a quarter of torch's import.
    ("torch", "torch", ("_meta_registrations",)),
    # Only for rotating by any angle.
    ("scipy.ndimage._interpolation", "scipy", ("special",)),
}


def put_off_unused_imports() -> None:
    """Call before torch is imported. Slicer's Python has no lazy imports, so it loads them anyway."""
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(lambda *statement: statement in _UNUSED_IMPORTS)
        sys.set_lazy_imports("all")
