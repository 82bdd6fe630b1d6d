import numpy as np
import psutil
import pytest
from _night_rig import write_rig
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QApplication, QFileDialog, QInputDialog

from evrig.analysis.catalog import ANALYSES, load_analysis
from evrig.analysis.figures import Picture
from evrig.app.window import background
from evrig.app.window.figure_view import FigureView
from evrig.app.window.form import Form
from evrig.instruments import load_rig
from evrig.protocols import jobs, run
from evrig.protocols.catalog import PROTOCOLS, load_protocol
from evrig.protocols.presets import presets
from evrig.protocols.snapshots import frame_to_event_pixels
from evrig.recordings import Run
from evrig.recordings.calibrations import CameraRegistration, save_calibration
from evrig.recordings.files import now
from evrig.recordings.parameters import BadParameters, parse, read_toml

SCRIPT = """
from evrig.protocols import *

class Mine(Parameters):
    {field}: float = 0.0005

def mine(rig, params: Mine):
    rig.note("answer", text=rig.ask("Which <b>dish</b>?"))
    rig.record("a", Timeline(duration_s=0.2, led=Constant(level_a=params.{field})))
"""


def test_a_script_gets_a_form_that_follows_its_edits_and_may_ask(watched, user, tmp_path, monkeypatch):
    script, pane = tmp_path / "mine.py", watched.protocol_pane
    script.write_text(SCRIPT.format(field="current_a"), "utf-8")
    watched.open_source(script)
    assert pane.form.editors["current_a"].text() == "0.0005"
    stuck = tmp_path / "stuck"
    endless = f"    open({str(stuck)!r}, 'w').close()\n    while True: __import__('time').sleep(0.01)\n"
    script.write_text(SCRIPT.format(field="current_a") + endless, "utf-8")
    user.wait(stuck.exists)
    monkeypatch.setattr(background, "STUCK_MS", 0)
    script.write_text(SCRIPT.format(field="level a"), "utf-8")
    user.wait(lambda: "line 5" in pane.error.text() and not watched.desk.is_busy)
    monkeypatch.setattr(background, "STUCK_MS", 60_000)
    script.write_text(SCRIPT.format(field="level_a"), "utf-8")
    user.wait(lambda: "level_a" in pane.form.editors and not pane.error.text())
    user.fill(pane.form, level_a=50)
    user.wait(lambda: "outside the limit" in pane.error.text())
    user.fill(pane.form, level_a=0.5)
    user.click(pane.controls.run_button)
    user.wait(lambda: hasattr(watched, "question"))
    watched.question.setTextValue("the second")
    watched.question.accept()
    user.wait(lambda: not watched.link.is_busy)
    assert "the second" in [entry.get("text") for entry in Run(watched.source).journal()]


def test_values_stay_exact_through_form_and_preset_and_errors_lie_beside_their_field(
    watched, user, monkeypatch
):
    pane = watched.protocol_pane
    user.fill(pane.form, excitation_mw_mm2="0.000512345678901", duration_s="-1", frame_region="1, 2, 30 ,40")
    user.wait(lambda: "marked" in pane.error.text())
    assert "greater than 0" in pane.form._errors["duration_s"].text()
    user.fill(pane.form, duration_s="2")
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("../mine", True))
    user.menu(pane.presets_button.menu(), "Save as a preset…")
    user.menu(pane.presets_button.menu(), "Defaults")
    assert pane.values() == {}
    user.menu(pane.presets_button.menu(), "mine")
    assert pane.values() == {
        "duration_s": 2,
        "excitation_mw_mm2": 0.000512345678901,
        "frame_region": [1, 2, 30, 40],
    }

    choice = pane.form.editors["waveform"]
    choice.setFocus()
    no_keys = Qt.MouseButton.NoButton, Qt.KeyboardModifier.NoModifier, Qt.ScrollPhase.NoScrollPhase, False
    QApplication.sendEvent(
        choice, QWheelEvent(QPointF(5, 5), QPointF(5, 5), QPoint(), QPoint(0, -120), *no_keys)
    )
    assert choice.currentText() == "constant"


