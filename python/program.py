#!python
"""The program, as pip installs it: the module's library does the work. NumPy is never imported."""

import importlib.machinery
import importlib.util
import os
import signal
import sys

# As src/main.cpp does, before OpenMP is loaded.
for name in "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY":
    os.environ.pop(name, None)
# The program leaves alone any signal that is already handled or ignored.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
    signal.signal(signal.SIGINT, signal.SIG_DFL)

package = importlib.util.find_spec("rankfold")
library = package and importlib.machinery.PathFinder.find_spec("rankfold._native", package.submodule_search_locations)
if not (library and library.loader):
    sys.exit(f"rankfold: error: {sys.executable} does not find the package; install it again")
native = importlib.util.module_from_spec(library)
library.loader.exec_module(native)
sys.exit(native.run_program(sys.argv[1:]))
