"""The command line."""

import gc
import os
import sys
import time

from annotator.errors import INTERRUPTED

STARTED = time.monotonic()  # `--minutes` covers the whole command


def main() -> None:
    # By default torch's threads spin while they wait for each other. As soon as anything else wants a core, be it the
    # window, training or another program, that makes the network several times slower.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # torch then asks Linux for huge pages, which spares an audit most of its page faults, a tenth of its time.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")

    try:
        from annotator.cli.app import run

        run()
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or the interpreter goes over all of torch's objects before it ends, for a third of a second
