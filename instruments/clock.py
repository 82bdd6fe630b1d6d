"""The time that waits and deadlines run on. It never times a stimulus."""

import time


class Clock:
    poll_s = 0.001

    def now_s(self) -> float:
        return time.perf_counter()  # on Windows, `monotonic` ticks every 16 ms

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class VirtualClock(Clock):
    """Moves only in `sleep`: at once, or when `paced`, no faster than real time."""

    def __init__(self, paced: bool = False) -> None:
        self.poll_s = 0.01 if paced else 0.05
        self._paced = paced
        self._now_s = 0.0
        self._woke_at = time.perf_counter()

    def now_s(self) -> float:
        return self._now_s

    def sleep(self, seconds: float) -> None:
        until_s = self._now_s + seconds
        if self._paced:
            time.sleep(max(self._woke_at + seconds - time.perf_counter(), 0))
            self._woke_at = time.perf_counter()
        self._now_s = max(self._now_s, until_s)  # two threads may sleep through the same time
