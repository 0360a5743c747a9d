"""What an array of h5py, netCDF4, xarray or Zarr says of itself, and where it is stored. The module draws the
conclusions, as it does for a file."""

import base64
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._kinds import library_of, plain_numpy

Attributes = dict[str, str | _native.Array]

_BOUNDS = ("valid_range", "valid_min", "valid_max")
_MASKS_AND_PACKING = (*_BOUNDS, "_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
_HEEDED = (*_MASKS_AND_PACKING, "units", "calendar", "axis", "standard_name")
# HDF5's own, then those of PRODML, of the Geothermal Data Repository and of xarray.
_AXIS_LISTS = ("DIMENSION_LABELS", "Dimensions", "DasDimensions", "_ARRAY_DIMENSIONS")


class Axis(NamedTuple):
    name: str
    attributes: Attributes
    coordinates: _native.Array | None = None


class Place(NamedTuple):
    """Some bytes of a file, or all of it. See StoredObject in the library."""

    path: str
    bytes: range | None = None


@dataclass
class Labels:
    attributes: Attributes = field(default_factory=dict)
    axes: Callable[[bool], Sequence[Axis]] = lambda with_coordinates: ()
    places: Sequence[Place] = ()
    has_default_fill: bool = False
    chunk: Sequence[int] = ()


def _text(value: Any) -> str:
    return os.fsdecode(value) if isinstance(value, bytes) else str(value)


def _numbers(values: Any) -> _native.Array:
    return _native.Array(plain_numpy(np.ravel(values), "an attribute"), "an attribute", True, False)


def _attributes(given: Mapping[str, Any]) -> Attributes:
    arrays = {name: np.ravel(given[name]) for name in _HEEDED if name in given}
    return {
        name: _numbers(values) if values.dtype.kind in "iuf" else " ".join(map(_text, values))
        for name, values in arrays.items()
    }


def _axis(name: Any, attributes: Mapping[str, Any], coordinates: Any = None) -> Axis:
    heeded = _attributes(attributes)
    if coordinates is None:
        return Axis(_text(name), heeded)
    values = np.asarray(coordinates)
    if values.dtype.kind == "M":
        heeded = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}
        values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    elif values.dtype.kind not in "iuf":
        values = np.array([zlib.crc32(os.fsencode(_text(value))) for value in values], np.int64)
    return Axis(_text(name), heeded, _numbers(values))


def _listed_axes(array: Any) -> list[str]:
    lists = (np.ravel(array.attrs[name]) for name in _AXIS_LISTS if name in array.attrs)
    return next(([*map(_text, names)] for names in lists if len(names) == array.ndim), [""] * array.ndim)


def _places_of_h5py(data: Any, depth: int = 0) -> Iterator[Place]:
    import h5py

    file, deepest = data.file, 8
    header = h5py.h5o.get_info(data.id).addr + file.userblock_size
    yield Place(file.filename, range(header, header + 1))
    if (start := data.id.get_offset()) is not None:
        yield Place(file.filename, range(start, start + data.id.get_storage_size()))
    yield from (Place(_text(path)) for path, _, _ in data.external or ())
    sources = {(one.file_name, one.dset_name) for one in data.virtual_sources()} if data.is_virtual else ()
    for name, inner in sources if depth < deepest else ():
        path = os.path.join(os.path.dirname(file.filename), name)
        if name != "." and not (os.path.exists(path) and os.path.samefile(path, file.filename)):
            yield from (Place(path), Place(name))
        elif inner in file:
            yield from _places_of_h5py(file[inner], depth + 1)


def _of_h5py(data: Any) -> Labels:
    def axes(with_coordinates: bool) -> list[Axis]:
        found = []
        for label, scales in zip(_listed_axes(data), data.dims, strict=True):
            if len(scales) == 0:
                found.append(_axis(label, {}))
                continue
            scale = scales[0]
            # NetCDF-4 gives an axis with no coordinates a scale that was never written.
            is_read = with_coordinates and scale.id.get_storage_size() > 0
            found.append(_axis(label or scale.name.rpartition("/")[2], scale.attrs, scale[...] if is_read else None))
        return found

    return Labels(_attributes(data.attrs), axes, list(_places_of_h5py(data)))


def stored_values(variable: Any, where: Any) -> Any:
    """Of a netCDF4 variable, which by default masks and unpacks them by rules of its own."""
    masks, scales = getattr(variable, "mask", True), getattr(variable, "scale", True)
    variable.set_auto_maskandscale(False)
    try:
        return variable[where]
    finally:
        variable.set_auto_mask(masks)
        variable.set_auto_scale(scales)


