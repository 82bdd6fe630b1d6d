"""Start Qt and show the window."""

import gc
import signal
import sys
import traceback
from pathlib import Path
from typing import Any

from pyqtgraph.util.garbage_collector import GarbageCollector
from PySide6.QtWidgets import QApplication

from evrig.app.window.main_window import MainWindow
from evrig.recordings.errors import describe


def shown_window() -> MainWindow:
    window = MainWindow()
    gc.freeze()  # a full collection of all that was loaded would stall the live view
    window.collector = GarbageCollector()  # on another thread, freeing Qt's objects may crash
    window.show()
    return window


def show(source: Path | None) -> None:
    application = QApplication.instance() or QApplication(["evrig"])
    window = shown_window()

    def report(kind: Any, error: BaseException, trace: Any) -> None:
        window.log.add("".join(traceback.format_exception(error)))
        window.banner.say(describe(error))

    sys.excepthook = report
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: application.exit())
    window.begin(source)
    try:
        application.exec()
    finally:
        window.shut_down()
