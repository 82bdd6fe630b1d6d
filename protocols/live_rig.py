"""The rig in earnest: devices, journal, pause, and skipping what an earlier attempt finished."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError, Image
from evrig.protocols.acquisition import Acquisition
from evrig.protocols.control import Control, Progress
from evrig.protocols.disk import BEST_COMPRESSION, check_disk
from evrig.protocols.doses import DoseBook
from evrig.protocols.history import History
from evrig.protocols.light import steady_light
from evrig.protocols.plan import Plan
from evrig.protocols.recovery import Recovery
from evrig.protocols.rehearsal import NoRecording
from evrig.protocols.rig import Rig, Value, as_json
from evrig.protocols.sensor_in_force import keep_sensor_maps
from evrig.protocols.step import Frames, Step
from evrig.recordings.calibrations import Calibration, Kind, save_calibration
from evrig.recordings.errors import EvrigError
from evrig.recordings.readers import open_recording
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask
from evrig.recordings.run_writer import RunWriter
from evrig.recordings.sensor_maps import SensorCalibration

LONGEST_MOVE_S = LONGEST_READOUT_S = 60


class LiveRig(Rig):
    rehearsing = False

    def __init__(
        self, plan: Plan, devices: Devices, writer: RunWriter, control: Control, history: History
    ) -> None:
        super().__init__(plan.rig)
        self._plan = plan
        self._devices = devices
        self._writer = writer
        self._control = control
        self._history = history
        self._done_s, self._steps_done = 0.0, 0
        self._recovery = Recovery(devices, writer, control)
        self._measuring = self._passing_in_darkness = False
        self._lights = 0
        self._replaying = bool(history.finished)  # while finished steps lie ahead, a wait has been waited
        self.dose_mj_mm2 = history.dose_mj_mm2
        self._book = DoseBook(plan.labels.sample, plan.rig.simulated)
        self._earlier_mj_mm2 = self._book.total_mj_mm2(but_run_started=writer.record.started)

    @property
    def devices(self) -> Devices:
        return self._devices

    def calibration(self, kind: type[Kind]) -> Kind:
        if kind.protocol not in self._writer.record.calibrations:
            self._writer.keep(self._plan.find_calibration(kind))
        return kind.model_validate(self._writer.record.calibrations[kind.protocol])

    def store(self, calibration: Calibration) -> None:
        if isinstance(calibration, SensorCalibration):
            calibration.copy_maps(self._writer.path)
        self._writer.keep(calibration)
        self.note("calibration stored", file=str(save_calibration(calibration)))

    def book_dose(self, ended: bool) -> None:
        dose_mj_mm2 = self.dose_mj_mm2 if ended else max(self.dose_mj_mm2, self._plan.dose_mj_mm2)
        try:
            self._book.add_run(self._writer.path, self._writer.record, dose_mj_mm2, ended)
        except OSError as error:
            self._control.show_problem(f"the sample's dose cannot be kept: {error}")

    def played_s(self, name: str) -> float:
        return self._history.played_s.get(name, super().played_s(name))

    def wait(self, seconds: float) -> None:
        clock = self._devices.clock
        until_s = clock.now_s() + (0 if self._replaying else seconds)
        while (left_s := until_s - clock.now_s()) > 1e-9:
            self._control.check()
            clock.sleep(min(left_s, 0.05))
            self._show("waiting", seconds - left_s)
        self._done_s += seconds

    def ask(self, question: str) -> str:
        if self._measuring:
            return self._control.ask(question)
        return self.measure(f"question {len(self._names)}", lambda: self._control.ask(question), "")

    def select_filter(self, name: str) -> None:
        self._recovery.filter = name
        self._retried(f"filter {name}", lambda: self._devices.filter_wheel.select(name))

    def move_stage(self, x_um: float, y_um: float) -> None:
        self._retried("stage move", lambda: self._move_stage(x_um, y_um))

    def note(self, event: str, **details: Any) -> None:
        self._writer.note(event, **details)

    def flag(self, problem: str) -> None:
        if problem not in self._history.problems:
            self._history.problems.add(problem)
            self.note("flag", problems=[problem])
            self._control.show_problem(problem)

    def _move_stage(self, x_um: float, y_um: float) -> None:
        clock, stage = self._devices.clock, self._devices.stage
        stage.move_to(x_um, y_um)
        deadline_s = clock.now_s() + LONGEST_MOVE_S
        while stage.is_moving():
            if clock.now_s() > deadline_s or self._control.abort.is_set():
                stage.stop()
                self._control.check()
                raise DeviceError(
                    f"the {self._devices['stage'].label} did not arrive within {LONGEST_MOVE_S} s"
                )
            clock.sleep(0.01)

    def _record(self, step: Step) -> Recording:
        history, recording = self._history, self._history.recording(step)
        if recording is not None:
            self._replaying &= bool(history.finished)
        elif step.name in history.cut and not (step.repeatable or history.repeat_stimuli):
            self.flag(f"{step.name} was cut and is not repeated, because it may be a stimulus")
            recording = NoRecording(step, self.file)
        else:
            history.check_names(self._plan.steps)
            self._replaying = False
            self._hold_while_paused(step.name)
            if step.name in history.cut:
                self.flag(f"{step.name} was cut and is done again; the cut recording is kept")
            recording = self._retried(step.name, lambda: self._acquire(step), lambda: self._may_retry(step))
        self._done_s += min(step.timeline.duration_s, self.played_s(step.name))
        self._steps_done += 1
        self._show(step.name)
        return recording

    def _may_retry(self, step: Step) -> bool:
        return step.repeatable or step.name not in self._history.cut

    def _acquire(self, step: Step) -> Recording:
        writer, rig = self._writer, self.file
        # Sealing holds the recording twice for a moment.
        least_bytes = max(BEST_COMPRESSION * step.frame_bytes(rig), self._history.cut_bytes.get(step.name, 0))
        check_disk(writer.path, 2 * least_bytes, rig)
        self.spend(rig.dose_mj_mm2(step.timeline.charge_as()))
        if step.events and not self._history.has_events:
            self._history.has_events = True
            if problem := keep_sensor_maps(rig, writer):
                self.flag(problem)
        path = writer.next_recording(step.name)
        self.note("step started", step=step.name, recording=path.name, dose_mj_mm2=self.dose_mj_mm2)
        self._history.played_s.pop(step.name, None)
        acquisition = Acquisition(self._devices, step, path, self._control)
        try:
            recording = open_recording(acquisition.run(lambda elapsed_s: self._show(step.name, elapsed_s)))
        except BaseException:
            facts = self._ended_early(step, acquisition.lit_s)
            if acquisition.began:
                self._history.cut.add(step.name)
                writer.note_if_possible("step cut", played_s=acquisition.lit_s, **facts)
            else:
                writer.note_if_possible("step not begun", was_cut=step.name in self._history.cut, **facts)
            raise
        if acquisition.paused:
            self._history.played_s[step.name] = played_s = acquisition.lit_s
            self.note(
                "step paused", recording=path.name, played_s=played_s, **self._ended_early(step, played_s)
            )
            return recording
        problems = [f"{step.name}: {problem}" for problem in recording.metadata.problems]
        self.note("step finished", step=step.name, problems=problems, dose_mj_mm2=self.dose_mj_mm2)
        for problem in problems:
            self._control.show_problem(problem)
        return recording

    def _ended_early(self, step: Step, played_s: float) -> dict[str, Any]:
        """Take back the light that was counted and not given. Returns facts for the journal."""
        self.dose_mj_mm2 -= self.file.dose_mj_mm2(
            step.timeline.charge_as() - step.timeline.charge_as(played_s)
        )
        return {"step": step.name, "dose_mj_mm2": self.dose_mj_mm2}

    def _measure(self, name: str, function: Callable[[], Value]) -> Value:
        if name in self._history.measured:
            return self._history.measured[name]
        if self._is_lit and self._passing_in_darkness:
            raise EvrigError(f"{name} needs the light of a block that was cut; resume with --repeat-stimuli")
        self._hold_while_paused(name)
        outer, self._measuring = self._measuring, True
        try:
            value = as_json(self._retried(name, function))
            self._control.check()  # a stop puts the light out, and what was read then is worthless
        finally:
            self._measuring = outer
        self.note("measured", name=name, value=value, dose_mj_mm2=self.dose_mj_mm2)
        return value

    def _retried(
        self, name: str, action: Callable[[], Value], may_retry: Callable[[], bool] = lambda: True
    ) -> Value:
        """Never inside `lit`: opening the rig again would put its light out."""
        return self._recovery.retried(name, action, lambda: not self._is_lit and may_retry())

    def _hold_while_paused(self, name: str) -> None:
        control = self._control
        if control.pause.is_set() and not self._is_lit:
            self._devices.darken()
            self.note("paused")
            while control.pause.is_set() and not control.abort.is_set():
                self._show(name, paused=True)  # again and again, or a queue would take it for a stall
                control.abort.wait(0.05)
            control.check()
            self.note("continued")
        control.check()

    def _snap(self, current_a: float, frames: Frames, pattern: Mask | None) -> Image:
        camera = self._devices.frame_camera
        _, region = camera.configure(frames.exposure_s, frames.region)
        with steady_light(self, self._control, current_a, pattern, frames.exposure_s + LONGEST_READOUT_S):
            image = camera.snap()
        self._control.show_frame(image, region)
        return image

    @contextmanager
    def _lit(self, current_a: float, pattern: Mask | None) -> Iterator[None]:
        """Outside `measure` it may be a stimulus, so a resumed run passes in darkness through those it has given."""
        history, counted = self._history, not self._measuring
        self._lights += counted
        was_cut = counted and self._lights == history.lights and history.light_was_cut
        self._passing_in_darkness = (
            counted and self._lights <= history.lights and not (was_cut and history.repeat_stimuli)
        )
        if self._passing_in_darkness:
            if was_cut:
                self.flag(
                    f"steady light number {self._lights} was cut and is not repeated, because it may be a stimulus"
                )
            yield
            return
        if counted:
            self._replaying = False
            self.note("light on", number=self._lights, current_a=current_a)
        with steady_light(self, self._control, current_a, pattern, self.file.limits.max_recording_s):
            yield
        if counted:
            self._control.check()
            self.note("light off", dose_mj_mm2=self.dose_mj_mm2)

    def _show(self, step: str, elapsed_s: float = 0, paused: bool = False) -> None:
        total_s, done_s = self._plan.duration_s, self._done_s + elapsed_s
        progress = Progress(
            run=self._writer.path,
            step=step,
            steps_done=self._steps_done,
            steps=max(len(self._plan.steps), self._steps_done),
            fraction=min(done_s / total_s, 1) if total_s else 0,
            left_s=max(total_s - done_s, 0),
            dose_mj_mm2=self.dose_mj_mm2,
            paused=paused,
            sample_dose_mj_mm2=self._earlier_mj_mm2 + self.dose_mj_mm2,
        )
        self._control.show_progress(progress)
