"""What the panel's parts share."""

from collections.abc import Callable, Sequence
from typing import Any

import qt

from ..session.session import Session

NO_CASE = "Segment a scan first."
BUSY = "The worker is busy. Wait for it, or cancel."
_MOST_ROWS_SHOWN = 10


class Section:
    def __init__(self, ui: Any, session: Session) -> None:
        self.ui = ui
        self.session = session
        self._tips: dict[str, str] = {}
        self.connect()

    def connect(self) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """Show the session as it is now."""

    def tick(self) -> None:
        """Called many times a second."""

    def on(self, widget: Any, signal: str, action: Callable[[], Any]) -> None:
        def run(*_: Any) -> None:
            with self.session.reporting():
                action()
            self.session.changed.emit()

        widget.connect(signal, run)

    def on_click(self, button: Any, action: Callable[[], Any]) -> None:
        self.on(button, "clicked(bool)", action)

    def block(self, widget: Any, reason: str) -> None:
        """With a reason, disable the widget and say why; without, enable it."""
        usual = self._tips.setdefault(widget.objectName, widget.toolTip)
        if reason:
            # Or Qt would pass the focus on, and scroll the panel to wherever it lands.
            widget.clearFocus()
        widget.enabled = not reason
        widget.toolTip = reason or usual

    @property
    def busy(self) -> str:
        return BUSY if self.session.job else ""

    @property
    def no_case(self) -> str:
        return "" if self.session.measurements else NO_CASE


def choose_folder(title: str) -> str:
    return str(qt.QFileDialog.getExistingDirectory(None, title))


def show_text(label: Any, text: str) -> None:
    label.text = text
    label.visible = bool(text)


def show_table(table: Any, header: Sequence[str], rows: Sequence[Sequence[str]], numbers: Sequence[int] = ()) -> None:
    """`numbers` are the columns to align right. A table with no rows is hidden."""
    table.visible = bool(rows)
    table.columnCount, table.rowCount = len(header), len(rows)
    table.setHorizontalHeaderLabels(list(header))
    table.verticalHeader().hide()
    heading = table.horizontalHeader().sizeHint.height()
    table.verticalHeader().defaultSectionSize = heading + 2
    for row, cells in enumerate(rows):
        for column, text in enumerate(cells):
            item = qt.QTableWidgetItem(text)
            if column in numbers:
                item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
            table.setItem(row, column, item)
    for column in range(len(header)):
        stretches = column == len(header) - 1 or (column > 0 and len(numbers) == len(header) - 1)
        mode = qt.QHeaderView.Stretch if stretches else qt.QHeaderView.ResizeToContents
        table.horizontalHeader().setSectionResizeMode(column, mode)
    height = table.verticalHeader().defaultSectionSize * min(len(rows), _MOST_ROWS_SHOWN)
    table.setFixedHeight(height + heading + 4)
