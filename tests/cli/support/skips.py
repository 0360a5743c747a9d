"""A pytest plugin that tells CTest of skipped tests, and lets a later run take up just those.

RANKFOLD_RECORD_SKIPS names a file that gets a line for each skipped test, or file: its id, a tab, and the reason.
RANKFOLD_ONLY_SKIPS names such a file, and then no other test is run.
"""

import os
from pathlib import Path

import pytest

ALL_SKIPPED = 77  # SKIP_RETURN_CODE in tests/CMakeLists.txt


def pytest_collection_modifyitems(config, items):
    if record := os.environ.get("RANKFOLD_ONLY_SKIPS"):
        ids = {line.partition("\t")[0] for line in Path(record).read_text().splitlines()}
        wanted = {item for item in items if {item.nodeid, item.nodeid.partition("::")[0]} & ids}
        config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
        items[:] = [item for item in items if item in wanted]


def pytest_sessionfinish(session, exitstatus):
    reports = session.config.pluginmanager.get_plugin("terminalreporter").stats
    skipped = reports.get("skipped", [])
    if record := os.environ.get("RANKFOLD_RECORD_SKIPS"):
        lines = "".join(f"{report.nodeid}\t{' '.join(report.longrepr[2].split())}\n" for report in skipped)
        with open(record, "ab", buffering=0) as file:  # in one write, since other files' tests add to it too
            file.write(lines.encode())
    if skipped and not reports.get("passed") and exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        session.exitstatus = ALL_SKIPPED
