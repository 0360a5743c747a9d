"""The library leaves its host as it found it."""

import json
import multiprocessing
import os
import signal
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import CASES, assert_same_bytes, values
from harness import ROOT, need_gpu
from libraries import need, to_library, to_numpy

import rankfold as rf

pytestmark = pytest.mark.filterwarnings("ignore::rankfold.Notice")
GIB = 2**30


def start_script(rankfold, script, *arguments, launcher=(), env=None):
    line = [sys.executable, "-c", "import sys, numpy as np, rankfold as rf\n" + textwrap.dedent(script), *arguments]
    return rankfold.start([*launcher, *map(str, line)], env)


def run_script(rankfold, script, *arguments, **options):
    return rankfold.finish(start_script(rankfold, script, *arguments, **options))


def test_it_prints_nothing_and_installs_no_handler(rankfold, backend):
    script = """
        def handled():
            mask = next(int(line.split()[1], 16) for line in open("/proc/self/status") if line.startswith("SigCgt"))
            return mask & 0x7FFFFFFF  # the rest are the C library's, for its threads
        before = handled()
        rf.histogram(np.arange(1e6), out="counts.txt", backend=sys.argv[1])
        for path in ("absent.npy", sys.argv[2]):
            try:
                rf.histogram(path, backend=sys.argv[1])
            except ValueError:
                pass
        assert handled() == before
    """
    result = run_script(rankfold, script, backend, ROOT / "tests/io/ramp.laz")
    assert (result.stdout, result.stderr) == ("", "")


def test_it_is_alone_whatever_launched_it(rankfold):
    script = "print(rf.dot([1, 2], [3, 4], full=True, backend='cpu').summary['ranks'], end='')"
    assert run_script(rankfold, script, launcher=["mpirun", "-n", "2"]).stdout == "11"
    assert run_script(rankfold, script, env={"SLURM_STEP_NUM_TASKS": "4"}).stdout == "1"


def test_it_leaves_no_gpu_current(rankfold):
    need_gpu()
    script = """
        import ctypes
        tree = rf.Tree(np.eye(3), backend="cuda")
        rf.nearest(np.eye(3), tree, backend="cuda")
        del tree
        rf.release()
        context = ctypes.c_void_p(1)
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        print(context.value)
    """
    assert run_script(rankfold, script).stdout == "None\n"


@pytest.mark.parametrize("library", ["numpy", "torch-cuda"])
def test_several_threads_at_once(library):
    need(library)
    surface, queries = values("float32", 5000, 3), values("float64", 3000, 3)
    tree, expected_indices = rf.Tree(to_library(library, surface)), rf.nearest(queries, surface).indices
    expected = {name: case.through_the_module(lambda _, array: array)[1] for name, case in CASES.items()}

    def work(turn):
        assert_same_bytes(to_numpy(rf.nearest(to_library(library, queries), tree).indices), expected_indices)
        for name in np.random.default_rng(turn).permutation(list(CASES)):
            _, results = CASES[name].through_the_module(lambda _, array: to_library(library, array))
            for output, result in results.items():
                assert_same_bytes(to_numpy(result), expected[name][output], name)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(6)))


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it(backend):
    """The job would take years, and the signal can be sent only if the GIL is free."""
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        rf.recur(steps=2**53, backend=backend)
    signal.signal(signal.SIGINT, earlier)
    assert rf.dot([1, 2], [3, 4], backend=backend) == 11


