"""What the benchmarks share. Each script prints Markdown tables, and `run.py` runs them all."""

import subprocess
import sys
import time
from itertools import chain

import psutil


def best_seconds(function, repeats=3):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return min(times)


def command(*arguments, **options):
    """Run `evrig ARGUMENTS`. Returns its wall time in seconds and the peak memory of its processes in MB."""
    return process(sys.executable, "-m", "evrig.app", *arguments, **options)


def process(*arguments, stdout=subprocess.DEVNULL, env=None):
    started, peak_bytes = time.perf_counter(), 0
    child = psutil.Popen(list(map(str, arguments)), stdout=stdout, stderr=subprocess.DEVNULL, env=env)
    family, listed_at = [child], started
    while child.poll() is None:
        try:
            if time.perf_counter() - listed_at > 0.25:
                family, listed_at = [child, *child.children(recursive=True)], time.perf_counter()
            peak_bytes = max(peak_bytes, sum(member.memory_info().rss for member in family))
        except psutil.Error:
            pass
        time.sleep(0.01)
    if child.returncode:
        raise SystemExit(f"{' '.join(map(str, arguments))} failed with status {child.returncode}")
    return time.perf_counter() - started, peak_bytes / 1e6


def wait(condition=lambda: False, seconds=1800):
    """Let the window work until the condition holds."""
    from PySide6.QtCore import QEventLoop, QTimer

    loop, timer, deadline = QEventLoop(), QTimer(interval=5), time.perf_counter() + seconds
    timer.timeout.connect(lambda: (condition() or time.perf_counter() > deadline) and loop.quit())
    timer.start()
    loop.exec()


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(_cell(value) for value in row) + " |", flush=True)


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.3g}"
