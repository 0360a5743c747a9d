"""What CTest makes of a file of tests, run with the command and the properties that it has for this one."""

import re

import pytest
from harness import PROGRAM

LIST = PROGRAM.parent / "tests/CTestTestfile.cmake"
PASSES = "def test_passes(): open('ran', 'a').write('passes ')\n"
NEEDS_PEER = "def test_needs_peer(): pytest.importorskip('peer'); open('ran', 'a').write('needs_peer ')\n"
IMPORTS_PEER = "pytest.importorskip('peer')\n"

pytestmark = pytest.mark.skipif(not LIST.exists(), reason="the program's build has no tests")


def verdict(rankfold, source, status=0, **variables):
    path = rankfold.folder / "test_sample.py"
    path.write_text("import pytest\n" + source)
    lines = "".join(re.findall(r".*\bcli\.test_skips\b.*\n", LIST.read_text()))
    (rankfold.folder / "CTestTestfile.cmake").write_text(re.sub(r'[^"]*/test_skips\.py', str(path), lines))
    env = {"RANKFOLD_RECORD_SKIPS": "", "RANKFOLD_ONLY_SKIPS": ""} | variables
    report = rankfold.finish(rankfold.start(["ctest", "--no-tests=error"], env), status).stdout
    return re.search(r"(\w+) +[\d.]+ sec", report)[1]


@pytest.mark.parametrize(
    "source, expected",
    [
        (IMPORTS_PEER + PASSES, "Skipped"),
        (NEEDS_PEER, "Skipped"),
        (NEEDS_PEER + PASSES, "Passed"),
        (NEEDS_PEER + "def test_fails(): assert False", "Failed"),
        ("import peer", "Failed"),
        ("", "Failed"),
    ],
    ids=["at import", "test by test", "some", "beside a failure", "a bad import", "no tests"],
)
def test_a_file_is_skipped_if_all_its_tests_are(rankfold, source, expected):
    assert verdict(rankfold, source, status=8 * (expected == "Failed")) == expected


@pytest.mark.parametrize("start", ["", IMPORTS_PEER], ids=["test by test", "at import"])
def test_with_a_peer_only_what_was_skipped_runs_again(rankfold, start):
    source = start + PASSES + NEEDS_PEER
    verdict(rankfold, source, RANKFOLD_RECORD_SKIPS="skipped")
    assert "could not import 'peer'" in (rankfold.folder / "skipped").read_text()
    (rankfold.folder / "peer.py").touch()
    assert verdict(rankfold, source, RANKFOLD_ONLY_SKIPS="skipped") == "Passed"
    assert (rankfold.folder / "ran").read_text() == "passes needs_peer "
