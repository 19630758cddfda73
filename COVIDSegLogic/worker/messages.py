"""Messages are JSON lines. Arrays in them go uncompressed through files, which the reader deletes."""

import dataclasses
import enum
import importlib
import json
import secrets
from pathlib import Path
from typing import Any

import numpy as np

_TYPE = "$type"
_ENGINE = __name__.partition(".")[0]
_INLINE_VALUES = 16


def encode(message: dict[str, Any], folder: Path) -> bytes:
    def plain(value: Any) -> Any:
        match value:
            case np.ndarray() if value.size <= _INLINE_VALUES:
                return {_TYPE: "array", "values": value.tolist(), "dtype": value.dtype.str}
            case np.ndarray():
                np.save(folder / (name := f"{secrets.token_hex(8)}.npy"), value)
                return {_TYPE: "file", "name": name}
            case slice():
                return {_TYPE: "slice", "start": int(value.start), "stop": int(value.stop)}
            case Path():
                return {_TYPE: "path", "text": str(value)}
            case tuple() | set():
                return {_TYPE: "tuple" if isinstance(value, tuple) else "set", "items": list(map(plain, value))}
            case list():
                return list(map(plain, value))
            case enum.Enum():
                return {_TYPE: _name_of(value), "member": value.name}
            case _ if dataclasses.is_dataclass(value):
                fields = {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
                return {_TYPE: _name_of(value), "fields": fields}
            case dict():
                return {key: plain(item) for key, item in value.items()}
        return value

    return json.dumps(plain(message)).encode() + b"\n"


def decode(line: bytes, folder: Path) -> Any:
    def rich(record: dict[str, Any]) -> Any:
        match record.pop(_TYPE, None):
            case None:
                return record
            case "array":
                return np.array(record["values"], record["dtype"])
            case "file":
                array = np.load(folder / record["name"])
                (folder / record["name"]).unlink()
                return array
            case "slice":
                return slice(record["start"], record["stop"])
            case "path":
                return Path(record["text"])
            case "tuple":
                return tuple(record["items"])
            case "set":
                return set(record["items"])
            case name:
                module, _, kind_name = name.rpartition(".")
                kind = getattr(importlib.import_module(f"{_ENGINE}.{module}"), kind_name)
                return kind[record["member"]] if "member" in record else kind(**record["fields"])

    return json.loads(line, object_hook=rich)


def _name_of(value: object) -> str:
    """Within the engine, whose types are the only ones that travel."""
    return f"{type(value).__module__.removeprefix(f'{_ENGINE}.')}.{type(value).__name__}"


def cancel_flag(folder: Path, job: int) -> Path:
    return folder / f"cancel-{job}"
