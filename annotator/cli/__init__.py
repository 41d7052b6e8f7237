"""The command line."""

import time

STARTED = time.monotonic()  # `--minutes` covers the whole command


def main() -> None:
    from annotator.cli.app import run

    run()
