import pytest

from evrig.app.window.rig_editor import RigEditor
from evrig.instruments import load_rig


def test_closing_the_dialog_stops_the_check(window, user):
    user.use_virtual_rig(window)
    user.menu(window.menus.rig, "Check the wiring…")
    dialog = window.check_dialog
    user.click(dialog.start_button)
    dialog.close()
    user.wait(lambda: not window.link.is_busy)
    assert "the light is off" in dialog.summary.text()


@pytest.mark.parametrize("name", ["ti2-dvxplorer", "cerna-dvxplorer", "imx636", "virtual"])
def test_a_shipped_rig_comes_through_the_editor_unchanged(window, user, name):
    editor = RigEditor(load_rig(name), window)
    editor.show()
    user.click(editor.save_button)
    assert editor.error.text() == ""
    labels = {"name", "origin", "description"}
    assert load_rig(editor.saved).model_dump(exclude=labels) == load_rig(name).model_dump(exclude=labels)
