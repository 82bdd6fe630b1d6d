"""Opening, pairing and exporting from the window."""

import numpy as np
import pytest
import tifffile
from _night_rig import write_rig
from PySide6.QtCore import QMimeData, QPointF, Qt, QUrl
from PySide6.QtGui import QDropEvent
from PySide6.QtWidgets import QLabel

from evrig.protocols import run
from evrig.recordings import Run, open_recording

WAIT_MS = 60_000


def press_go(qtbot, dialog):
    dialog.go_button.click()
    qtbot.waitUntil(dialog.go_button.isEnabled, timeout=WAIT_MS)


def test_a_dropped_file_is_asked_about_then_played_and_exported_as_told(qtbot, window, tmp_path):
    (tmp_path / "a.txt").write_text("1 2.5 3 1\n4 7.5 6 0\n2 40 2 1\n")
    data = QMimeData()
    data.setUrls([QUrl.fromLocalFile(str(tmp_path / "a.txt"))])
    unpressed = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier
    window.dropEvent(QDropEvent(QPointF(), Qt.DropAction.CopyAction, data, *unpressed))
    qtbot.waitUntil(lambda: window.file_actions.dialog is not None, timeout=WAIT_MS)
    asking = window.file_actions.dialog
    assert "columns" in asking.error.text()
    asking.form.set_values({"columns": "x,t,y,p", "time_unit": "ms"})
    press_go(qtbot, asking)
    qtbot.waitUntil(lambda: window.player.reel is not None and window.banner.isVisible(), timeout=WAIT_MS)
    assert window.player.reel.duration_s == pytest.approx(0.037501)
    assert "no sensor size" in window.banner.message.text()

    window.file_actions.export()
    dialog = window.file_actions.dialog
    dialog.target.setText(str(tmp_path / "b"))
    dialog.format.setCurrentText("AEDAT4")
    dialog.form.set_values({"stop_s": 0.01})
    press_go(qtbot, dialog)
    assert open_recording(tmp_path / "b.aedat4").read_events().t_us.tolist() == [2500, 7500]
    press_go(qtbot, dialog)
    assert "exists" in dialog.error.text()


def test_pairing_shows_a_mismatch_and_opens_its_run(qtbot, window, tmp_path):
    words = [8 << 28, 1 << 28]
    for pulse in range(1, 6):
        words += [8 << 28 | pulse * 100, 10 << 28 | 1, 10 << 28 | 50 << 22, 1 << 28 | 60 << 22]
    (tmp_path / "a.raw").write_bytes(b"% evt 2.0\n% geometry 8x6\n% end\n" + np.array(words, "<u4").tobytes())
    tifffile.imwrite(tmp_path / "a.tif", np.ones((2, 6, 8), np.uint16))
    window.file_actions.pair()
    dialog = window.file_actions.dialog
    for entry, name in ((dialog.events, "a.raw"), (dialog.stack, "a.tif"), (dialog.out, "run")):
        entry.setText(str(tmp_path / name))
    press_go(qtbot, dialog)
    assert "5 pulses for 2 frames" in dialog.error.text()
    dialog.form.set_values({"first_pulse": 3})
    press_go(qtbot, dialog)
    assert window.source == tmp_path / "run"
    assert Run(window.source).recordings()[0].frame_times.t_us.tolist() == [19_200, 25_600]


def test_selected_runs_are_analysed_together_and_their_names_stay_text(qtbot, open_window, user, tmp_path):
    samples = ["<b>one</b>", "two & <i>three"]
    for sample in samples:
        run("record", write_rig(tmp_path), {"duration_s": 0.2, "sample": sample, "analysis": "none"})
    window = open_window()
    runs, view = window.runs_pane, window.analysis_pane.view
    user.wait(lambda: len(runs.shown) == 2)
    user.row(runs.table, 0)
    user.row(runs.table, 1, Qt.KeyboardModifier.ControlModifier)
    user.menu(runs.menu, "Analyse the selected runs together…")
    dialog = window.file_actions.dialog
    user.fill(dialog.where, workers=1)
    user.click(dialog.go_button)
    assert not window.close()
    user.wait(lambda: view.result or dialog.error.text())
    assert sorted(view.result.table("combined")["sample"]) == samples
    assert window.analysis_pane.result_choice.count() == 3
    assert {label.textFormat() for label in window.findChildren(QLabel) if label.text()} == {
        Qt.TextFormat.PlainText
    }
