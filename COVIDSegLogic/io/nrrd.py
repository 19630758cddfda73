"""NRRD files, with one layer or several."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import nrrd
import numpy as np
from isal import igzip

from ..imaging.boxes import Array
from ..imaging.volume import Grid, Volume, check_size
from ..support.errors import COVIDSegError
from .image_file import ImageFile

_TO_LPS = {
    "left-posterior-superior": (1, 1, 1),
    "right-anterior-superior": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
}
_TO_LPS |= {"".join(word[0] for word in name.split("-")): signs for name, signs in _TO_LPS.items()}
_MM_PER_UNIT = {"m": 1000.0, "cm": 10.0, "um": 0.001, "microns": 0.001}
_PLACING_FIELDS = {"data file", "datafile", "line skip", "lineskip", "byte skip", "byteskip"}
_TYPES = {"float32": "float", "float64": "double"}


def read_nrrd(path: Path) -> ImageFile:
    with path.open("rb") as stream:
        # pynrrd drops bytes that are not ASCII, but takes text as it is, and Slicer writes names in UTF-8.
        lines = []
        while (line := stream.readline()).strip():
            lines.append(line.decode("utf-8"))
        header = nrrd.read_header(lines)
        check_size(header["sizes"].tolist(), str(path))
        has_orientation = str(header.get("space")).lower() in _TO_LPS and "space directions" in header
        if not has_orientation:
            header |= _bare_geometry(header["sizes"])
        if header["encoding"] == "gzip" and not header.keys() & _PLACING_FIELDS:
            array = _inflated(header, stream)
        else:
            array = nrrd.read_data(header, stream, str(path), index_order="C")
    directions = header["space directions"]
    spatial = ~np.isnan(directions).any(axis=1)
    if spatial.sum() != 3 or len(spatial) > 4:
        raise COVIDSegError(f"{path} is not a 3D image. Export one 3D volume.")
    layers = array[None] if spatial.all() else np.moveaxis(array, 3 - int(np.argmin(spatial)), 0)
    scale = np.multiply(_TO_LPS[header["space"].lower()], _MM_PER_UNIT.get(header.get("space units", [""])[0], 1.0))
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = scale[:, None] * np.column_stack([*directions[spatial], header.get("space origin", np.zeros(3))])
    grid = Grid.from_ijk(layers.shape[1:], ijk_to_lps)
    volumes = [Volume(np.ascontiguousarray(layer, layer.dtype.newbyteorder("=")), grid) for layer in layers]
    return ImageFile(volumes, header, has_orientation)


def _bare_geometry(sizes: Array) -> dict[str, Any]:
    """Of four axes, the shortest holds the layers."""
    directions = np.insert(np.eye(3), sizes.argmin(), np.nan, axis=0) if len(sizes) == 4 else np.eye(len(sizes), 3)
    return {"space": "LPS", "space directions": directions, "space origin": np.zeros(3), "space units": ["mm"]}


def _inflated(header: dict[str, Any], stream: BinaryIO) -> Array:
    """Slice by slice through isal, where pynrrd would take zlib and hold the voxels three times over."""
    one_voxel = header | {"encoding": "raw", "dimension": 1, "sizes": np.array([1])}
    dtype = nrrd.read_data(one_voxel, io.BytesIO(bytes(8))).dtype
    *outer, fastest = header["sizes"].tolist()[::-1]
    # Slicer interleaves its layers, and each is wanted in one piece.
    layered = np.isnan(header["space directions"][0]).any()
    array = np.moveaxis(np.empty((fastest, *outer), dtype), 0, -1) if layered else np.empty((*outer, fastest), dtype)
    with igzip.open(stream) as packed:
        for plane in array:
            plane[...] = np.frombuffer(packed.read(plane.nbytes), dtype).reshape(plane.shape)
        if packed.read(1):  # Reaching the end also makes gzip verify its checksum.
            raise ValueError("it has more voxels than its header says")
    return array


def write_nrrd(path: Path, grid: Grid, layers: list[Array], fields: Mapping[str, str] | None = None) -> None:
    """Stream slices through isal, which takes a tenth of the time of pynrrd's or ITK's writer and no copy."""
    *directions, origin = (_vector(column) for column in grid.ijk_to_lps[:3].T)
    layered = len(layers) > 1
    dtype = layers[0].dtype
    lines = [
        "NRRD0004",
        f"type: {_TYPES.get(dtype.name, dtype.name)}",
        f"dimension: {3 + layered}",
        "space: left-posterior-superior",
        "sizes: " + " ".join(map(str, [len(layers)] * layered + list(grid.shape[::-1]))),
        "space directions: " + " ".join(["none"] * layered + directions),
        "kinds: " + " ".join(["list"] * layered + ["domain"] * 3),
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *(f"{key}:={' '.join(value.splitlines())}" for key, value in (fields or {}).items()),
    ]
    with path.open("wb") as stream:
        stream.write(("\n".join(lines) + "\n\n").encode("utf-8"))
        with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=stream, mtime=0) as packed:
            interleaved = np.empty((*grid.shape[1:], len(layers)), dtype.newbyteorder("<"))
            for planes in zip(*layers, strict=True):
                for index, plane in enumerate(planes):
                    interleaved[..., index] = plane
                packed.write(interleaved.reshape(-1).view(np.uint8).data)


def _vector(values: Iterable[float]) -> str:
    return "(" + ",".join(repr(float(value) + 0.0) for value in values) + ")"
