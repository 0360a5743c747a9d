"""Results that are labelled as an xarray input is."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._kinds import library_of

_OF_STORED_VALUES = (
    "_FillValue",
    "_Unsigned",
    "missing_value",
    "scale_factor",
    "add_offset",
    "least_significant_digit",
)
_OF_EARLIER_VALUES = ("valid_", "actual_", "flag_")


def is_labelled(array: Any) -> bool:
    return library_of(array) == "xarray" and hasattr(array, "coords")


def lasting_attributes(array: Any) -> dict[str, Any]:
    """Those that still hold once its values have been changed."""
    return {
        key: value
        for key, value in array.attrs.items()
        if key not in _OF_STORED_VALUES and not str(key).startswith(_OF_EARLIER_VALUES)
    }


def units_of(array: Any) -> dict[str, Any]:
    """For a sum or a difference, which of two dates is no date."""
    units = array.attrs.get("units")
    return {} if units is None or " since " in str(units) else {"units": units}


def labelled(
    values: Any,
    like: Any,
    attributes: Mapping[str, Any],
    name: Any,
    without: Sequence[int] = (),
    first: Mapping[str, Any] | None = None,
) -> Any:
    """With the axes that are `first`, and then those of `like`, but for some."""
    import xarray

    axes = [axis for position, axis in enumerate(like.dims) if position not in without]
    coordinates = {key: value.variable for key, value in like.coords.items() if set(value.dims) <= set(axes)}
    return xarray.DataArray(values, coordinates | dict(first or {}), [*(first or ()), *axes], name, dict(attributes))
