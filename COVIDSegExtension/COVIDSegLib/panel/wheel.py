"""Shift with the mouse wheel over a slice view. It sizes Slicer's brush too, and the views have no use for it."""

from typing import Any

import slicer
import slicer.util

_STEPS = {"MouseWheelForwardEvent": 1, "MouseWheelBackwardEvent": -1}


class Wheel:
    def __init__(self) -> None:
        self._steps = 0
        self._observers = [
            (interactor, interactor.AddObserver(event, self._turn))
            for interactor in slice_interactors()
            for event in _STEPS
        ]

    def take_steps(self) -> int:
        """All since the last call, so that a quick spin costs one preview."""
        steps, self._steps = self._steps, 0
        return steps

    def close(self) -> None:
        for interactor, tag in self._observers:
            interactor.RemoveObserver(tag)

    def _turn(self, interactor: Any, event: str) -> None:
        if interactor.GetShiftKey() and not interactor.GetControlKey():
            self._steps += _STEPS[event]


def slice_interactors() -> list[Any]:
    if not slicer.util.mainWindow():
        return []
    layout = slicer.app.layoutManager()
    return [layout.sliceWidget(name).sliceView().interactor() for name in layout.sliceViewNames()]
