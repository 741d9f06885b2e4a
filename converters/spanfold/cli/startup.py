"""Process-wide settings that a program may make and a library may not."""

import atexit
import gc
import signal

from spanfold.cli.streams import prepare_streams
from spanfold.support.tuning import tune_process


def prepare_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # clean up as for Ctrl-C
    prepare_streams()
    atexit.register(gc.freeze)  # at exit nothing is worth collecting
    tune_process()
