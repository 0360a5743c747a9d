import sys

import pytest
from harness import PROGRAM, ROOT
from workloads import WORKLOADS


@pytest.mark.parametrize("name", WORKLOADS)
def test_instruction_sets_agree(rankfold, isa, name):
    job = WORKLOADS[name]
    job.save_inputs(rankfold)
    rankfold.assert_same_as_plain_code(isa, job.arguments, job.outputs)


def test_bytes_are_counted_over_all_ranks(rankfold, backend):
    def counted(name, ranks):
        WORKLOADS[name].save_inputs(rankfold)
        return rankfold.json(*WORKLOADS[name].arguments, ranks=ranks, backend=backend)["bytes"]

    for ranks in 1, 3:
        assert counted("add", ranks) == {"read": 2 * 4 * 300_001, "written": 4 * 300_001, "exchanged": 0}
    gallery, probes, lists = 3001 * 12 * 4, 20 * 12 * 2, 20 * 7 * 16
    search = counted("search", 3)
    assert (search["read"], search["written"]) == (gallery + probes, lists)
    # Two ranks get each probe, and each rank its third of the others' lists. Trying the transport takes a little more.
    assert 0 <= search["exchanged"] - 2 * (probes + lists) < 256


def test_the_scaling_benchmark_prints_its_tables(rankfold):
    options = [
        "--only",
        "large gallery",
        "--ranks",
        "1",
        "2",
        "--size",
        "0.0005",
        "--backend",
        "cpu",
        "--program",
        PROGRAM,
    ]

    def rows(*more):
        text = rankfold.finish(rankfold.start([sys.executable, ROOT / "bench/scaling.py", *options, *more])).stdout
        return [line.strip(" |").split(" | ")[1:] for line in text.splitlines() if line.startswith("| search")]

    costs, shares, model = rows()
    assert len(costs[0].split(" / ")) == 3 and shares == ["1.00"] and len(model) == 3
    assert [table[0].endswith("100%") for table in rows("--time")] == [True, True]
