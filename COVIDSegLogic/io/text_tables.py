"""Tables that people save from spreadsheets and other programs."""

import csv
from pathlib import Path

from ..support.errors import COVIDSegError, one_line


def read_rows(path: Path, delimiter: str) -> list[list[str]]:
    try:
        return list(csv.reader(path.read_text(encoding="utf-8-sig").splitlines(), delimiter=delimiter))
    except (UnicodeError, csv.Error) as error:
        raise COVIDSegError(f"{path} is not a table in UTF-8 ({one_line(error)}). Save it as CSV UTF-8.") from error
