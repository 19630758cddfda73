"""Recipes and experiments are TOML files, each of which may be based on another."""

import tomllib
from pathlib import Path
from typing import Any

from COVIDSegLogic.support.errors import COVIDSegError, one_line


def merged(record: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return record | {
        key: merged(record[key], value) if isinstance(value, dict) and isinstance(record.get(key), dict) else value
        for key, value in changes.items()
    }


def read_toml(
    name_or_file: str | Path, bundled: Path, what: str, folder: Path = Path(), children: tuple[Path, ...] = ()
) -> dict[str, Any]:
    known = {path.stem: path for path in sorted(bundled.glob("*.toml"))}
    path = known.get(str(name_or_file), folder / name_or_file).resolve()
    if not path.is_file():
        raise COVIDSegError(f"There is no {what} {str(name_or_file)!r}. Give a file or one of: {', '.join(known)}.")
    if path in children:
        raise COVIDSegError(f"The {what} {path} is based on itself. Change its based_on.")
    record = parse_toml(path)
    if "based_on" not in record:
        return record
    return merged(read_toml(str(record.pop("based_on")), bundled, what, path.parent, (*children, path)), record)


def parse_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise COVIDSegError(f"{path} is not TOML in UTF-8: {one_line(error)}.") from error
