"""Runs the program as a user would, alone or under mpirun."""

import functools
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from resident import Resident

ROOT = Path(__file__).resolve().parents[3]
PROGRAM = Path(os.environ.get("RANKFOLD_PROGRAM", ROOT / "build" / "rankfold"))
TIME_LIMIT = 120
# The back ends whose commands share launches. Tests of the process itself use `start`, and get their own.
RESIDENT_BACKENDS = os.environ.get("RANKFOLD_TEST_RESIDENT", "cuda").split(",")

# An mpirun that ends removes the folder that all of a user's share, even as another is making its own in it.
MPI_FOLDER = tempfile.TemporaryDirectory(prefix="mpi", ignore_cleanup_errors=True)
MPI_ENVIRONMENT = {
    "OMPI_MCA_orte_tmpdir_base": MPI_FOLDER.name,
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # All ranks are on this machine: probing for network hardware would only slow each start.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # The same for Open MPI 5.
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}

# NCCL refuses two ranks on one GPU unless it takes them for separate hosts.
AS_SEPARATE_HOSTS = ["sh", "-c", 'NCCL_HOSTID=rank$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo exec "$@"', "sh"]

# Keys of a summary that describe the run rather than its result.
RUN_KEYS = {"ranks", "backend", "comm", "seconds", "threads", "resumed_rows", "bytes", "busiest", "split"}


@dataclass(frozen=True)
class Layout:
    """How a command is run. None of it may change the result."""

    ranks: int = 1
    backend: str = "cpu"
    comm: str = "mpi"
    small_memory: bool = False

    def __str__(self):
        return f"{self.backend}-{self.ranks}-{self.comm}" + ("-small" if self.small_memory else "")


LAYOUTS = [
    Layout(1, "cpu", small_memory=True),
    Layout(2, "cpu"),
    Layout(3, "cpu", small_memory=True),
    Layout(5, "cpu"),
    Layout(1, "cuda"),
    Layout(1, "cuda", small_memory=True),
    Layout(3, "cuda", small_memory=True),
    Layout(4, "cuda"),
    Layout(2, "cuda", "nccl", small_memory=True),
    Layout(3, "cuda", "nccl"),
]


@functools.cache
def why_no_gpu():
    result = subprocess.run([PROGRAM, "doctor", "--backend", "cuda"], capture_output=True, text=True, check=False)
    return result.stderr.strip() if result.returncode else None


@functools.cache
def gpu_count():
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return len(visible.split(",")) if visible else listing.count("UUID")


def mpirun(ranks, comm=None):
    """With enough GPUs, NCCL is left to use their own links."""
    return ["mpirun", "-n", str(ranks), *(AS_SEPARATE_HOSTS if comm == "nccl" and gpu_count() < ranks else [])]


def need_gpu():
    """Skips the test without a GPU, or fails it if RANKFOLD_REQUIRE_GPU is set."""
    if "RANKFOLD_REQUIRE_GPU" not in os.environ and why_no_gpu():
        pytest.skip(why_no_gpu())


@functools.cache
def resident(ranks, comm):
    line = [*(mpirun(ranks, comm) if ranks > 1 else []), PROGRAM.parent / "tests/resident"]
    return Resident(line, os.environ | MPI_ENVIRONMENT, ranks, TIME_LIMIT)


@dataclass
class Result:
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout.count("\n") == 1, self.stdout
        return json.loads(self.stdout)

    @property
    def objects(self):
        """A batch's summaries."""
        return [json.loads(line) for line in self.stdout.splitlines()]


