"""A list of runs for the night. What has not started can be moved, edited and taken out, also while it goes."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QFileDialog, QMenu, QPushButton, QWidget

from evrig.app.fields import as_toml, toml_text
from evrig.app.window.background import Desk
from evrig.app.window.form import Form
from evrig.app.window.protocol_pane import ProtocolPane
from evrig.app.window.result_view import reveal
from evrig.app.window.rig_link import RigLink
from evrig.app.window.tables import TextTable
from evrig.app.window.widgets import (
    STRETCH,
    Message,
    button,
    column,
    remembered,
    row,
    scrolling,
    show_text,
)
from evrig.protocols import jobs
from evrig.protocols.plan import Labels
from evrig.protocols.queue import Entry, Night, QueueFile, check_queue, read_queue
from evrig.protocols.queue.checking import CheckedQueue
from evrig.protocols.queue.morning import PAGE
from evrig.protocols.queue.record import RECORD, Job, QueueRecord
from evrig.recordings.errors import BadInput
from evrig.recordings.files import write_text
from evrig.recordings.parameters import parse

TEND_MS, SETTLE_MS = 100, 400
HEADER = ("Protocol", "State", "When", "Settings")


class QueuePane(QWidget):
    def __init__(self, link: RigLink, desk: Desk, protocols: ProtocolPane) -> None:
        super().__init__()
        self._link, self._desk, self._protocols = link, desk, protocols
        self.entries: list[dict[str, Any]] = []
        self.night: Night | None = None
        self.folder: Path | None = None  # of the last night
        self._earlier: QueueRecord | None = None  # which Start carries on with
        self._starting = self._holds_rig = False
        self._shown_place: int | None = None  # in the entry form
        self.table, self.entry_form, self.settings_form = TextTable(), Form(), Form()
        self.entry_form.set_model(Entry, ("protocol", "params"))
        self.settings_form.set_model(QueueFile, ("run",))
        self.cost, self.error = Message("faint"), Message()
        self.add_button = button("Add", self.add, "The protocol and the values that the Protocol pane shows")
        self.up_button = button("Up", lambda: self.shift(-1))
        self.remove_button = button("Remove", self.remove)
        self.start_button = button("Start", self.start, "Check it all, then run it", "go")
        self._dry_run: list[str] = []
        self.dry_run_button = button("Dry run", lambda: show_text(self, "The queue's dry run", self._dry_run))
        self.dry_run_button.setEnabled(False)
        more = QPushButton("More")
        more.setMenu(menu := QMenu(self))
        menu.addAction("Show the entry in the Protocol pane", self.show_entry)
        menu.addAction("Give the entry the Protocol pane's values", self.replace)
        self.report_action = menu.addAction("Open the morning page", self._open_page)
        menu.addAction("Open a queue…", self._open_chosen)
        menu.addAction("Save the queue…", self._save_chosen)
        menu.addAction("New queue", lambda: self._load({}, None))
        down = button("Down", lambda: self.shift(1))
        edits = self.add_button, self.up_button, down, self.remove_button, more
        forms = scrolling(self.entry_form, self.settings_form)
        listing = row((self.table, 3), (forms, 2))
        column(
            row(*edits, STRETCH, self.dry_run_button, self.start_button),
            (listing, 1),
            self.cost,
            self.error,
            into=self,
        )

        self._checking = QTimer(self, singleShot=True, interval=SETTLE_MS)
        self._checking.timeout.connect(self._check)
        self._tending = QTimer(self, interval=TEND_MS)
        self._tending.timeout.connect(self._tend)
        self.table.selectionModel().selectionChanged.connect(self._selected)
        self.entry_form.changed.connect(self._entry_edited)
        self.settings_form.changed.connect(self._changed)
        link.rig_changed.connect(self._changed)
        link.busy_changed.connect(self._show)
        link.went_dark.connect(self._stop)
        with contextlib.suppress(BadInput):
            if (last := str(remembered().value("queue", ""))) and not QueueRecord.load(Path(last)).went_well:
                self.open(Path(last) / RECORD)
        self._show()

    def open(self, path: Path) -> None:
        """A queue file, or the queue.json of one that is to be resumed."""
        earlier = QueueRecord.load(path.parent) if path.name == RECORD else None
        queue = earlier.queue if earlier else read_queue(path)
        self._load(queue.model_dump(mode="json", exclude_defaults=True), earlier, path.parent)

    def save(self, path: Path) -> None:
        tables = (f"\n[[run]]\n{toml_text(entry)}" for entry in self.entries)
        write_text(path, toml_text(self.settings_form.values()) + "".join(tables))

    def add(self) -> None:
        if values := self._from_protocol_pane():
            self.entries.append(values)
            self._changed(len(self.entries) - 1)

    def replace(self) -> None:
        if (place := self._editable()) is not None and (values := self._from_protocol_pane()):
            self.entries[place] |= values
            self._changed()

    def show_entry(self) -> None:
        for place in self.table.selected_rows()[:1]:
            self._protocols.choose(self.entries[place]["protocol"], self.entries[place].get("params", {}))

    def shift(self, step: int) -> None:
        place = self._editable()
        if (
            place is not None
            and 0 <= place + step < len(self.entries)
            and not self._has_started(place + step)
        ):
            self.entries.insert(place + step, self.entries.pop(place))
            self._changed(place + step)

    def remove(self) -> None:
        if (place := self._editable()) is not None:
            del self.entries[place]
            self._changed(min(place, len(self.entries) - 1))

    def start(self) -> None:
        """While a queue is going this applies the edits, so that half a typed number never starts a run."""
        self._starting = True
        self._check()

    def shut_down(self) -> None:
        """After the link has closed."""
        self._tending.stop()
        if self.night:
            self.night.stop("stopped by closing the window")
            self.night.close()

    def _load(self, values: dict[str, Any], earlier: QueueRecord | None, folder: Path | None = None) -> None:
        if self.night:
            self._refuse(BadInput("Stop this queue first."))
            return
        self.entries, self._earlier = values.pop("run", []), earlier
        self.folder = folder if earlier else None
        remembered().setValue("queue", str(self.folder or ""))
        self.settings_form.set_values(values)
        self._changed(0)

    def _open_page(self) -> None:
        if self.folder:
            reveal(self.folder / PAGE)

    def _open_chosen(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open a queue", filter=f"Queues (*.toml {RECORD})")[0]:
            with self._refusals():
                self.open(Path(name))

    def _save_chosen(self) -> None:
        if name := QFileDialog.getSaveFileName(self, "Save the queue", "queue.toml", "Queues (*.toml)")[0]:
            with self._refusals():
                self.save(Path(name))

    @contextlib.contextmanager
    def _refusals(self) -> Iterator[None]:
        try:
            yield
        except (BadInput, OSError) as error:
            self._refuse(error)

    def _from_protocol_pane(self) -> dict[str, Any] | None:
        with self._refusals():
            if protocol := self._protocols.protocol:
                values = {
                    name: value for name, value in self._protocols.values().items() if value is not None
                }
                return {"protocol": protocol.name, "params": values}
        return None

    def _jobs(self) -> list[Job]:
        record = self.night.record if self.night else self._earlier
        return record.jobs if record else []

    def _has_started(self, place: int) -> bool:
        return any(job.folder and job.entry == place for job in self._jobs())

    def _editable(self) -> int | None:
        return next((place for place in self.table.selected_rows() if not self._has_started(place)), None)

    def _selected(self) -> None:
        for place in self.table.selected_rows()[:1]:
            if place != self._shown_place:
                self._shown_place = place
                self.entry_form.set_values(self.entries[place])
        self.entry_form.setEnabled(self._editable() is not None)

    def _entry_edited(self) -> None:
        with self._refusals():
            if (place := self._editable()) is not None:
                kept = {
                    name: value
                    for name, value in self.entries[place].items()
                    if name in ("protocol", "params")
                }
                self.entries[place] = kept | {
                    name: value for name, value in self.entry_form.values().items() if value is not None
                }
                self._changed()

    def _changed(self, select: int | None = None) -> None:
        self._starting = False
        self.dry_run_button.setEnabled(False)
        self._checking.start()
        if select is not None:
            self._shown_place = None
        self._show(select=select)

    def _check(self) -> None:
        self._checking.stop()
        if not (self.entries and self._link.rig):
            self.cost.say()
            return
        with self._refusals():
            queue = parse(QueueFile, self.settings_form.values() | {"run": self.entries})
            record = self.night.record if self.night else self._earlier
            out, scripts = (self.folder, record.scripts) if record else (None, None)
            self._desk.ask(
                self, check_queue, queue, self._link.rig, out, scripts, then=self._take, failed=self._refuse
            )

    def _refuse(self, error: BaseException) -> None:
        self._starting = False
        self.cost.say()
        self.error.say(f"{error}" + " The queue goes on as it was." * bool(self.night))

    def _take(self, checked: CheckedQueue) -> None:
        with self._refusals():
            if checked.record.queue != parse(QueueFile, self.settings_form.values() | {"run": self.entries}):
                return  # edited since, and being checked again
            resumes = f"Start carries on with {checked.folder.name}. " * bool(
                self._earlier and not self.night
            )
            self.cost.say(resumes + checked.lines[-1])
            self._dry_run = list(checked.lines)
            self.dry_run_button.setEnabled(True)
            self.error.say("; ".join(checked.warnings))
            if self.night and self._starting:
                self._starting = False
                self.night.revise(checked)
            elif self.night and self.night.record.queue != checked.record.queue:
                self.error.say("Press Apply for the edits to take hold.")
            elif self._starting and not self._link.is_busy:
                self.night, self.folder, self._starting = Night(checked), checked.folder, False
                remembered().setValue("queue", str(self.folder))
                self._link.call(jobs.set_light, 0)
                self._hold_rig(True)
                self._tending.start()

    def _hold_rig(self, held: bool) -> None:
        self._holds_rig = held
        self._link.hold(held)

    def _stop(self) -> None:
        self._starting = False
        if self.night:
            self.night.stop()

    def _tend(self) -> None:
        night, link = self.night, self._link
        assert night and link.rig
        if night.needs_rig and not self._holds_rig and not link.is_busy:  # an entry was added at its very end
            self._hold_rig(True)
        night.tend(link.process if self._holds_rig else None)
        if self._holds_rig and night.needs_rig and not (link.process and link.process.is_alive):
            link.open(link.rig)
            self._hold_rig(True)
        if self._holds_rig and not night.needs_rig:
            self._hold_rig(False)
        if night.is_over:
            self._tending.stop()
            night.close()
            self.night, self._earlier = None, None if night.record.went_well else night.record
            self.cost.say(f"{night.record.headline()}.")
        self._show()

    def _show(self, *_: object, select: int | None = None) -> None:
        rows = [self._row(place, entry) for place, entry in enumerate(self.entries)]
        place = next(iter(self.table.selected_rows()), None) if select is None else select
        if rows != self.table.rows:
            self.table.show_rows(HEADER, rows)
        if place is not None and (select is not None or self.table.selected_rows() != [place]):
            self.table.selectRow(place)
        self._selected()
        self.start_button.setText("Apply" if self.night else "Start")
        self.start_button.setEnabled(
            bool(self.entries and self._link.rig and (self.night or not self._link.is_busy))
        )
        self.report_action.setEnabled(self.folder is not None)

    def _row(self, place: int, entry: dict[str, Any]) -> tuple[str, ...]:
        states = Counter(job.status for job in self._jobs() if job.entry == place)
        waits = [f"from {entry['start_at']}"] if "start_at" in entry else []
        waits += [f"{entry['wait_s']} s after the last"] if entry.get("wait_s") else []
        grid = entry.get("grid")
        values = entry.get("params", {}) | (grid if isinstance(grid, dict) else {})
        return (
            str(entry.get("name") or Path(entry["protocol"]).stem),
            ", ".join(f"{count} {state}" for state, count in states.items()),
            ", ".join(waits),
            ", ".join(f"{name} = {as_toml(value)}" for name, value in sorted(values.items(), key=_is_label)),
        )


def _is_label(setting: tuple[str, Any]) -> bool:
    """These come last, as they seldom tell entries apart."""
    return setting[0] in Labels.model_fields