def test_a_form_explains_the_field_in_hand_and_hides_only_what_is_unused_and_unset(window, user):
    form = window.protocol_pane.form
    assert not form.editors["dff"].isVisible()
    user.fill(form, waveform="sine", dff=0.5)
    user.wait(lambda: "A waveform's swing" in form._helps["dff"].text())
    user.fill(form, waveform="constant")
    assert form.editors["dff"].isVisible() and not form.editors["frequency_hz"].isVisible()


def test_each_sample_keeps_its_dose(watched, user):
    labels, light = watched.protocol_pane.labels, watched.live_pane.controls.light_button
    user.click(light)
    user.wait(lambda: watched.status.dose_mj_mm2 > 0)
    user.click(light)
    user.wait(lambda: "off" in watched.status.light.text())
    given = watched.status.dose_mj_mm2
    for sample, expected in (("first", given), ("second", 0), ("first", given)):
        user.type(labels.editors["sample"], sample, confirm=True)
        user.wait(lambda expected=expected: watched.status.dose_mj_mm2 == pytest.approx(expected))


def test_a_sample_without_a_name_keeps_the_dose_of_its_runs(watched, user):
    watched.protocol_pane.start(
        jobs.run, "record", {"duration_s": 1, "cameras": "events", "analysis": "none"}, None
    )
    user.wait(lambda: not watched.link.is_busy)
    reports = []
    watched.link.live.connect(reports.append)
    watched.link.call(jobs.set_light, 0)
    user.wait(lambda: reports)
    assert watched.status.dose_mj_mm2 == pytest.approx(3)


def test_a_colour_bar_reads_in_the_pictures_own_values(qtbot):
    qtbot.addWidget(view := FigureView())
    view.show_figure(Picture("", np.eye(2), limits=(0, 0.3), value_label="ΔF/F₀"))
    axis = view._key.axis
    assert (axis.range, axis.autoSIPrefixScale) == ([0, 0.3], 1)


def test_the_live_frame_lies_where_the_registration_of_these_optics_puts_it(window, user):
    rig, matrix = load_rig("virtual"), ((0.8, 0.1, -40), (-0.1, 0.8, 12), (0, 0, 1))
    fit = {"frames_to_events": matrix, "frame_points": (), "event_points": (), "residual_px": 0.1}
    header = {"made": now(), "rig": rig.name, "simulated": True}
    save_calibration(CameraRegistration(**header, **fit, optics=rig.calibrated_optics()))
    user.click(window.welcome.virtual)
    centre = window.live_pane.frames.image.transform().map(QPointF(100.5, 200.5))
    assert centre.toTuple() == pytest.approx((60, 162))
    assert not frame_to_event_pixels(load_rig("virtual", {"optics": {"magnification": 40}}))[1]


def test_every_model_and_preset_passes_through_a_form_unchanged(qtbot):
    form = Form()
    qtbot.addWidget(form)
    cases = [(load_analysis(name).model, {}) for name in ANALYSES.names()]
    for name in PROTOCOLS.names():
        cases += [
            (load_protocol(name).model, values) for values in ({}, *map(read_toml, presets(name).values()))
        ]
    for model, values in cases:
        own = {name: value for name, value in values.items() if name in model.model_fields}
        form.set_model(model)
        form.set_values(own)
        assert form.values().keys() <= own.keys()
        if not any(field.is_required() for field in model.model_fields.values()):
            assert parse(model, form.values()) == parse(model, own)


@pytest.mark.parametrize("text", ["0.1, 0.25", "[0.1,0.25]", "0.1 0.25", "0.1; 0.25", ".1, .25"])
def test_a_list_is_read_as_people_type_it_but_a_decimal_comma_is_refused(qtbot, text):
    form, model = Form(), load_protocol("characterize").model
    qtbot.addWidget(form)
    form.set_model(model)
    form.editors["dffs"].setText(text)
    assert parse(model, form.values()).dffs == (0.1, 0.25)
    form.editors["dffs"].setText("0,2")
    with pytest.raises(BadParameters, match="with a point"):
        form.values()


