"""A seeded campaign of kills at random moments, over every command.

RANKFOLD_KILLS sets how many, and RANKFOLD_SEED which:

RANKFOLD_KILLS=10000 python3 -m pytest -s tests/cli/resilience/test_kills.py
"""

import os
import random
import signal
import time
from contextlib import suppress
from pathlib import Path
from subprocess import TimeoutExpired

import pytest
from harness import RUN_KEYS, TIME_LIMIT
from workloads import WORKLOADS, Workload, ranks_of, send, wait_until

BATCH = "add a.npy b.npy -o out-sum.npy\nhistogram out-sum.npy -o out.txt\ndot a.npy out-sum.npy\n"
JOBS = WORKLOADS | {
    "text and plot": Workload("denoise a.npy -o out.csv --plot out.svg", {"a.npy": ((501, 64), "float32")}),
    "batch": Workload("batch jobs.batch", WORKLOADS["add"].inputs),
}
KILLS = -(-int(os.environ.get("RANKFOLD_KILLS", 100)) // len(JOBS))
SIGNALS = [signal.SIGKILL] * 7 + [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1]
ENDINGS = {None: [], signal.SIGKILL: [-signal.SIGKILL, 128 + signal.SIGKILL]}
LAUNCHER_SECONDS = 20


def claims(rankfold):
    """They show that a run has begun, unless a killed one left them."""
    found = set()
    with suppress(FileNotFoundError):
        found.update(path.stat().st_ctime_ns for path in rankfold.folder.glob("saved/**/rankfold-lock"))
    return found


def launcher_broke(process):
    """Open MPI 4.1's mpirun now and then crashes or hangs in PMIx_server_finalize once a rank has been killed."""
    try:
        return "PMIx_server_finalize" in process.communicate(timeout=LAUNCHER_SECONDS)[1]
    except TimeoutExpired:
        states = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] for pid in ranks_of(process)]
        process.kill()
        process.wait()
        assert set(states) <= {"Z"}, "a rank outlived the one that was killed"
        return True


def strike(rankfold, line, chance, lifetime):
    """Returns whether it ended the run."""
    left = claims(rankfold)
    process = rankfold.start(line, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    number = None
    if wait_until(lambda: claims(rankfold) - left, process):
        time.sleep(chance.uniform(0, lifetime) * chance.random())
        if process.poll() is None:
            number, ranks = chance.choice(SIGNALS), ranks_of(process)
            send(ranks if chance.random() < 0.7 else chance.sample(ranks, min(len(ranks), 1)), number)
    if number == signal.SIGKILL and process.args[0] == "mpirun" and launcher_broke(process):
        return True
    stdout, stderr = process.communicate(timeout=TIME_LIMIT)
    assert process.returncode in (0, *ENDINGS.get(number, [75])), stdout + stderr
    return process.returncode != 0


@pytest.mark.parametrize("name", JOBS)
def test_every_run_leaves_whole_outputs_and_the_last_the_right_ones(rankfold, name):
    job, chance = JOBS[name], random.Random(name + os.environ.get("RANKFOLD_SEED", ""))
    job.save_inputs(rankfold)
    (rankfold.folder / "jobs.batch").write_text(BATCH)
    (rankfold.folder / "saved").mkdir()

    def outputs():
        return {path.name: path.read_bytes() for path in rankfold.folder.glob("out*")}

    def results(text):
        return [
            {key: value for key, value in summary.items() if key not in RUN_KEYS | {"skipped"}}
            for summary in text.objects
        ]

    saving = [*job.arguments, "--json", "--checkpoint", "saved", "--checkpoint-every", 0]
    start = time.monotonic()
    expected_results = results(rankfold.run(*saving, "--memory", "256K"))
    lifetime, expected, clean = time.monotonic() - start, outputs(), sorted(rankfold.folder.rglob("*"))

    kills = finished = 0
    while kills < KILLS:
        for path in rankfold.folder.glob("out*") if chance.random() < 0.7 else ():
            path.unlink()
        for _ in range(chance.randint(1, 8)):
            line = [*saving, "--memory", chance.choice(["128K", "256K", "1M"]), "--threads", chance.randint(1, 2)]
            kills += strike(rankfold, rankfold.command_line(line, chance.choice([1] * 8 + [2, 3])), chance, lifetime)
            assert outputs().items() <= expected.items()
        assert results(rankfold.run(*saving)) == expected_results
        assert outputs() == expected and sorted(rankfold.folder.rglob("*")) == clean
        finished += 1
    print(f"{name}: {kills} kills, {finished} runs finished")
