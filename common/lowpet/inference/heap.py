"""When glibc's allocator gives freed memory back to the system. Others need no help."""

import ctypes
import platform

import numpy as np


def reuse_freed_memory() -> None:
    """Once it has freed a block this large, it keeps smaller ones for the next layer.

    Otherwise a small scan spends an eighth of its time on getting the same pages again.
    """
    np.empty(33_000_000, np.uint8)


def return_freed_memory() -> None:
    """The gaps that a total-body scan's pieces leave would come to a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
