from evrig.protocols.queue import read_queue
from evrig.protocols.queue.record import QueueRecord
from evrig.recordings import Run


def test_a_queue_is_made_edited_while_it_goes_stopped_and_resumed(open_window, user, tmp_path):
    window = open_window()
    pane = window.queue_pane
    user.use_virtual_rig(window)
    window.docks.lay_out("Overnight")
    for threshold in (3, 4, 6):
        window.protocol_pane.choose("record", {"duration_s": 0.2, "analysis": "none", "cameras": "events"})
        user.fill(window.protocol_pane.form, threshold=threshold)
        user.click(pane.add_button)
    user.row(pane.table, 1)
    user.fill(pane.entry_form, wait_s=1000, grid="{threshold = [1]}")
    user.wait(lambda: "in the grid and has a value too" in pane.error.text())
    user.fill(pane.entry_form, grid="{dff = [0.1, 0.2]}")
    user.wait(lambda: "4 runs" in pane.cost.text())
    pane.draft.write(tmp_path / "queue.toml")
    assert [entry.count for entry in read_queue(tmp_path / "queue.toml").run] == [1, 2, 1]

    user.click(pane.start_button)
    user.wait(lambda: pane.table.rows[0][1] == "1 complete")
    assert not window.protocol_pane.controls.run_button.isEnabled()
    assert [run.status for run in window.runs_pane.shown] == ["complete"]  # already during the wait
    user.row(pane.table, 0)
    user.click(pane.remove_button)
    assert len(pane.draft.entries) == 3  # it has run
    window.link.process.process.kill()
    user.row(pane.table, 2)
    user.click(pane.up_button)
    user.wait(lambda: "Press Apply" in pane.error.text())
    assert len(pane.runner.night.record.to_do) == 3
    user.click(pane.start_button)
    user.wait(lambda: [row[1] for row in pane.table.rows] == ["1 complete", "1 complete", "2 waiting"])
    window.link.all_off()
    user.wait(lambda: pane.runner.night is None)
    assert not window.link.is_busy
    assert [Run(run).record.parameters["threshold"] for run in sorted(pane.draft.folder.glob("00*"))] == [
        3,
        6,
    ]
    window.shut_down()

    window = open_window()
    pane = window.queue_pane
    window.docks.lay_out("Overnight")
    user.wait(lambda: "Start carries on" in pane.cost.text())
    user.row(pane.table, 2)
    user.fill(pane.entry_form, wait_s=0)
    user.click(pane.start_button)
    user.wait(lambda: "4 of 4 runs complete" in pane.cost.text())
    assert (
        QueueRecord.load(pane.draft.folder).went_well
        and len(list(pane.draft.folder.glob("*/recordings/*.h5"))) == 4
    )
