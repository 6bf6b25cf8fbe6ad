"""A table in parts, which may be in this process or spread over a cluster.

Every step that touches all rows is a function of one part. Only sums, histograms and bounded samples come back.
"""

import ctypes
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from operator import add
from threading import current_thread
from typing import Any, Generic, TypeVar

import polars as pl

MANY_PARTS = 16
T = TypeVar("T")
U = TypeVar("U")
Summable = TypeVar("Summable", bound=Any)
_WORKERS = "netwhy-parts"


def cores() -> int:
    """Those that this process may use. polars goes by its affinity, its cgroup's quota and POLARS_MAX_THREADS."""
    return pl.thread_pool_size()


@cache
def _workers() -> ThreadPoolExecutor:
    """They last, since a search takes thousands of steps that are shorter than starting a thread."""
    return ThreadPoolExecutor(cores(), _WORKERS)


class Parts(ABC, Generic[T]):
    """An ordered list of parts. A step must not change its part: a cluster may run it again."""

    @abstractmethod
    def map(self, step: Callable[[T], U]) -> "Parts[U]":
        """Apply `step` to each part; the results stay where the parts are."""

    @abstractmethod
    def gather(self, step: Callable[[T], U]) -> list[U]:
        """Apply `step` to each part, and bring the (small) results here, in order."""

    @abstractmethod
    def spend(self, step: Callable[[T], U]) -> "Parts[U]":
        """Like `map`, but each part is given up once used, to make room. These parts cannot be used again."""

    def total(self, step: Callable[[T], Summable]) -> Summable:
        """The sum of `step` over the parts. A cluster adds up what it can before sending."""
        return reduce(add, self.gather(step))

    @abstractmethod
    def numbered(self) -> "Parts[tuple[int, T]]":
        """Each part with its place in the list."""

    @abstractmethod
    def beside(self, *others: "Parts[T]") -> "Parts[tuple[T, ...]]":
        """Each part together with the parts at the same place in `others`."""

    @abstractmethod
    def followed_by(self, others: "Parts[T]") -> "Parts[T]":
        """These parts, and then the others."""

    @abstractmethod
    def regroup(self, cut: Callable[[T], Sequence[U]], count: int) -> "Parts[tuple[U, ...]]":
        """Cut each part into `count` pieces; the n-th new part holds the n-th piece of every old one."""

    @abstractmethod
    def __iter__(self) -> Iterator[T]:
        """Bring the parts here, one at a time."""


class LocalParts(Parts[T]):
    """Parts in this process. numpy and polars release the interpreter's lock, so threads use every core."""

    def __init__(self, parts: Sequence[T]) -> None:
        self._parts = parts

    def map(self, step: Callable[[T], U]) -> "LocalParts[U]":
        if len(self._parts) >= MANY_PARTS:
            _hand_back_freed_memory()
        return LocalParts(self.gather(step))

    def gather(self, step: Callable[[T], U]) -> list[U]:
        if len(self._parts) == 1 or current_thread().name.startswith(_WORKERS):  # which would wait for themselves
            return [step(part) for part in self._parts]
        return list(_workers().map(step, self._parts))

    def spend(self, step: Callable[[T], U]) -> "LocalParts[U]":
        waiting, self._parts = dict(enumerate(self._parts)), ()
        return LocalParts(range(len(waiting))).map(lambda place: step(waiting.pop(place)))

    def numbered(self) -> "LocalParts[tuple[int, T]]":
        return LocalParts(list(enumerate(self._parts)))

    def beside(self, *others: Parts[T]) -> "LocalParts[tuple[T, ...]]":
        return LocalParts(list(zip(self, *others, strict=True)))

    def followed_by(self, others: Parts[T]) -> "LocalParts[T]":
        return LocalParts([*self, *others])

    def regroup(self, cut: Callable[[T], Sequence[U]], count: int) -> "LocalParts[tuple[U, ...]]":
        return LocalParts(list(zip(*self.gather(cut), strict=True)))

    def __iter__(self) -> Iterator[T]:
        return iter(self._parts)


def _hand_back_freed_memory() -> None:
    """glibc keeps what numpy has freed, where polars cannot use it: a quarter of the peak, on large counters."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
