from types import SimpleNamespace

import pytest
from _night_rig import write_rig
from PySide6.QtCore import QPointF, Qt
from PySide6.QtWidgets import QMenu, QMessageBox, QPushButton, QTabBar

from evrig.app.window.main_window import MainWindow

PATIENCE_MS = 180_000


class User:
    """Hands on the mouse and the keyboard. Only what is visible and enabled can be used."""

    def __init__(self, qtbot):
        self._qtbot = qtbot

    def wait(self, condition):
        self._qtbot.waitUntil(lambda: bool(condition()), timeout=PATIENCE_MS)

    def click(self, widget, position=None, modifier=Qt.KeyboardModifier.NoModifier):
        self.wait(lambda: widget.isVisible() and widget.isEnabled())
        if position is None:
            position = widget.rect().center()
            if widget.inherits("QCheckBox"):
                position.setX(8)
        self._qtbot.mouseClick(widget, Qt.MouseButton.LeftButton, modifier, position)

    def button(self, parent, text):
        return next(button for button in parent.findChildren(QPushButton) if button.text() == text)

    def type(self, editor, text, confirm=False):
        self.click(editor)
        self._qtbot.keyClick(editor, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
        self._qtbot.keyClick(editor, Qt.Key.Key_Delete)
        self._qtbot.keyClicks(editor, text)
        if confirm:
            self._qtbot.keyClick(editor, Qt.Key.Key_Return)

    def fill(self, form, **texts):
        for name, text in texts.items():
            editor = form.editors[name]
            if not editor.isVisible() and not form.more.isChecked() and form.more.isVisible():
                self.click(form.more)
            (self.pick if editor.inherits("QComboBox") else self.type)(editor, str(text))

    def pick(self, choice, text):
        self.wait(lambda: choice.isVisible() and choice.isEnabled() and choice.findText(text) >= 0)
        self._qtbot.keyClick(choice, Qt.Key.Key_Space)
        self._qtbot.keyClick(choice.view(), Qt.Key.Key_Home)
        for _ in range(choice.findText(text)):
            self._qtbot.keyClick(choice.view(), Qt.Key.Key_Down)
        self._qtbot.keyClick(choice.view(), Qt.Key.Key_Return)

    def tab(self, window, title):
        """Of the views, the docks or a pane."""
        bars = [bar for bar in window.findChildren(QTabBar) if bar.isVisible() and bar.pos().x() >= 0]
        bar, place = next((bar, i) for bar in bars for i in range(bar.count()) if bar.tabText(i) == title)
        self.click(bar, bar.tabRect(place).center())

    def row(self, table, number, modifier=Qt.KeyboardModifier.NoModifier):
        index = table.model().index(number, 0)
        table.scrollTo(index)
        self.click(table.viewport(), table.visualRect(index).center(), modifier)

    def menu(self, menu: QMenu, text):
        menu.popup(menu.parentWidget().mapToGlobal(menu.parentWidget().rect().center()))
        action = next(action for action in menu.actions() if action.text() == text)
        self.click(menu, menu.actionGeometry(action).center())

    def press(self, window, keys):
        window.activateWindow()
        self.wait(window.isActiveWindow)
        self._qtbot.keySequence(window, keys)

    def point(self, view, box, x, y):
        return view.mapFromScene(box.mapViewToScene(QPointF(x, y)))

    def drag(self, view, box, *points):
        """Through points in the picture's own coordinates."""
        places = [self.point(view, box, *point) for point in points]
        self._qtbot.mousePress(view.viewport(), Qt.MouseButton.LeftButton, pos=places[0])
        for place in places[1:]:
            self._qtbot.mouseMove(view.viewport(), place)
        self._qtbot.mouseRelease(view.viewport(), Qt.MouseButton.LeftButton, pos=places[-1])

    def use_virtual_rig(self, window, real_time=False):
        self.click(window.welcome.virtual)
        self.wait(lambda: window.link.devices or window.link.fault)
        assert not window.link.fault
        if not real_time:
            self.click(window.rig_bar.real_time)

    def run_and_wait_for_analysis(self, window):
        """Returns the result that the analysis pane then shows."""
        analysis, before = window.analysis_pane, list(window.analysis_pane.jobs.jobs)
        self.click(window.protocol_pane.controls.run_button)
        self.wait(lambda: not window.link.is_busy)
        assert window.protocol_pane.error.text() == ""
        job = next(job for job in analysis.jobs.jobs if job not in before)
        self.wait(lambda: not job.is_pending)
        assert job.error == ""
        self.wait(lambda: analysis.view.result and analysis.view.result.path == job.result)
        return analysis.view.result


@pytest.fixture
def user(qtbot):
    return User(qtbot)


@pytest.fixture
def questions(monkeypatch):
    """The texts of the questions that were asked. The answer is no, until `agree` is set."""
    buttons, seen = QMessageBox.StandardButton, SimpleNamespace(texts=[], agree=False)

    def answer(parent, title, text, **_):
        seen.texts.append(text)
        return buttons.Yes if seen.agree else buttons.No

    monkeypatch.setattr(QMessageBox, "question", answer)
    monkeypatch.setattr(QMessageBox, "critical", answer)
    return seen


@pytest.fixture
def open_window(qtbot, tmp_path, monkeypatch, questions):
    """Opens windows at the smallest supported size, on a data folder of the test's own."""
    monkeypatch.setenv("EVRIG_HOME", str(tmp_path / "home"))
    windows = []

    def open_one(source=None):
        windows.append(window := MainWindow())
        window.resize(1366, 740)
        window.show()
        window.begin(source)
        qtbot.waitExposed(window)
        return window

    yield open_one
    for window in windows:
        window.shut_down()
        window.close()
        window.deleteLater()


@pytest.fixture
def window(open_window):
    return open_window()


@pytest.fixture
def watched(window, user, tmp_path):
    """The window on a rig whose LED can be seen from outside."""
    window.rig_bar.use(str(write_rig(tmp_path)))
    user.wait(lambda: window.link.devices)
    return window
