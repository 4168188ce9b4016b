"""Python imports this as it starts, because the tests put this folder on PYTHONPATH."""

import os
import sys

if "covey.embedded.init" in sys.orig_argv and "LOOP_GUARD_REPORT" in os.environ:
    import runpy

    hooks = runpy.run_path(os.path.join(os.path.dirname(__file__), "..", "hooks.py"))
    hooks["guard_supervisor"](os.environ["LOOP_GUARD_REPORT"])
