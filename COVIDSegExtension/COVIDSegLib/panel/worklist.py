"""The list of scans, with Previous and Next."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from .requirements import ensure_requirements
from .section import Section, choose_folder, show_table

if TYPE_CHECKING:
    from ..session.reading_list import ReadingList


class WorklistSection(Section):
    def connect(self) -> None:
        self.reading: ReadingList | None = None
        self._rows: list[list[str]] | None = None
        self.on_click(self.ui.openFolderButton, self._open_folder)
        self.on_click(self.ui.previousButton, lambda: self._step(-1))
        self.on_click(self.ui.nextButton, lambda: self._step(1))
        self.on(self.ui.worklistTable, "cellDoubleClicked(int,int)", self._open_row)

    def before_removal_of(self, node: Any) -> None:
        if self.reading:
            with self.session.reporting():
                self.reading.before_removal_of(node)

    def tick(self) -> None:
        if self.reading:
            self.reading.tick()

    def refresh(self) -> None:
        ui, reading = self.ui, self.reading
        rows = (
            [[entry.name, str(state)] for entry, state in zip(reading.entries, reading.states, strict=True)]
            if reading
            else []
        )
        if rows != self._rows:
            self._rows = rows
            show_table(ui.worklistTable, ["Scan", "State"], rows)
        if reading and reading.index is not None:
            ui.worklistTable.selectRow(reading.index)
        self.block(ui.openFolderButton, self.busy)
        for button in (ui.previousButton, ui.nextButton):
            self.block(button, self.busy or ("" if reading else "Open a folder of scans first."))

    def _open_folder(self) -> None:
        if folder := choose_folder("Open a folder of scans"):
            ensure_requirements()
            # It needs packages that Slicer may have had to install just now.
            from ..session.reading_list import ReadingList

            reading = ReadingList(self.session, Path(folder))
            if self.reading:
                self.reading.close()
            self.reading = reading
            reading.step(1)

    def _step(self, direction: int) -> None:
        if self.reading:
            self.reading.step(direction)

    def _open_row(self) -> None:
        if self.reading:
            self.reading.open(self.ui.worklistTable.currentRow())
