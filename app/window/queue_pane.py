"""A list of runs for the night. What has not started can be moved, edited and taken out, also while it goes."""

import contextlib
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog, QWidget

from evrig.app.queue_draft import HEADER, QueueDraft
from evrig.app.window.background import Desk
from evrig.app.window.dialogs import agreed, reveal, show_text
from evrig.app.window.form import Form
from evrig.app.window.protocol_pane import ProtocolPane
from evrig.app.window.queue_runner import QueueRunner
from evrig.app.window.rig_link import RigLink
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import (
    STRETCH,
    Message,
    button,
    column,
    menu_button,
    refusals,
    remembered,
    row,
    scrolling,
)
from evrig.protocols.queue import Entry, QueueFile, check_queue
from evrig.protocols.queue.checking import CheckedQueue
from evrig.protocols.queue.morning import PAGE
from evrig.protocols.queue.record import RECORD, QueueRecord
from evrig.recordings.errors import BadInput

SETTLE_MS = 400
FROM_PROTOCOL_PANE = ("protocol", "params")


class QueuePane(QWidget):
    def __init__(self, link: RigLink, desk: Desk, protocols: ProtocolPane) -> None:
        super().__init__()
        self._link, self._desk, self._protocols = link, desk, protocols
        self.draft, self.runner = QueueDraft(), QueueRunner(link, self)
        self._starting = False
        self._shown_place: int | None = None  # in the entry form
        self._dry_run: list[str] = []
        self.table, self.entry_form, self.settings_form = TextTable(), Form(), Form()
        self.entry_form.set_model(Entry, FROM_PROTOCOL_PANE)
        self.settings_form.set_model(QueueFile, ("run",))
        self.cost, self.error = Message("faint"), Message()
        self.add_button = button("Add", self.add, "The protocol and the values that the Protocol pane shows")
        self.up_button, down = button("Up", lambda: self._shift(-1)), button("Down", lambda: self._shift(1))
        self.remove_button = button("Remove", self._remove)
        self.start_button = button(
            "Start", lambda: self._check(start=True), "Check it all, then run it", "go"
        )
        self.dry_run_button = button("Dry run", lambda: show_text(self, "The queue's dry run", self._dry_run))
        more, menu = menu_button("More")
        menu.addAction("Show the entry in the Protocol pane", self._show_entry)
        menu.addAction("Give the entry the Protocol pane's values", self._replace)
        self._page_action = menu.addAction("Open the morning page", self._open_page)
        menu.addAction("Open a queue…", self._open_chosen)
        menu.addAction("Save the queue…", self._save_chosen)
        menu.addAction("New queue", lambda: self.open(None))
        edits = self.add_button, self.up_button, down, self.remove_button, more
        column(
            row(*edits, STRETCH, self.dry_run_button, self.start_button),
            (row((self.table, 3), (scrolling(self.entry_form, self.settings_form), 2)), 1),
            self.cost,
            self.error,
            into=self,
        )

        self._checking = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._checking.timeout.connect(self._check)
        self.table.selectionModel().selectionChanged.connect(self._selected)
        self.entry_form.changed.connect(self._edited)
        self.settings_form.changed.connect(self._edited)
        self.runner.changed.connect(self._show)
        self.runner.ended.connect(self._ended)
        link.rig_changed.connect(self._changed)
        link.busy_changed.connect(lambda: self._show())
        link.went_dark.connect(lambda: setattr(self, "_starting", False))
        draft = QueueDraft()
        with contextlib.suppress(BadInput):
            draft = (
                QueueDraft.read(Path(last) / RECORD)
                if (last := str(remembered().value("queue", "")))
                else draft
            )
        self._take_up(draft if draft.record and not draft.record.went_well else QueueDraft())

    def open(self, path: Path | None) -> None:
        """A queue file, the queue.json of one that is to be resumed, or an empty queue."""
        with refusals(self._refuse):
            if self.runner.night:
                raise BadInput("Stop this queue first.")
            draft = QueueDraft.read(path) if path else QueueDraft()
            if not self.draft.is_unsaved or agreed(
                self, "The queue has changes that are not saved. Drop them?"
            ):
                self._take_up(draft)
                remembered().setValue("queue", str(draft.folder or ""))

    def add(self) -> None:
        if values := self._from_protocol_pane():
            self.draft.entries.append(values)
            self._changed(len(self.draft.entries) - 1)

    def _replace(self) -> None:
        if (place := self._editable()) is not None and (values := self._from_protocol_pane()):
            self.draft.entries[place] |= values
            self._changed()

    def _show_entry(self) -> None:
        for place in self.table.selected_rows()[:1]:
            entry = self.draft.entries[place]
            self._protocols.choose(entry["protocol"], entry.get("params", {}))

    def _shift(self, step: int) -> None:
        place, entries = self._editable(), self.draft.entries
        if (
            place is not None
            and 0 <= place + step < len(entries)
            and not self.draft.has_started(place + step)
        ):
            entries.insert(place + step, entries.pop(place))
            self._changed(place + step)

    def _remove(self) -> None:
        if (place := self._editable()) is not None:
            del self.draft.entries[place]
            self._changed(min(place, len(self.draft.entries) - 1))

    def _take_up(self, draft: QueueDraft) -> None:
        self.draft = draft
        self.settings_form.set_values(draft.settings)
        self._changed(0)

    def _open_page(self) -> None:
        if self.draft.folder:
            reveal(self.draft.folder / PAGE)

    def _open_chosen(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open a queue", filter=f"Queues (*.toml {RECORD})")[0]:
            self.open(Path(name))

    def _save_chosen(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save the queue", "queue.toml", "Queues (*.toml)")[0]:
            with refusals(self._refuse):
                self.draft.write(Path(name))

    def _from_protocol_pane(self) -> dict[str, Any] | None:
        with refusals(self._refuse):
            if protocol := self._protocols.protocol:
                return {"protocol": protocol.name, "params": _given(self._protocols.values())}
        return None

    def _editable(self) -> int | None:
        return next(
            (place for place in self.table.selected_rows()[:1] if not self.draft.has_started(place)), None
        )

    def _selected(self) -> None:
        for place in self.table.selected_rows()[:1]:
            if place != self._shown_place:
                self._shown_place = place
                self.entry_form.set_values(self.draft.entries[place])
        self.entry_form.setEnabled(self._editable() is not None)

    def _edited(self) -> None:
        with contextlib.suppress(BadInput):  # the check names it
            self.draft.settings = self.settings_form.values()
            if (place := self._editable()) is not None:
                entry = self.draft.entries[place]
                kept = {name: entry[name] for name in FROM_PROTOCOL_PANE if name in entry}
                self.draft.entries[place] = kept | _given(self.entry_form.values())
        self._changed()

    def _changed(self, select: int | None = None) -> None:
        self._starting = False
        self._desk.drop(self)
        self.dry_run_button.setEnabled(False)
        self.cost.say("Checking…" * bool(self.draft.entries and self._link.rig))
        self._checking.start()
        if select is not None:
            self._shown_place = None
        self._show(select)

    def _check(self, start: bool = False) -> None:
        """While a queue is going, only a press applies the edits, so that half a typed number never starts a run."""
        self._checking.stop()
        self._desk.drop(self)
        self._starting, draft = start, self.draft
        if not (draft.entries and self._link.rig):
            self.error.say()
            return
        with refusals(self._refuse):
            self.settings_form.values(), self.entry_form.values()  # what they cannot read is not in the draft
            earlier = (draft.folder, draft.record.scripts) if draft.record else ()
            arguments = draft.parsed(), self._link.rig, *earlier
            self._desk.ask(self, check_queue, *arguments, then=self._checked, failed=self._refuse)

    def _refuse(self, error: BaseException) -> None:
        self.cost.say()
        self.error.say(f"{error}" + " The queue goes on as it was." * bool(self.runner.night))

    def _checked(self, checked: CheckedQueue) -> None:
        night, draft = self.runner.night, self.draft
        resumes = f"Start carries on with {checked.folder.name}. " * bool(draft.record and not night)
        self.cost.say(resumes + checked.lines[-1])
        self._dry_run = checked.lines
        self.dry_run_button.setEnabled(True)
        self.error.say("; ".join(checked.warnings))
        if night and self._starting:
            night.revise(checked)
            draft.note_kept()
        elif night and night.record.queue != checked.record.queue:
            self.error.say("Press Apply for the edits to take hold.")
        elif self._starting and not self._link.is_busy:
            with refusals(self._refuse):
                remembered().setValue("queue", str(checked.folder))
                draft.record, draft.folder = self.runner.start(checked).record, checked.folder
                draft.note_kept()
        self._show()

    def _ended(self, record: QueueRecord) -> None:
        self._starting = False
        self.draft.record = None if record.went_well else record
        self.cost.say(f"{record.headline()}.")
        self._show()

    def _show(self, select: int | None = None) -> None:
        rows, night = self.draft.rows(), self.runner.night
        place = next(iter(self.table.selected_rows()), None) if select is None else select
        if rows != self.table.rows:
            self.table.show_rows(HEADER, rows)
        if place is not None and (select is not None or self.table.selected_rows() != [place]):
            self.table.selectRow(place)
        self._selected()
        self.start_button.setText("Apply" if night else "Start")
        self.start_button.setEnabled(bool(rows and self._link.rig and (night or not self._link.is_busy)))
        self._page_action.setEnabled(self.draft.folder is not None)


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
