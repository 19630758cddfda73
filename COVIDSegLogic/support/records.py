"""Typed results, and JSON and TOML records checked against the dataclasses that they fill."""

import dataclasses
import enum
import json
import types
import typing
from pathlib import Path
from typing import Any

from .errors import COVIDSegError, one_line

OMITTED_WHEN_EMPTY = {"omitted": "when empty"}
OMITTED_WHEN_NONE = {"omitted": "when none"}


class Record(dict[str, Any]):
    """The base of results that are dataclasses and also the dictionaries that their JSON is written from."""

    def __post_init__(self) -> None:
        self.update(self.entries())

    def entries(self) -> dict[str, Any]:
        found = {}
        for field in dataclasses.fields(typing.cast("Any", self)):
            value = getattr(self, field.name)
            is_empty = field.metadata == OMITTED_WHEN_EMPTY and not value
            if not is_empty and not (field.metadata == OMITTED_WHEN_NONE and value is None):
                found[field.name] = value
        return found

    def as_arguments(self) -> dict[str, Any]:
        """For a subclass's constructor."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(typing.cast("Any", self))}


def read_json(path: Path, newest_version: int) -> dict[str, Any]:
    """Read one of the product's versioned JSON files."""
    try:
        record = json.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise COVIDSegError(f"{path} is damaged ({one_line(error)}). Restore it from a copy.") from error
    return check_version(record, newest_version, str(path))


def check_version(record: Any, newest_version: int, source: str) -> dict[str, Any]:
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise COVIDSegError(f"{source} has no format_version, so COVIDSeg did not write it. Choose another file.")
    if record["format_version"] > newest_version:
        raise COVIDSegError(
            f"{source} has format version {record['format_version']}, and this COVIDSeg reads up to "
            f"{newest_version}. Update COVIDSeg."
        )
    return record


def read_record[T](kind: type[T], path: Path, newest_version: int) -> T:
    return from_record(kind, read_json(path, newest_version), str(path))


def from_record[T](kind: type[T], record: Any, source: str) -> T:
    """Build the dataclass `kind`, or name the first entry of `record` that does not fit it."""
    try:
        return typing.cast("T", _convert(kind, record, "the file"))
    except ValueError as error:
        raise COVIDSegError(f"{source}: {error}.") from error


def _convert(kind: Any, value: Any, name: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _convert(arguments[0], value, name)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _convert_fields(kind, value, name)
    if origin is tuple and isinstance(value, list | tuple):
        if arguments[-1] is not ... and len(value) != len(arguments):
            raise ValueError(f"{name} needs {len(arguments)} values, not {len(value)}")
        return tuple(_convert(arguments[0], item, name) for item in value)
    if origin is list and isinstance(value, list):
        return [_convert(arguments[0], item, name) for item in value]
    if origin is dict and isinstance(value, dict) and arguments[1] is not Any:
        return {key: _convert(arguments[1], item, key) for key, item in value.items()}
    if isinstance(kind, enum.EnumType):
        return kind(value)
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is (origin or kind):
        return value
    expected = "table" if dataclasses.is_dataclass(kind) else "list" if origin is tuple else (origin or kind).__name__
    raise ValueError(f"{name} is {value!r}, but must be of type {expected}")


def _convert_fields(kind: Any, record: dict[str, Any], name: str) -> Any:
    fields = typing.get_type_hints(kind)
    if unknown := sorted(record.keys() - fields.keys()):
        raise ValueError(f"{name} has the unknown entry {unknown[0]!r}; the known ones are {', '.join(fields)}")
    for field in dataclasses.fields(kind):
        if field.name not in record and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{name} lacks the entry {field.name!r}")
    return kind(**{key: _convert(fields[key], value, key) for key, value in record.items()})
