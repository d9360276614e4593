"""Sleeps until a file is renamed into a folder, by Linux's inotify."""

import ctypes
import os
import select

_IN_MOVED_TO = 0x80
_libc = ctypes.CDLL(None)


class FolderWatch:
    def __init__(self, folder: str) -> None:
        self._events = _libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if _libc.inotify_add_watch(self._events, os.fsencode(folder), _IN_MOVED_TO) < 0:
            self.close()

    def wait(self, timeout_s: float) -> None:
        """Returns at once if a file has come since the last call, or no watch was to be had."""
        if self._events >= 0:
            poll = select.poll()
            poll.register(self._events, select.POLLIN)
            if poll.poll(timeout_s * 1000):
                os.read(self._events, 2**16)

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)
        self._events = -1
