"""From a snapshot to the crosstalk matrix, by mouse alone."""

import numpy as np
from PySide6.QtCore import Qt

from evrig.analysis.kernels.affine import map_points
from evrig.instruments.rig_file import SHIPPED
from evrig.recordings import Run

SIZES = {"event_camera": (180, 150), "frame_camera": (260, 220), "projector": (270, 230)}


def test_drawn_rois_are_grouped_previewed_lit_and_measured(window, user, tmp_path):
    small = (SHIPPED / "virtual.toml").read_text(encoding="utf-8")
    for table, (width, height) in SIZES.items():
        small = small.replace(
            f"[{table}]\n", f"[{table}]\nwidth = {width}\nheight = {height}\noffset_um = [0, 0]\n"
        )
    specimen = 'specimen = {kind = "organoid", width_um = 140, height_um = 110}'
    (tmp_path / "small.toml").write_text(small.replace("seed = 0", specimen), encoding="utf-8")
    window.rig_bar.use(str(tmp_path / "small.toml"))
    user.click(window.rig_bar.real_time)
    user.tab(window, "Targets")
    pane, protocol = window.targets_pane, window.protocol_pane
    view, order = pane.view, pane.order
    user.click(pane.snapshot_button)
    user.click(pane.find_button)
    user.wait(lambda: order.list.count() == 6 and pane.mirrors.image is not None)
    centres = [shape.points.mean(axis=0) for shape in pane.editor.shapes]
    user.click(pane.editor.clear_button)
    assert "rois" not in protocol.values()

    user.click(pane.editor.tools["circle"])
    user.drag(view, view.box, (171, 142), (177, 142))
    user.wait(lambda: "out of the DMD's reach" in pane.error.text() and "reach" in protocol.error.text())
    user.click(pane.editor.undo_button)
    for centre in centres[:3]:
        user.drag(view, view.box, centre, centre + np.array([9, 0]))
    user.click(pane.editor.tools["freehand"])
    user.drag(view, view.box, *(centres[3] + 8 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])))
    for place, modifier in ((2, Qt.KeyboardModifier.NoModifier), (3, Qt.KeyboardModifier.ControlModifier)):
        user.click(
            order.list.viewport(), order.list.visualItemRect(order.list.item(place)).center(), modifier
        )
    user.click(order.group_button)
    user.click(order.up_button)
    assert protocol.values()["groups"] == [[1], [3, 4], [2]]
    user.wait(lambda: pane.mirrors.image is not None and "mJ/mm²" in order.list.item(1).text())
    mirrors = np.argwhere(pane.mirrors.image)[:, ::-1]

    result = user.run_and_wait_for_analysis(window)
    assert window.analysis_pane.view.figure_view.figure.title == "Crosstalk: sCMOS"
    crosstalk = result.table("crosstalk").set_index("roi")
    assert crosstalk.idxmax(axis=1)[["1", "2"]].tolist() == ["roi_1", "roi_2"]
    assert result.table("pulses")["roi"].tolist() == [1, 3, 4, 2] * 5
    to_events = Run(result.summary.source).record.calibrations["calibrate-dmd"]["events"]["matrix"]
    x, y = np.rint(map_points(to_events, mirrors)).astype(int).T
    assert set(result.image("rois")[y, x]) == {3, 4}
