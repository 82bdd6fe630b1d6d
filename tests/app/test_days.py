"""A day of each kind of user, by mouse and keyboard alone."""

import shlex
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QApplication, QPlainTextEdit

from evrig.protocols.queue.morning import PAGE
from evrig.recordings import Run


def test_the_technician_calibrates_and_characterizes(window, user):
    user.use_virtual_rig(window)
    user.tab(window, "Rig")
    rig, analysis, protocol = window.rig_pane, window.analysis_pane, window.protocol_pane
    assert "virtual LED" in dict(rig.devices.rows)["light"]
    assert rig.verdicts["calibrate-irradiance"] == "never made"

    user.click(rig.check_button)
    user.click(window.check_dialog.start_button)
    user.wait(lambda: "passed" in window.check_dialog.summary.text())
    assert window.check_dialog.summary.text().startswith("virtual (simulated)")
    assert " 0 failed" in window.check_dialog.summary.text()
    assert window.check_dialog.table.findItems("+35.0 ppm", Qt.MatchFlag.MatchContains)
    user.click(user.button(window.check_dialog, "Close"))

    user.click(rig.run_buttons["calibrate-irradiance"])
    user.wait(lambda: analysis.view.result)
    assert analysis.view.result.numbers["relative_error"] < 0.02
    assert rig.verdicts["calibrate-irradiance"].startswith("passed today")

    user.pick(protocol.protocol_choice, "characterize")
    user.fill(
        protocol.form, thresholds="5", irradiances_uw_mm2="1", dffs="0.1, 0.3", duration_s=0.5, repeats=1
    )
    user.wait(lambda: "6 steps" in protocol.cost.text())
    result = user.run_and_wait_for_analysis(window)
    sbr = result.table("conditions")["sbr"]
    assert 1 < sbr[0] < sbr[1]
    assert "simulated" in analysis.title.text()
    for title in [figure.title for figure in result.figures()]:
        user.pick(analysis.view.figure_choice, title)
        assert analysis.view.figure_view.figure.title == title
    user.tab(window, "Tables")
    user.pick(analysis.view.table_choice, "min_dff")
    user.wait(lambda: len(analysis.view.table.rows) == 3)

    user.tab(window, "Rig")
    user.click(rig.result_buttons["calibrate-irradiance"])
    user.wait(lambda: "relative_error" in analysis.view.result.numbers)
    user.menu(window.menus.rig, "Would a signal be detected?…")
    user.wait(lambda: analysis.settings.name == "planner")
    user.fill(analysis.settings.form, dff=0.2, irradiance_uw_mm2=1)
    user.click(analysis.settings.analyse_button)
    user.wait(lambda: analysis.view.result.summary.analysis == "planner")


