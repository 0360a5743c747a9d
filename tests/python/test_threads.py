"""The module's own threads, and the caller's threads and streams beside a communicator."""

import os

import pytest
from harness import mpirun
from libraries import need
from test_guest import run_script

OTHER_THREADS = """
        import os, pathlib, time
        before = set(os.listdir("/proc/self/task"))
        started = lambda: set(os.listdir("/proc/self/task")) - before
"""


def test_idle_threads_sleep_whatever_the_callers_openmp_does(rankfold):
    script = """
        rf.histogram(np.arange(1e7), backend="cpu", threads=2)
        assert started()
        state = lambda thread: pathlib.Path(f"/proc/self/task/{thread}/stat").read_text().rpartition(")")[2].split()[0]
        while {state(thread) for thread in started()} != {"S"}:
            time.sleep(0.01)
        rf.release()
        while started():
            time.sleep(0.01)
    """
    run_script(rankfold, OTHER_THREADS + script, env={"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "infinite"})


def test_threads_get_all_cores_where_openmp_has_bound_the_caller(rankfold):
    script = """
        rf.histogram(np.arange(1e7), backend="cpu", threads=2)
        assert started() and len(os.sched_getaffinity(0)) == 1
        while {len(os.sched_getaffinity(int(thread))) for thread in started()} != {int(sys.argv[1])}:
            time.sleep(0.01)
    """
    run_script(rankfold, OTHER_THREADS + script, len(os.sched_getaffinity(0)), env={"OMP_PROC_BIND": "true"})


@pytest.mark.parametrize("level", ["funneled", "serialized"])
def test_another_thread_needs_mpi_thread_multiple(rankfold, level):
    need("mpi4py")
    script = """
        from concurrent.futures import ThreadPoolExecutor
        import mpi4py
        mpi4py.rc.thread_level = sys.argv[1]
        from mpi4py import MPI
        used, fresh = MPI.COMM_WORLD.Dup(), MPI.COMM_WORLD.Dup()
        dot = lambda comm: rf.dot([1], [2], comm=comm, backend="cpu")
        dot(used)
        with ThreadPoolExecutor(1) as pool:
            refusals = [pool.submit(dot, comm).exception() for comm in (used, fresh)]
        assert all(isinstance(error, ValueError) and "MPI_THREAD_MULTIPLE" in str(error) for error in refusals)
        print(dot(used), dot(fresh), end=" ")
    """
    assert run_script(rankfold, script, level, launcher=mpirun(2)).stdout.count("4") == 4


@pytest.mark.parametrize("backend, transport", [("cpu", "mpi"), ("cuda", "auto"), ("cuda", "nccl")])
def test_threads_with_their_own_communicators(rankfold, backend, transport):
    """Each rank starts them in its own order. CUDA's default stream, which they share, keeps that order."""
    need("mpi4py")
    need("numpy" if backend == "cpu" else "cupy")
    script = """
        from concurrent.futures import ThreadPoolExecutor
        from mpi4py import MPI
        backend, transport = sys.argv[1:]
        ones = __import__("numpy" if backend == "cpu" else "cupy").ones(1000, "i4")
        def work(comm):
            for turn in range(40):
                result = rf.dot(ones, ones * turn, comm=comm, backend=backend, transport=transport, full=True)
                assert result.value == 2000 * turn and transport in ("auto", result.summary["comm"])
        comms = [MPI.COMM_WORLD.Dup() for _ in range(3)]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, comms[:: -1 if MPI.COMM_WORLD.rank else 1]))
        print(end=".")
    """
    launcher = mpirun(2, "nccl" if backend == "cuda" else None)
    assert run_script(rankfold, script, backend, transport, launcher=launcher).stdout == ".."


@pytest.mark.parametrize("operands", ["cupy cupy", "cupy torch", "torch cupy"])
def test_nccl_follows_the_per_thread_and_the_legacy_stream(rankfold, operands):
    need("mpi4py")
    need("cupy")
    need("torch-cuda")
    script = """
        import cupy, torch
        from mpi4py import MPI
        comm = MPI.COMM_WORLD
        together = {"comm": comm, "transport": "nccl"}
        legacy = cupy.cuda.ExternalStream(cupy.cuda.runtime.streamLegacy)
        per_thread = cupy.cuda.Stream.ptds
        for turn, stream in enumerate([per_thread, legacy, cupy.cuda.Stream.null], 1):
            for of_torch in torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.ExternalStream(per_thread.ptr):
                # Cut differently, so that rows move between the ranks too.
                lengths = (3000, 1000)[:: -1 if comm.rank else 1]
                a, b = (sys.modules[name].from_dlpack(cupy.zeros(n, "i4")) for name, n in zip(sys.argv[1:], lengths))
                torch.cuda.synchronize()
                with stream, torch.cuda.stream(of_torch):
                    torch.cuda._sleep(100_000_000)
                    a += turn
                    b += 2
                    assert rf.dot(a, b, **together) == 8000 * turn
                    assert bool((rf.add(a, b, **together) == turn + 2).all())
        print(end=".")
    """
    assert run_script(rankfold, script, *operands.split(), launcher=mpirun(2, "nccl")).stdout == ".."
