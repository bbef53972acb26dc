"""Tell what a living agent holds from what a killed one left: a lock ends with its process."""

from .cfunctions import libc

_LOCK_EX, _LOCK_NB = 2, 4


def lock(descriptor: int, wait: bool = False) -> bool:
    """Lock a file or folder until `descriptor` closes. False means that it is held already."""
    flock = libc("int flock(int, int)").flock  # a controller on Windows has no fcntl to import
    return not flock(descriptor, _LOCK_EX if wait else _LOCK_EX | _LOCK_NB)
