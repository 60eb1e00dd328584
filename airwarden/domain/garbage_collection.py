"""The garbage collector's settings, for every process that Airwarden starts."""

import atexit
import gc

# With the default threshold, garbage collection takes a fifth of the import time.
GC_THRESHOLD = 200_000


def configure_garbage_collection() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # the collections at exit would traverse every imported module
