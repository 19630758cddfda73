"""Shorten the start of a process that only segments."""

import sys

_SHAPE_RULES = "_meta_registrations"


def skip_torchs_shape_rules() -> None:
    """Call before torch is imported. Registering its rules for tensors that hold no data takes a quarter of that
    import, and running a network uses none of them. Slicer's Python has no lazy imports, so it loads them anyway."""
    if sys.version_info >= (3, 15):
        sys.set_lazy_imports_filter(_is_import_of_shape_rules)
        sys.set_lazy_imports("all")


def _is_import_of_shape_rules(importer: str, module: str, names: tuple[str, ...] | None) -> bool:
    return importer == module == "torch" and names == (_SHAPE_RULES,)
