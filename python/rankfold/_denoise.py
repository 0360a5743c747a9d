from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _xarray
from ._call import Common, FilePath, run, wanted
from ._results import Denoised

if TYPE_CHECKING:
    from typing_extensions import Unpack


def denoise(
    signals: Any,
    *,
    out: Any = None,
    stationary: bool = False,
    decimated: bool = False,
    wavelet: str | None = None,
    levels: int | None = None,
    threshold: Literal["bayes", "universal", "minimax", "sure"] | float | None = None,
    shrink: Literal["soft", "hard"] | None = None,
    noise: Literal["finest", "level"] | float | None = None,
    drop: str | Iterable[str] | None = None,
    rate: float | None = None,
    highpass: float | None = None,
    boundary: Literal["circular", "periodization", "symmetric", "reflect"] | None = None,
    gaps: Literal["invalid", "bridge"] | None = None,
    axis: int | str | None = None,
    columns: bool = False,
    keep_columns: Iterable[int] | int | None = None,
    sigmas: Any = False,
    scratch: FilePath | None = None,
    plot: FilePath | None = None,
    plot_signal: int | None = None,
    plot_range: Sequence[int] | None = None,
    full: bool = False,
    **common: Unpack[Common],
) -> Any:
    """Removes noise or frequency bands from each signal, with wavelets.

    It returns an array of the input's shape, or `Denoised` if `full` or with `sigmas=True`. The array is float32 for
    float32 and for types of up to 16 bits, and otherwise float64.

    stationary: Average over every shift, which is better and slower. `highpass` implies it.
    decimated: Halve the signal at each level, for `highpass` too, which can add false tones.
    wavelet: PyWavelets' name for it, such as "sym4".
    levels: How many times to halve the bandwidth.
    threshold: The rule for each band's cutoff, or the cutoff itself.
    noise: Where to estimate it, or its sigma.
    drop: Bands to remove, such as ["d1", "a"]: d1 is the finest, and a the baseline.
    rate, highpass: Samples a second, and the frequency up to which the baseline is removed.
    gaps: A sample that is not finite is bridged, and alone stays NaN. With "invalid" its signal comes out all NaN.
    axis, columns: The axis of time: by default the one that the input names so, else the last. `columns` is `axis=0`.
    keep_columns: Columns of a table to copy untouched.
    sigmas: Each signal's noise.
    scratch: A folder for what does not fit in memory.
    plot, plot_signal, plot_range: An SVG file for one signal before and after, which, and its samples from A up to B.
    """
    results, report = run("denoise", locals(), out=wanted(out), json=bool(full) or sigmas is True)
    if out is None and _xarray.is_labelled(signals):
        results["out"] = _xarray.labelled(results["out"], signals, _xarray.lasting_attributes(signals), signals.name)
    return Denoised(report, results["out"], results.get("sigmas")) if full or sigmas is True else results["out"]
