"""What takes several panes: repeating, resuming and calibrating, and looking a result up."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PySide6.QtCore import Qt

from evrig.instruments.rig_file import RigFile
from evrig.protocols import jobs
from evrig.protocols.presets import presets
from evrig.recordings.parameters import parse, read_toml
from evrig.recordings.run import Run, read_record

if TYPE_CHECKING:
    from evrig.app.window.main_window import MainWindow

RECENT_RUNS = 20


class RunActions:
    def __init__(self, window: "MainWindow") -> None:
        self._window, self._link, self._protocols = window, window.link, window.protocol_pane
        window.runs_pane.repeat_wanted.connect(self._repeat)
        window.runs_pane.resume_wanted.connect(self._resume)
        window.runs_pane.loaded.connect(self._offer_to_resume, Qt.ConnectionType.SingleShotConnection)
        window.rig_pane.calibration_wanted.connect(self._calibrate)
        window.rig_pane.quick_check_wanted.connect(self._quick_check)
        window.rig_pane.result_wanted.connect(self._show_latest)
        window.live_pane.record_wanted.connect(self._record)

    def ask_planner(self) -> None:
        self._show_latest("characterize", offer="planner")

    def _show_latest(self, protocol: str, offer: str = "") -> None:
        window = self._window
        path = window.runs_pane.latest(protocol, bool(self._link.rig and self._link.rig.simulated))
        if path:
            window.runs_pane.update_run(path, select=True)
            window.show_source(path, offer)
            window.docks.bring_up("Analysis")
        else:
            window.warn(f"The list has no complete run of {protocol}. Run it first.")

    def _resume(self, path: Path, repeat_stimuli: bool = False) -> None:
        stored, present = parse(RigFile, read_record(path).rig, f"the rig stored in {path}"), self._link.rig
        if self._link.is_busy:
            self._window.warn("The rig is in use. Resume it when the run has ended.")
            return
        if present is None or present.devices != stored.devices:
            self._link.open(stored)
        self._window.docks.bring_up("Protocol")
        self._protocols.start(jobs.resume, path, repeat_stimuli)

    def _offer_to_resume(self) -> None:
        recent = self._window.runs_pane.shown[:RECENT_RUNS]
        if cut := next((run for run in recent if run.status == "interrupted"), None):
            run = Run(cut.path, recover=False)
            done = sum(entry["event"] == "step finished" for entry in run.journal())
            left = max(run.record.steps_planned - done, 0)
            sample = f" on {cut.sample}" * bool(cut.sample)
            self._window.banner.say(
                f"{cut.protocol}{sample}, from {cut.started}, was interrupted with {left} step{'s' * (left != 1)} "
                "left. Resuming it switches the light on.",
                "Resume",
                partial(self._resume, cut.path),
            )

    def _repeat(self, path: Path) -> None:
        record = read_record(path)
        specimen = record.rig.get("simulation", {}).get("specimen", {})
        labels = {
            "sample": record.sample,
            "notes": record.notes,
            "specimen": specimen if len(specimen) > 1 else specimen.get("kind", ""),
        }
        self._protocols.choose(record.protocol, record.analysis_parameters | record.parameters | labels)
        self._window.docks.bring_up("Protocol")
        self._window.tell(f"The form has the values of {path.name}. Press Run.")

    def _calibrate(self, protocol: str, values: dict[str, Any] | None = None) -> None:
        self._protocols.choose(protocol, values)
        self._run()

    def _quick_check(self) -> None:
        self._calibrate("characterize", read_toml(presets("characterize")["quick-check"]))

    def _record(self, values: dict[str, Any]) -> None:
        if self._protocols.protocol_choice.currentText() != "record":
            self._protocols.choose("record")
        for name, value in values.items():
            self._protocols.form.set_value(name, value)
        self._protocols.form.changed.emit()
        self._run()

    def _run(self) -> None:
        self._window.docks.bring_up("Protocol")
        self._protocols.run()
