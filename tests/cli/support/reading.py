"""Ways to see what the program reads from a file."""

import numpy as np
import pytest

POINTS = np.array([[3.125, 1.5, 2.75], [4.25, 7.125, 6.5], [2.5, 7.375, 3.75], [5.5, 0.875, 0.25]])


def write(rankfold, name, contents):
    (rankfold.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def notices_of(rankfold, *arguments, **options):
    return "\n".join(rankfold.json(*arguments, **options).get("notices", []))


def points_and_notices(rankfold, name, *arguments, **options):
    origin = rankfold.save("origin.npy", np.zeros((1, 3), np.float32))
    notices = notices_of(rankfold, "nearest", name, origin, "--offsets", "out.npy", *arguments, **options)
    return rankfold.load("out.npy"), notices


def values_and_notices(rankfold, name, like, *arguments, **options):
    """The command fails unless the input has the shape and the type of `like`."""
    zeros = rankfold.save("zeros.npy", np.zeros(like.shape, like.dtype.newbyteorder("=")))
    notices = notices_of(rankfold, "add", name, zeros, "-o", "out.npy", *arguments, **options)
    return rankfold.load("out.npy"), notices


def assert_values(rankfold, name, expected, *arguments, **options):
    values = values_and_notices(rankfold, name, expected, *arguments, **options)[0]
    np.testing.assert_array_equal(values, expected.astype(expected.dtype.newbyteorder("=")), name, strict=True)


def skip_without_library(rankfold, name, remedy):
    """A build without the library must say what to install. For probe.EXTENSION, an empty file will do."""
    if str(name).startswith("probe."):
        (rankfold.folder / name).touch()
    process = rankfold.start(rankfold.command_line(["histogram", name]))
    message = process.communicate()[1]
    if "this build lacks" in message or "pip install 'rankfold[" in message:
        assert process.returncode == 2 and remedy in message
        pytest.skip(message.strip())