class Rankfold:
    """The program, run in a test's own folder. Relative file names are in that folder."""

    def __init__(self, folder):
        self.folder = folder

    def save(self, name, array):
        np.save(self.folder / name, array)
        return name

    def save_zeros(self, name, size):
        """A sparse file of `size` bytes."""
        with open(self.folder / name, "wb") as sparse:
            sparse.truncate(size)

    def load(self, name):
        return np.load(self.folder / name)

    def compile_library(self, source):
        """From C, for a test to preload into a rank."""
        path = self.folder / "preloaded.so"
        subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path], input=source, text=True, check=True)
        return path

    @staticmethod
    def command_line(arguments, ranks=1, backend="cpu", comm=None):
        line = [str(PROGRAM), *map(str, arguments)]
        if backend:
            line += ["--backend", backend]
        if comm:
            line += ["--comm", comm]
        if ranks > 1:
            line = [*mpirun(ranks, comm), *line]
        return line

    def start(self, line, env=None, **options):
        environment = os.environ | MPI_ENVIRONMENT | (env or {})
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(line, cwd=self.folder, env=environment, text=True, **(pipes | options))

    @staticmethod
    def finish(process, status=0):
        try:
            stdout, stderr = process.communicate(timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            process.terminate()
            pytest.fail(f"{process.args} hung")
        assert process.returncode == status, f"{process.args} exited {process.returncode}\n{stdout}{stderr}"
        return Result(stdout, stderr)

    def run(self, *arguments, ranks=1, backend="cpu", comm=None, status=0, env=None):
        """Runs a command, and checks its exit status."""
        if env or backend not in RESIDENT_BACKENDS:
            return self.finish(self.start(self.command_line(arguments, ranks, backend, comm), env), status)
        words = self.command_line(arguments, 1, backend, comm)[1:]
        try:
            ended, stdout, stderr = resident(ranks, "nccl" if comm == "nccl" else None).run(self.folder, words)
        except OSError:
            resident.cache_clear()
            raise
        assert ended == status, f"{words} exited {ended}\n{stdout}{stderr}"
        return Result(stdout, stderr)

    def json(self, *arguments, **options):
        """Runs a command, and returns its summary."""
        return self.run(*arguments, "--json", **options).json

    def error(self, *arguments, status=2, **options):
        """Runs a command that must fail, leaving no file and one message, and returns standard error."""
        before = set(self.folder.iterdir())
        result = self.run(*arguments, status=status, **options)
        assert result.stdout == ""
        assert result.stderr.count("rankfold: error: ") == 1, result.stderr
        assert set(self.folder.iterdir()) == before
        return result.stderr

    def peak_memory(self, *arguments, backend="cpu"):
        """The most host memory, in bytes, that a lone process holds."""
        # A child starts with its parent's peak, so a small process must stand between this one and the program.
        measure = (
            "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
            "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
        )
        line = [sys.executable, "-S", "-c", measure, *self.command_line(arguments, backend=backend)]
        return int(self.finish(self.start(line)).stdout) * 1024

    def outcome(self, arguments, outputs, **options):
        """The result keys of the summary and the bytes of the outputs, which are then removed."""
        summary = self.json(*arguments, **options)
        contents = {name: (self.folder / name).read_bytes() for name in outputs}
        for name in outputs:
            (self.folder / name).unlink()
        return {key: value for key, value in summary.items() if key not in RUN_KEYS}, contents

    def assert_same_as_plain_code(self, isa, arguments, outputs):
        vectorised, plain = (self.outcome(arguments, outputs, env={"RANKFOLD_ISA": name}) for name in (isa, "baseline"))
        assert vectorised == plain

    def assert_same_bytes(self, layout, arguments, outputs=(), small_memory="256K"):
        """Holds a layout to one CPU process with one thread. Keep `small_memory` far below the input's size."""
        summary, contents = self.outcome([*arguments, "--threads", 1], outputs)
        memory = ["--memory", small_memory] if layout.small_memory else []
        other_summary, other_contents = self.outcome(
            [*arguments, *memory], outputs, ranks=layout.ranks, backend=layout.backend, comm=layout.comm
        )
        assert other_summary == summary
        assert [name for name in outputs if other_contents[name] != contents[name]] == []
