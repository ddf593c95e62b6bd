"""Tunes glibc's allocator for a process that runs for months."""

import ctypes
import gc

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None)


def start_small() -> None:
    # glibc gives each thread a heap of its own, which Python's lock makes pointless.
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(_M_ARENA_MAX, 1)


def give_back_memory() -> None:
    gc.collect(1)  # an idle daemon allocates too little for its young garbage to be collected soon
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
