"""A number that is typed beside a picture."""

import contextlib
import math
from collections.abc import Callable

from PySide6.QtWidgets import QLineEdit


class NumberEntry(QLineEdit):
    """`value` is the last that was confirmed. One that goes to no device by itself needs no Enter."""

    needs_enter = True

    def __init__(
        self, value: float, confirmed: Callable[[float], None], refused: Callable[[str], None]
    ) -> None:
        super().__init__()
        self.setFixedWidth(52)
        self.setToolTip("Press Enter to apply it")
        self.show_value(value)
        self._confirmed, self._refused = confirmed, refused
        self.returnPressed.connect(self._confirm)
        self.textEdited.connect(self._follow)
        self.editingFinished.connect(lambda: self.show_value(self.value))

    def show_value(self, value: float) -> None:
        self.value = value
        self.setText(f"{value:.10g}")

    def _typed(self) -> float:
        if not math.isfinite(value := float(self.text())):
            raise ValueError
        return value

    def _follow(self) -> None:
        if not self.needs_enter:
            with contextlib.suppress(ValueError):
                self.value = self._typed()

    def _confirm(self) -> None:
        try:
            value = self._typed()
        except ValueError:
            self._refused(f"{self.text()!r} is not a number")
            return
        self._confirmed(value)
