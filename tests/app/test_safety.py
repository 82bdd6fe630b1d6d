"""No light is left on, and no work is lost, when the window closes or a process dies."""

from _night_rig import is_lit

from evrig.app.drawn import Shape
from evrig.app.window.rig_editor import RigEditor
from evrig.instruments.devices import MAY_BE_LIT
from evrig.recordings import Run
from evrig.recordings.rois import Circle


def test_closing_during_a_run_asks_first_then_darkens_and_keeps_the_data(watched, user, tmp_path, questions):
    user.fill(watched.protocol_pane.form, duration_s=600)
    user.click(watched.protocol_pane.controls.run_button)
    user.wait(
        lambda: (
            watched.runs_pane.shown
            and "left" in watched.protocol_pane.controls.state.text()
            and is_lit(tmp_path)
        )
    )
    assert not watched.close()
    assert is_lit(tmp_path)
    questions.agree = True
    assert watched.close()
    assert not is_lit(tmp_path)
    cut = Run(watched.runs_pane.shown[0].path, recover=False)
    assert (cut.status, len(cut.recordings())) == ("aborted", 1)


def test_light_by_hand_keeps_to_the_limit_and_goes_off_with_the_window(watched, user, tmp_path):
    controls = watched.live_pane.controls
    user.click(controls.light_button)
    user.wait(lambda: controls.light_button.isChecked())
    user.type(controls.excitation, "1000", confirm=True)
    user.wait(lambda: "outside the limit" in controls.error.text())
    assert controls.excitation.text() == "1"
    assert is_lit(tmp_path)
    watched.close()
    assert not is_lit(tmp_path)


def test_a_run_whose_rig_process_is_killed_goes_dark_and_is_offered_at_the_next_start(
    watched, user, open_window, tmp_path
):
    user.fill(watched.protocol_pane.form, duration_s=3, cameras="events")
    user.click(watched.protocol_pane.controls.run_button)
    user.wait(lambda: watched.runs_pane.shown)
    watched.link.process.process.kill()
    user.wait(lambda: "died" in watched.banner.message.text() and not watched.link.is_busy)
    assert not is_lit(tmp_path)
    watched.close()

    again = open_window()
    user.wait(lambda: "was interrupted with 1 step left" in again.banner.message.text())
    assert not is_lit(tmp_path)
    user.click(again.banner.action_button)
    user.wait(lambda: again.runs_pane.shown[0].status == "complete")


def test_after_a_crash_the_window_says_that_the_rig_is_dark_and_the_next_run_can_be_aborted(
    watched, user, tmp_path
):
    link, live, controls = watched.link, watched.live_pane, watched.protocol_pane.controls
    live.editor.set_shapes([Shape(Circle(20, 20, 5).outline())])
    user.type(live.controls.excitation, "0.25")
    user.press(watched, "Ctrl+L")
    user.wait(lambda: "LIGHT ON, 0.25" in watched.status.light.text())
    link.process.process.kill()
    user.wait(lambda: link.fault)
    assert not is_lit(tmp_path) and "ON" not in watched.status.light.text()

    user.fill(watched.protocol_pane.form, duration_s=600, analysis="none")
    user.click(controls.run_button)
    user.wait(lambda: "left" in controls.state.text() and is_lit(tmp_path))
    assert "has the light" in watched.status.light.text() and not controls.run_button.isEnabled()
    assert len(live.editor.shapes) == 1

    process = link.process
    watched.rig_bar.use("virtual")  # as a rig editor that was left open does
    assert link.process is process and is_lit(tmp_path) and "in use" in watched.banner.message.text()
    user.click(controls.abort_button)
    user.wait(lambda: not link.is_busy)
    assert not is_lit(tmp_path)


def test_a_light_that_may_be_on_stays_in_view_until_all_off_succeeds_and_is_named_on_closing(
    watched, user, questions
):
    link, light = watched.link, watched.status.light
    link.hold(True)
    link.process.messages.put(("problem", f"{MAY_BE_LIT}; check it"))
    link.hold(False)
    assert "MAY BE ON" in light.text()
    user.press(watched, "Esc")
    user.wait(lambda: "Light off" in light.text())
    link.process.messages.put(("problem", f"{MAY_BE_LIT}; check it"))
    watched.close()
    assert MAY_BE_LIT in questions.texts[-1]


def test_an_edited_queue_or_rig_is_not_dropped_without_a_question(window, user, questions, tmp_path):
    queue = window.queue_pane
    user.press(window, "Ctrl+3")
    user.click(queue.add_button)
    user.menu(user.button(queue, "More").menu(), "New queue")
    assert len(queue.draft.entries) == 1
    assert not window.close() and "The queue has changes" in questions.texts[-1]
    queue.draft.write(tmp_path / "queue.toml")

    user.click(window.welcome.real)
    editor = window.findChild(RigEditor)
    user.fill(editor.pages["optics"].form, magnification=40)
    user.pick(editor.model_rig, "virtual")
    user.click(user.button(editor, "Cancel"))
    assert editor.isVisible() and editor.pages["optics"].form.values()["magnification"] == 40
    assert not window.close() and "The rig has" in questions.texts[-1] and "queue" not in questions.texts[-1]
    questions.agree = True
    user.click(user.button(editor, "Cancel"))
    questions.agree = False
    assert window.close()