def _of_netcdf(variable: Any) -> Labels:
    def attributes_of(owner: Any) -> dict[str, Any]:
        return {name: getattr(owner, name) for name in owner.ncattrs() if name in _HEEDED}

    def axis(name: str, with_coordinates: bool) -> Axis:
        holder = group
        while holder is not None and name not in holder.variables:
            holder = holder.parent
        if holder is None or (scale := holder.variables[name]).dimensions != (name,):
            return _axis(name, {})
        return _axis(name, attributes_of(scale), stored_values(scale, slice(None)) if with_coordinates else None)

    group = variable.group() if hasattr(variable, "group") else None  # one that spans files has none
    return Labels(
        _attributes(attributes_of(variable)),
        lambda with_coordinates: [axis(name, with_coordinates) for name in variable.dimensions],
        [] if group is None else [Place(group.filepath())],
        has_default_fill=True,
    )


def _decoded_attributes(array: Any) -> dict[str, Any]:
    """xarray unpacks values, and leaves their bounds packed. Once it has computed with them, no bound holds."""
    attributes, encoding = dict(array.attrs), array.encoding
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    bounds = {name: np.ravel(attributes.pop(name)) for name in _BOUNDS if name in attributes}
    if "dtype" not in encoding:
        return attributes
    if array.dtype.kind != "f" or np.dtype(encoding["dtype"]).kind == "f" and (scale, offset) == (1, 0):
        return attributes | bounds
    if np.size(bounds.get("valid_range", ())) == 2:
        bounds["valid_min"], bounds["valid_max"] = np.split(bounds["valid_range"], 2)
    for name, opposite, outwards in (("valid_min", "valid_max", -0.5), ("valid_max", "valid_min", 0.5)):
        if (bound := bounds.get(name)) is None or bound.dtype.kind not in "iuf":
            continue
        if bound.dtype.kind == "i" and encoding.get("_Unsigned") == "true":
            bound = bound.astype(f"u{np.dtype(encoding['dtype']).itemsize}")
        if bound.dtype.kind == "f" and np.dtype(encoding["dtype"]).kind != "f":
            attributes[name] = bound.astype(float) + outwards * abs(scale) * 1e-3
        else:
            attributes[name if scale > 0 else opposite] = (
                bound + outwards * (bound.dtype.kind != "f")
            ) * scale + offset
    return attributes


def _of_xarray(array: Any) -> Labels:
    def axis(name: Any, with_coordinates: bool) -> Axis:
        if name not in getattr(array, "coords", ()):
            return _axis(name, {})
        scale = array.coords[name]
        is_time = scale.dtype.kind in "Mm" or "calendar" in scale.encoding
        return _axis(name, {"axis": "T"} if is_time else scale.attrs, scale.values if with_coordinates else None)

    source = array.encoding.get("source")
    return Labels(
        _attributes(_decoded_attributes(array)),
        lambda with_coordinates: [axis(name, with_coordinates) for name in array.dims],
        [Place(source)] if isinstance(source, str) else _of_dask(array.data).places if array.chunks else [],
    )


def _of_zarr(array: Any) -> Labels:
    attributes = dict(array.attrs)
    if "_ARRAY_DIMENSIONS" in attributes and array.fill_value:  # where xarray keeps it, though 0 is anyone's default
        attributes.setdefault("_FillValue", array.fill_value)
    if isinstance(attributes.get("_FillValue"), str):  # xarray's Base64 in version 3
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(attributes["_FillValue"]), "<f8")
    names = getattr(getattr(array, "metadata", None), "dimension_names", None) or _listed_axes(array)
    root = getattr(array.store, "root", None) or getattr(array.store, "path", None)
    return Labels(
        _attributes(attributes),
        lambda with_coordinates: [_axis(name or "", {}) for name in names],
        [Place(os.path.join(root, array.path))] if isinstance(root, str | os.PathLike) else [],
    )


def _of_dask(array: Any) -> Labels:
    layers = getattr(array.dask, "layers", {})
    origins = [layer[name] for name, layer in layers.items() if name.startswith("original-")]
    return Labels(places=[place for origin in origins for place in labels_of(origin).places])


_READERS = {"h5py": _of_h5py, "netCDF4": _of_netcdf, "xarray": _of_xarray, "zarr": _of_zarr, "dask": _of_dask}


def _chunk_of(array: Any) -> list[int]:
    if library_of(array) == "netCDF4":
        extents = array.chunking() if hasattr(array, "chunking") else None
    else:
        encoding = getattr(array, "encoding", {})
        extents = array.chunks or encoding.get("chunksizes") or encoding.get("chunks")
    if extents is None or isinstance(extents, str):
        return []
    return [int(np.ravel(extent)[0]) for extent in extents]  # Dask lists the sizes along each axis


def labels_of(array: Any) -> Labels:
    library = library_of(array)
    # h5py's views, such as `astype`'s, are not data sets.
    is_known = library in _READERS and (library != "h5py" or hasattr(array, "attrs"))
    return replace(_READERS[library](array), chunk=_chunk_of(array)) if is_known else Labels()
