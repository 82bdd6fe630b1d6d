"""Tell somebody who is not there. A notice that fails is noted, and never holds up a run."""

import json
import subprocess
import urllib.request
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from evrig.protocols.queue.file import QueueFile

TIMEOUT_S = 20


class Notices:
    def __init__(self) -> None:
        self._sender = ThreadPoolExecutor(1, "notices")
        self._pending: dict[Future[None], str] = {}

    def send(self, queue: QueueFile, text: str, report: Path) -> None:
        if queue.notify_command:
            self._pending[self._sender.submit(_call, queue.notify_command, f"{text}\n{report}\n")] = (
                "notify_command"
            )
        if queue.notify_url:
            self._pending[self._sender.submit(_post, queue.notify_url, text, report)] = "notify_url"

    @property
    def are_sent(self) -> bool:
        return not self._pending

    def failures(self) -> list[str]:
        """Since the last call. An error's own text may hold the command or the address, so it is left out."""
        failures = []
        for future in [future for future in self._pending if future.done()]:
            setting = self._pending.pop(future)
            if error := future.exception():
                causes = (getattr(error, name, None) for name in ("reason", "strerror", "returncode"))
                failures.append(
                    f"{setting} failed: {type(error).__name__} {next(filter(None, causes), '')}".strip()
                )
        return failures


def _call(command: tuple[str, ...], text: str) -> None:
    subprocess.run(command, input=text.encode(), stdout=subprocess.DEVNULL, timeout=TIMEOUT_S, check=True)


def _post(url: str, text: str, report: Path) -> None:
    body = json.dumps({"text": text, "report": str(report)}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    urllib.request.urlopen(request, timeout=TIMEOUT_S).close()