def test_the_experimenter_focuses_records_repeats_and_analyses_again(
    window, user, open_window, evrig, questions
):
    user.use_virtual_rig(window, real_time=True)
    live, protocol, runs, analysis = (
        window.live_pane,
        window.protocol_pane,
        window.runs_pane,
        window.analysis_pane,
    )
    previews = window.link.process.previews
    user.fill(protocol.labels, sample="organoid <b>7</b>")

    user.wait(lambda: previews.frame.max() > 0)
    assert previews.frame.max() < 200
    user.press(window, "Ctrl+L")
    user.wait(lambda: previews.frame.max() > 1000 and "LIGHT ON" in window.status.light.text())
    user.click(live.editor.tools["circle"])
    user.drag(live.frames, live.frames.box, (299, 253), (320, 253))
    user.wait(lambda: live.traces.curves and live.traces.curves[0].getData()[1] is not None)
    user.click(live.snapshot_button)
    user.wait(lambda: "simulated.tif" in window.log.toPlainText())
    user.press(window, "Esc")
    user.wait(lambda: previews.frame.max() < 200 and "off" in window.status.light.text())
    assert window.status.dose_mj_mm2 > 0

    user.fill(protocol.form, duration_s=60, waveform="triangle")
    user.press(window, "F5")
    user.wait(lambda: protocol.controls.bar.value() >= 1)
    assert not live.controls.isEnabled()
    user.type(window.rig_bar.mark_text, "drug in")
    user.press(window, "Ctrl+M")
    user.wait(lambda: protocol.controls.bar.value() >= 3)
    user.click(window.rig_bar.all_off_button)
    user.wait(lambda: analysis.view.result)
    cut = Run(runs.shown[0].path)
    assert cut.status == "aborted"
    assert [mark["text"] for mark in cut.recordings()[0].metadata.tags["marks"]] == ["drug in"]
    assert "not complete" in analysis.view.notes.text()

    user.fill(protocol.form, waveform="sine")
    user.click(runs.repeat_button)
    assert protocol.form.editors["waveform"].currentText() == "triangle"
    user.fill(protocol.form, duration_s=0.5)
    first = user.run_and_wait_for_analysis(window)
    user.menu(protocol.presets_button.menu(), "Copy as command")
    assert "duration: 0.5 s" in evrig(*shlex.split(QApplication.clipboard().text())[1:], "--dry-run").out

    user.row(runs.table, 0)
    user.row(runs.table, 1, Qt.KeyboardModifier.ControlModifier)
    user.click(runs.compare_button)
    assert runs.comparison.differences.rows == [["duration_s", "0.5", "60"]]
    runs.comparison.close()
    window.close()

    desk = open_window(first.path.parents[1])
    assert desk.link.rig is None
    analysis, view = desk.analysis_pane, desk.analysis_pane.view
    user.wait(lambda: desk.player.time.text() and desk.player.frames.image.image is not None)
    desk.player.events.box.setRange(xRange=(280, 320), yRange=(230, 270))
    seen = [np.ravel(side.box.viewRange()) for side in (desk.player.events, desk.player.frames)]
    assert np.allclose(*seen, atol=1)
    user.type(desk.player.bin, "0.1", confirm=True)
    user.click(desk.player.play_button)
    began = desk.player.scrubber.value()
    user.wait(lambda: desk.player.scrubber.value() > began + 2)
    user.pick(view.figure_choice, "Accumulated events")
    user.click(view.edit_button)
    box = view.figure_view.plotItem.vb
    user.drag(view.figure_view, box, (299, 253), (325, 253))
    user.drag(view.figure_view, box, (100, 100), (125, 100))
    user.drag(view.figure_view, box, (500, 100), (525, 100))
    user.click(view.editor.undo_button)
    user.click(user.button(view, ">"))
    assert not desk.close()
    assert len(view.editor.shapes) == 2 and ["shapes" in text for text in questions.texts] == [True, True]
    user.click(view.rerun_button)
    user.wait(lambda: view.result.path != first.path or analysis.error.text())
    rates = view.result.table("roi_rates")
    assert list(rates) == ["time_s", "roi_1", "roi_2"]
    assert rates["roi_1"].mean() > 50 * rates["roi_2"].mean()
    assert first.report.exists()
    assert analysis.result_choice.count() == 2
    user.click(view.figure_view.viewport(), user.point(view.figure_view, box, 299, 253))
    user.wait(lambda: view.linked_view.figure)
    assert np.allclose(view.linked_view.figure.series[0].y, rates["roi_1"])


def test_the_overnight_user_queues_runs_is_interrupted_and_reads_the_morning_page(
    open_window, user, monkeypatch
):
    window = open_window()
    user.use_virtual_rig(window)
    user.press(window, "Ctrl+3")
    protocol, queue = window.protocol_pane, window.queue_pane
    user.fill(protocol.labels, sample="dish 4")
    user.fill(protocol.form, duration_s=0.2, cameras="events", analysis="none")
    user.click(queue.add_button)
    user.fill(protocol.form, excitation_mw_mm2=3000)
    user.click(queue.add_button)
    user.wait(lambda: "outside the limit" in queue.error.text())
    user.click(queue.remove_button)
    user.fill(protocol.form, excitation_mw_mm2=2, analysis="activity")
    user.click(queue.add_button)
    user.fill(queue.entry_form, wait_s=1000, grid="{threshold = [4, 6]}")
    user.wait(lambda: "3 runs" in queue.cost.text())
    user.click(queue.dry_run_button)
    page = queue.findChild(QPlainTextEdit)
    assert page.toPlainText().count("mJ/mm²") >= 4
    user.click(user.button(page.window(), "Close"))

    user.click(queue.start_button)
    user.wait(lambda: queue.table.rows[0][1] == "1 complete")
    user.press(window, "Esc")
    user.wait(lambda: queue.runner.night is None)
    assert "off" in window.status.light.text()
    user.press(window, "Ctrl+Q")
    assert not window.isVisible()

    window = open_window()
    queue = window.queue_pane
    user.press(window, "Ctrl+3")
    user.wait(lambda: "Start carries on" in queue.cost.text())
    user.row(queue.table, 1)
    user.fill(queue.entry_form, wait_s=0)
    user.click(queue.start_button)
    user.wait(lambda: "3 of 3 runs complete" in queue.cost.text())
    assert QApplication.activeModalWidget() is None

    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", opened.append)
    user.menu(user.button(queue, "More").menu(), "Open the morning page")
    assert [Path(url.toLocalFile()) for url in opened] == [queue.draft.folder / PAGE]
    assert "3 of 3 runs complete" in (queue.draft.folder / PAGE).read_text("utf-8")
    user.tab(window, "Runs")
    runs = window.runs_pane
    assert [(run.sample, run.status) for run in runs.shown] == [("dish 4", "complete")] * 3
    user.wait(lambda: window.analysis_pane.view.result and window.analysis_pane.source == runs.shown[0].path)
