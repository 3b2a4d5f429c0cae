"""The command line builds the default bundle when it is first needed."""

import signal
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from saytrack.runtime.bundle import default_bundle_path, needs_building
from saytrack.runtime.errors import Error


def ensure_default_bundle() -> Path:
    """Its path. Another process builds a missing or outdated one, so this never holds torch."""
    path = default_bundle_path()
    if not needs_building(path):
        return path
    if find_spec("torch") is None:
        raise ModuleNotFoundError(name="torch")
    print(f"building the default bundle in {path}; this happens once", file=sys.stderr, flush=True)
    # `python -m export` by its full name: an export.py in the user's folder would shadow the short.
    command = [sys.executable, "-m", "saytrack.export", "build-engine"]
    # In its own session the build is interrupted exactly once, from here, and can tidy up.
    with subprocess.Popen(command, stdout=sys.stderr, start_new_session=True) as build:
        try:
            build.wait()
        except KeyboardInterrupt:
            build.send_signal(signal.SIGINT)
            build.wait()
            raise
    if build.returncode != 0:
        raise Error(f"the default bundle could not be built (exit status {build.returncode})")
    return path
