"""For tests that run a command on many small arrays."""

import numpy as np

DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


def random_bits(random, dtype, shape):
    """Every bit pattern is as likely, so floats span their whole range and some are not finite."""
    return np.frombuffer(random.bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize), dtype).reshape(shape)


def run_batch(rankfold, backend, lines, *options, ranks=1):
    """Runs command lines in one launch, and returns their summaries."""
    (rankfold.folder / "lines.txt").write_text("\n".join(lines))
    result = rankfold.run("batch", "lines.txt", "--json", *options, backend=backend, ranks=ranks)
    return result.objects
