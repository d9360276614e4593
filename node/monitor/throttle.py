"""Limits guesses at passwords."""

import math
import threading
from collections import deque
from collections.abc import Callable

WINDOW_S = 300
PER_USER_AT_ADDRESS, PER_ADDRESS, PER_USER, IN_ALL = 5, 20, 50, 500
"""The first is the lowest, so that someone guessing elsewhere does not lock the user out."""


class Throttle:
    """Counts recent attempts to log in, by user and by address."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._attempts: deque[tuple[float, str, str]] = deque()

    def wait_s(self, name: str, address: str) -> int:
        """Count an attempt before it is checked and give 0, or give the time until one may be."""
        with self._lock:
            now, attempts = self._clock(), self._attempts
            while attempts and attempts[0][0] <= now - WINDOW_S:
                attempts.popleft()
            for limit, times in (
                (PER_USER_AT_ADDRESS, [at for at, *who in attempts if who == [name, address]]),
                (PER_ADDRESS, [at for at, _, where in attempts if where == address]),
                (PER_USER, [at for at, user, _ in attempts if user == name]),
                (IN_ALL, [at for at, *_ in attempts]),
            ):
                if len(times) >= limit:
                    return math.ceil(times[0] + WINDOW_S - now)
            attempts.append((now, name, address))
            return 0

    def forgive(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = deque(one for one in self._attempts if one[1:] != (name, address))
