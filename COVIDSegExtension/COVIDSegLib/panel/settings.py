"""Keep what the user chose from one start of Slicer to the next."""

from typing import Any

import qt


def remember(widget: Any, key: str, name: str = "text", signal: str = "textChanged(QString)") -> None:
    """`name` is the widget's property: a text, a number or a tick. A choice that is no longer offered is ignored."""
    key = f"COVIDSeg/{key}"
    kind = type(getattr(widget, name))
    if stored := qt.QSettings().value(key, ""):
        setattr(widget, name, stored == "True" if kind is bool else kind(stored))
    widget.connect(signal, lambda *_: qt.QSettings().setValue(key, str(getattr(widget, name))))