def test_runs_are_searched_and_noted_and_a_failed_analysis_is_tried_again(
    open_window, user, tmp_path, monkeypatch
):
    for sample in ("dish one", "dish two"):
        run("record", write_rig(tmp_path), {"duration_s": 0.2, "sample": sample, "analysis": "none"})
    window = open_window()
    runs, analysis = window.runs_pane, window.analysis_pane
    user.wait(lambda: len(runs.shown) == 2)
    user.type(runs.search, "TWO record")
    user.row(runs.table, 0)
    monkeypatch.setattr(QInputDialog, "getText", lambda *_: ("bubbles", True))
    user.click(runs.note_button)
    user.type(runs.search, "bubbles")
    user.wait(lambda: analysis.source)
    assert [found.sample for found in runs.shown] == ["dish two"]

    user.click(analysis.settings.analyse_button)
    user.wait(lambda: analysis.jobs.worker.pid)
    psutil.Process(analysis.jobs.worker.pid).kill()
    user.wait(lambda: "died" in analysis.error.text())
    user.tab(window, "Jobs")
    user.click(analysis.job_list.retry_button)
    user.click(analysis.job_list.cancel_button)
    user.wait(lambda: analysis.job_list.table.rows[0][1] == "cancelled")
    user.click(analysis.job_list.retry_button)
    user.wait(lambda: analysis.view.result)
    user.tab(window, "Figures")
    for name, start in (
        ("rate.svg", b"<?xml"),
        ("rate.png", b"\x89PNG"),
        ("rate.csv", b"series,time (s),events per ms,low,high,simulated"),
    ):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, name=name: (str(tmp_path / name), ""))
        user.click(analysis.view.export_button)
        user.wait(lambda name=name: name in analysis.view._caption.text())
        assert (tmp_path / name).read_bytes().startswith(start)


def test_the_rig_editor_writes_a_rig_file_and_names_what_is_wrong(window, user):
    user.click(window.welcome.real)
    editor = window.rig_bar.editor
    user.pick(editor.model_rig, "virtual")
    user.fill(editor.pages["optics"].form, objective='40x "water"', magnification=-40)
    user.click(editor.save_button)
    assert "optics.magnification" in editor.error.text()
    user.fill(editor.pages["optics"].form, magnification=40)
    user.click(editor.save_button)
    assert window.link.rig == load_rig(editor.saved)
    assert (window.link.rig.optics.objective, window.link.rig.optics.magnification) == ('40x "water"', 40)
    assert window.link.rig.devices == load_rig("virtual").devices


def test_the_window_fits_a_small_screen_and_remembers_its_layout(window, user, open_window):
    assert window.minimumSizeHint().width() <= 1366 and window.minimumSizeHint().height() <= 700
    user.use_virtual_rig(window)
    for keys in ("Ctrl+1", "Ctrl+2", "Ctrl+3"):
        user.press(window, keys)
        assert window.width() == 1366 and window.docks.docks["Analysis"].geometry().right() < 1366
    user.press(window, "Ctrl+4")
    assert not window.protocol_pane.isVisible()
    window.close()
    assert not open_window().protocol_pane.isVisible()


def test_the_sample_and_a_forms_edits_stay_when_another_protocol_is_chosen(watched, user, open_window):
    pane = watched.protocol_pane
    user.fill(pane.labels, sample="first")
    user.fill(pane.form, duration_s=0.2, analysis="none")
    user.click(pane.controls.run_button)
    user.wait(lambda: "Finished" in pane.controls.state.text() and "1 step" in pane.cost.text())
    user.fill(pane.form, duration_s=0.3)
    assert "1 step" not in pane.cost.text()
    user.pick(pane.protocol_choice, "scan")
    user.fill(pane.labels, sample="second")
    user.pick(pane.protocol_choice, "record")
    expected = {"sample": "second", "duration_s": 0.3, "analysis": "none"}
    assert pane.values() == expected
    watched.close()
    assert open_window().protocol_pane.values() == expected
