"""Start-up shared by all node processes. It has no slow imports, so it can run before them."""

import logging
import os
import signal

logger = logging.getLogger("separation.ros.nodes")


def init_process() -> list[int]:
    """Set up logging and single-threaded BLAS, and return a list that collects stop signals."""
    stop_signals: list[int] = []
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda signal_number, _: stop_signals.append(signal_number))
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    # The handler writes bare messages to stderr and ignores write errors, so a closed terminal
    # does not end a trial.
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    return stop_signals