def test_ctrl_c_stops_a_long_tile_and_leaves_no_file(rankfold):
    """From the centre of a sphere every point must be compared, so this one tile would take hours."""
    script = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sphere = rf.generate("sphere", shape=(100_000, 3), backend="cpu")
        try:
            rf.nearest(np.zeros((4_000_000, 3), "f4"), sphere, out="out.npy", backend="cpu",
                       progress=lambda *_: print(flush=True))
        except KeyboardInterrupt:
            print("stopped")
    """
    process = start_script(rankfold, script)
    process.stdout.readline()
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert rankfold.finish(process).stdout == "stopped\n"
    assert not list(rankfold.folder.iterdir())


def count_bytes(path):
    return rf.histogram(path, backend="cpu", threads=2).counts.sum()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_it(rankfold):
    path = rankfold.folder / rankfold.save("a.npy", np.zeros(10**7, "u1"))
    assert count_bytes(path) == 10**7
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(count_bytes, [path]).get(60) == 10**7


@pytest.mark.parametrize("library", ["numpy", "torch-cuda"])
def test_ten_thousand_calls_do_not_grow(rankfold, library):
    need(library)
    script = """
        import os
        points, gpu_bytes = np.random.default_rng(0).random((64, 3), "f4"), lambda: 0
        np.save("points.npy", points)
        if sys.argv[1] == "torch-cuda":
            import torch
            points = torch.from_numpy(points).cuda()
            gpu_bytes = lambda: torch.cuda.memory_allocated() - torch.cuda.mem_get_info()[0]

        def refused():
            try:
                rf.score(points, points, top=0)
            except ValueError:
                pass

        calls = [lambda: rf.nearest(points, rf.Tree(points)), lambda: rf.nearest(points, "points.npy"), refused,
                 lambda: rf.denoise(points.T), lambda: rf.score(points, points, top=2), lambda: rf.histogram(points)]
        for count in (600, 10_000):
            for turn in range(count):
                calls[turn % len(calls)]()
            resident = int(open("/proc/self/statm").read().split()[1]) * 4096
            print(resident, gpu_bytes(), len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task")))
    """
    before, after = np.array(run_script(rankfold, script, library).stdout.split(), int).reshape(2, -1)
    host, gpu, files, threads = after - before
    assert host < 2**20 and (files, threads) == (0, 0)
    assert gpu <= 0


def test_streaming_holds_little_of_a_large_array(rankfold):
    script = """
        import resource
        class Ones:
            shape, dtype, total = (2**18, 512), np.dtype("f4"), 0
            def __getitem__(self, box):
                return np.ones([part.stop - part.start for part in box], "f4")
            def __setitem__(self, box, values):
                self.total += values.sum(dtype="f8")
        peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        before = peak()
        print(int(rf.add(Ones(), Ones(), out=Ones(), memory="16M", backend="cpu").total), peak() - before)
    """
    total, growth = map(int, run_script(rankfold, script).stdout.split())
    assert total == 2 * 2**27 and growth < 80 * 2**20


def test_work_is_ordered_on_a_side_stream():
    torch = need("torch-cuda")
    signals = torch.zeros(4000, 1024, device="cuda")
    later = torch.randn_like(signals)
    expected = rf.denoise(later) + 1
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)
        signals.copy_(later)
        assert torch.equal(rf.denoise(signals) + 1, expected)
        torch.cuda._sleep(500_000_000)
        signals.zero_()
        assert rf.dot(signals, later, backend="cpu") == 0


def test_it_does_not_wait_for_other_streams():
    torch = need("torch-cuda")
    points, side = torch.rand(1000, 3, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(side):
        rf.nearest(points, points)
    torch.cuda._sleep(3_000_000_000)
    with torch.cuda.stream(side):
        rf.nearest(points, points)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


def test_two_libraries_on_two_streams():
    torch, cupy = need("torch-cuda"), need("cupy")
    first, second = cupy.ones(10**6, "f4"), torch.zeros(10**6, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(500_000_000)
        second.fill_(2)
        sums = rf.add(first, second)
        assert isinstance(sums, cupy.ndarray) and (sums == 3).all()


def test_no_array_passes_through_the_host(tmp_path):
    torch = need("torch-cuda")
    points = torch.rand(10**6, 3, device="cuda")
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        rf.nearest(points, points.flip(0))
    profile.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert 0 < sum(event["args"]["bytes"] for event in events if event.get("cat") == "gpu_memcpy") < 100_000


def test_it_works_again_after_the_gpu_was_full():
    torch = need("torch-cuda")
    points = torch.rand(5 * 10**6, 3, device="cuda")
    distances, indices = expected = rf.nearest(points, points.flip(0))
    hogs = []

    def fill_the_gpu(*_):
        rf.release()
        hogs.append(torch.empty(max(torch.cuda.mem_get_info()[0] - 2**24, 0), dtype=torch.uint8, device="cuda"))

    outputs = {"out": torch.empty_like(distances), "indices": torch.empty_like(indices)}
    flipped = points.flip(0)
    fill_the_gpu()
    with pytest.raises(ValueError, match="all of the GPU's free memory"):
        rf.nearest(points, flipped, split="queries", **outputs)
    hogs.clear()
    torch.cuda.empty_cache()
    # Once the job has made its plans. The way back needs a tree that is larger than all that the way there gives up.
    many = torch.rand(10**8, 3, device="cuda")
    with pytest.raises(RuntimeError, match="out of GPU memory"):
        rf.nearest(many, many[:1000], symmetric=True, progress=lambda _, done, __: done and not hogs and fill_the_gpu())
    hogs.clear()
    torch.cuda.empty_cache()
    assert all(map(torch.equal, rf.nearest(points, flipped), expected))


def test_at_most_a_gibibyte_stays_cached():
    torch = need("torch-cuda")
    points = torch.rand(3 * 10**7, 3, device="cuda")
    rf.nearest(points, points, out=False, indices=False)
    rf.release()
    free = torch.cuda.mem_get_info()[0]
    rf.nearest(points, points, out=False, indices=False)
    assert 0 < free - torch.cuda.mem_get_info()[0] <= GIB
    rf.release()
    assert torch.cuda.mem_get_info()[0] >= free
