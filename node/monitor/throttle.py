"""Limits guesses at passwords."""

import math
import threading
from collections.abc import Callable
from typing import NamedTuple

WINDOW_S = 300
PER_USER_AT_ADDRESS, PER_ADDRESS, PER_USER, IN_ALL = 5, 20, 50, 500
"""The first is the lowest, so that someone guessing elsewhere does not lock the user out."""


class _Attempt(NamedTuple):
    at: float
    name: str
    address: str
    stamp: str


class Throttle:
    """Counts recent attempts to log in, by user and by address."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._attempts: list[_Attempt] = []

    def wait_s(self, name: str, address: str, stamp: str = "") -> int:
        """Count an attempt before it is checked and give 0, or give the time until one may be.

        `stamp` stands for the user's password. Guesses at an earlier one no longer count.
        """
        with self._lock:
            now = self._clock()
            attempts = self._attempts = [
                one
                for one in self._attempts
                if one.at > now - WINDOW_S and (one.name != name or one.stamp == stamp)
            ]
            from_there = [one for one in attempts if one.address == address]
            for limit, counted in (
                (PER_USER_AT_ADDRESS, [one for one in from_there if one.name == name]),
                (PER_ADDRESS, from_there),
                (PER_USER, [one for one in attempts if one.name == name]),
                (IN_ALL, attempts),
            ):
                if len(counted) >= limit:
                    return math.ceil(counted[0].at + WINDOW_S - now)
            attempts.append(_Attempt(now, name, address, stamp))
            return 0

    def forgive(self, name: str, address: str) -> None:
        with self._lock:
            self._attempts = [
                one for one in self._attempts if (one.name, one.address) != (name, address)
            ]
