"""Messages are JSON lines. Arrays in them go uncompressed through files, which the reader deletes."""

import dataclasses
import json
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from ..imaging.volume import Grid, Volume
from ..masks.draft import Draft
from ..masks.kinds import KINDS, Kind
from ..masks.labels import Labels, Source

_TYPE = "$type"
_DATACLASSES: dict[str, Any] = {kind.__name__: kind for kind in (Draft, Grid, Labels, Source, Volume)}
_INLINE_VALUES = 16


def encode(message: dict[str, Any], folder: Path) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.size <= _INLINE_VALUES:
            return {_TYPE: "array", "values": value.tolist(), "dtype": value.dtype.str}
        if isinstance(value, np.ndarray):
            name = f"{secrets.token_hex(8)}.npy"
            np.save(folder / name, value)
            return {_TYPE: "file", "name": name}
        if isinstance(value, slice):
            return {_TYPE: "slice", "start": int(value.start), "stop": int(value.stop)}
        if isinstance(value, set):
            return {_TYPE: "kinds", "keys": [kind.key for kind in value if isinstance(kind, Kind)]}
        if isinstance(value, Path):
            return {_TYPE: "path", "text": str(value)}
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {_TYPE: type(value).__name__, **fields}

    return json.dumps(message, default=plain).encode() + b"\n"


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
            case "kinds":
                return {kind for kind in KINDS if kind.key in record["keys"]}
            case "path":
                return Path(record["text"])
            case name:
                return _DATACLASSES[name](
                    **{key: tuple(one) if type(one) is list else one for key, one in record.items()}
                )

    return json.loads(line, object_hook=rich)


def cancel_flag(folder: Path, job: int) -> Path:
    return folder / f"cancel-{job}"
