"""How far an encoding job has come."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError

ProgressCallback = Callable[[int, int | None], None]


class JobProgress:
    """Adds up what the tasks have read, and stops the local tasks once the job has failed."""

    def __init__(self, callback: ProgressCallback | None, sizes: list[int]) -> None:
        self._stopped = False
        self._callback = callback
        self._total = sum(sizes) if sizes and all(sizes) else None
        self._read: dict[int, int] = {}
        self._done = 0
        self._lock = threading.Lock()

    def begin_pass(self) -> None:
        """Each pass over the corpus numbers its tasks from 0."""
        self._stopped, self._read = False, {}

    def stop(self) -> None:
        self._stopped = True

    def advance(self, number: int, read: int) -> None:
        if self._stopped:
            raise CancelledError
        with self._lock:
            gained = max(read - self._read.get(number, 0), 0)
            self._done += gained
            self._read[number] = self._read.get(number, 0) + gained
            if self._callback:
                self._callback(self._done, self._total)
