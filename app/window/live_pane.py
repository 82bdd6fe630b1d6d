"""Both cameras, live: side by side or overlaid, with meters and ROI traces."""

from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QCheckBox, QWidget

from evrig.app import desk_jobs
from evrig.app.pictures import FrameReading, read_frame
from evrig.app.window.background import Desk, Lane
from evrig.app.window.image_view import ImageView, placed
from evrig.app.window.line_probe import LINE_TOOLS, LineProbe
from evrig.app.window.live_controls import LiveControls
from evrig.app.window.live_strips import Histogram, Traces
from evrig.app.window.rig_link import RigLink
from evrig.app.window.shapes import ShapeEditor
from evrig.app.window.widgets import STRETCH, Choice, button, column, row
from evrig.protocols import jobs
from evrig.protocols.previews import (
    EVENT_SERIAL,
    EVENTS_PER_S,
    FRAME_SERIAL,
    RING_WANTED,
    RING_WRITTEN,
    Previews,
)
from evrig.protocols.snapshots import frame_to_event_pixels, save_snapshot

PROBE_MS = 250


class LivePane(QWidget):
    record_wanted = Signal(dict)
    snapshot_saved = Signal(object)

    def __init__(self, link: RigLink, desk: Desk) -> None:
        super().__init__()
        self._link, self._desk, self._shading = link, desk, Lane(self)
        self.events, self.frames = ImageView(), ImageView()
        self.frames.zoom_with(self.events)
        self.controls = LiveControls(link)
        self.live = QCheckBox("Live")
        self.live.setToolTip("Watch both cameras between runs. It does not switch the light on.")
        self.live.clicked.connect(lambda wanted: link.call(jobs.set_live, wanted))
        self.arrangement = Choice(["Side by side", "Overlaid", "Events", "Frames"])
        self.arrangement.setMinimumContentsLength(10)
        self.arrangement.activated.connect(self._arrange)
        self.auto_contrast = QCheckBox("Auto contrast")
        self.auto_contrast.setChecked(True)
        self.snapshot_button = button("Snapshot", self._snapshot, "Save the sCMOS's picture as a TIFF")
        self.record_button = button("Record", self._record, "Record both cameras with the settings below")
        self.histogram, self.traces = Histogram(), Traces()
        self.histogram.dragged.connect(lambda: self.auto_contrast.setChecked(False))
        self.editor = ShapeEditor(self.events, self.events.box, ("circle", "polygon", *LINE_TOOLS))
        self.editor.draw_on(self.frames, self.frames.box)
        self.probe = LineProbe(desk, self.editor)
        self.editor.changed.connect(self._shapes_changed)
        self._serials = [0.0, 0.0]
        self.pictures_shown = self._probing_since = 0
        viewing = self.live, self.arrangement, self.auto_contrast
        column(
            row(*viewing, STRETCH, self.snapshot_button, self.record_button),
            (row((self.events, 1), (self.frames, 1), (self.probe, 1)), 1),
            row((self.traces, 1), (self.histogram, 1)),
            self.editor,
            self.controls,
            into=self,
        )
        self._enable()
        link.rig_changed.connect(self._rig_changed)
        link.process_started.connect(self._process_started)
        link.live.connect(lambda state: self.live.setChecked(state.running))
        link.devices_changed.connect(self._devices_changed)
        link.busy_changed.connect(self._enable)
        link.run_ended.connect(self._register)
        timer = QTimer(self, interval=8, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(self._refresh)
        timer.start()
        probing = QTimer(self, interval=PROBE_MS)
        probing.timeout.connect(self._probe)
        probing.start()

    @property
    def _previews(self) -> Previews | None:
        return self._link.process.previews if self._link.process else None

    def _process_started(self) -> None:
        self._serials = [0.0, 0.0]
        self._shading.drop(self)
        self._shapes_changed()
        for view, name in ((self.events, "Events"), (self.frames, "sCMOS")):
            view.image.clear()
            view.set_title(f"{name} · opening…")

    def _rig_changed(self) -> None:
        rig = self._link.rig
        assert rig
        self.editor.reset()
        self._shapes_changed()
        if camera := rig.event_camera or rig.frame_camera:
            for view in (self.events, self.frames):
                view.scale_bar.set_scale(rig.event_um_per_px if rig.event_camera else rig.frame_um_per_px)
            self.events.box.setRange(xRange=(0, camera.width), yRange=(0, camera.height))
        self._register()
        self._enable()

    def _register(self) -> None:
        assert self._link.rig
        matrix, self._registered = frame_to_event_pixels(self._link.rig)
        self.frames.image.setTransform(placed(matrix))

    def _devices_changed(self) -> None:
        self.live.setChecked(bool(self._link.devices))
        for view, name, role in (
            (self.events, "Events", "event_camera"),
            (self.frames, "sCMOS", "frame_camera"),
        ):
            view.set_title(name if role in self._link.devices else f"{name} · not open")
        if self._link.devices:
            self._link.call(jobs.set_live, True)
        self._enable()

    def _enable(self) -> None:
        for widget in (self.live, self.record_button):
            widget.setEnabled(bool(self._link.devices) and not self._link.is_busy)
        self.snapshot_button.setEnabled("frame_camera" in self._link.devices)

    def _arrange(self) -> None:
        arrangement, image = self.arrangement.currentText(), self.frames.image
        overlaid = arrangement == "Overlaid"
        self.events.setVisible(arrangement != "Frames")
        self.frames.setVisible(arrangement in ("Side by side", "Frames"))
        image.getViewBox().removeItem(image)
        (self.events if overlaid else self.frames).box.addItem(image)
        image.setZValue(-1)
        modes = QPainter.CompositionMode
        self.events.image.setCompositionMode(
            modes.CompositionMode_Plus if overlaid else modes.CompositionMode_SourceOver
        )

    def _refresh(self) -> None:
        previews, rig = self._previews, self._link.rig
        if not (previews and rig and self.isVisible()):
            return
        if previews.numbers[EVENT_SERIAL] != self._serials[0]:
            self._serials[0] = previews.numbers[EVENT_SERIAL]
            self._show_events(previews.event_counts, previews.numbers[EVENTS_PER_S])
        if previews.numbers[FRAME_SERIAL] != self._serials[1] and rig.frame_camera:
            self._serials[1] = previews.numbers[FRAME_SERIAL]
            levels = None if self.auto_contrast.isChecked() else self.histogram.levels.getRegion()
            arguments = previews.frame, levels, rig.frame_camera.full_scale
            self._shading.ask(self, read_frame, *arguments, then=self._show_frame)

    def _show_events(self, counts: Any, events_per_s: float) -> None:
        self.events.show_events(counts)
        self.pictures_shown += 1
        if self.pictures_shown % 8 == 1:
            unregistered = self.arrangement.currentText() == "Overlaid" and not self._registered
            rate = f"{events_per_s / 1e6:.3g} M/s" if events_per_s >= 1e6 else f"{events_per_s / 1e3:.0f} k/s"
            self.events.set_title(f"Events · {rate}" + " · not registered" * unregistered)
        self.traces.add(counts)

    def _show_frame(self, reading: FrameReading) -> None:
        self.histogram.show_reading(reading, self.auto_contrast.isChecked())
        self.frames.show_frame(reading.shades)
        self.frames.set_title(f"sCMOS · focus {reading.focus:.1f}" + " · SATURATED" * reading.is_saturated)

    def _probe(self) -> None:
        previews, rig = self._previews, self._link.rig
        if previews and rig and self.probe.isVisible() and not self._desk.is_busy:
            events = previews.recent_events(self._probing_since, desk_jobs.GLANCE_US)
            um_per_px = rig.event_um_per_px if rig.event_camera else None
            self.probe.measure(desk_jobs.glance_live, events, previews.event_shape, um_per_px)

    def _shapes_changed(self) -> None:
        self.probe.follow_editor()
        if previews := self._previews:
            if not previews.numbers[RING_WANTED]:
                self._probing_since = int(previews.numbers[RING_WRITTEN])
            previews.numbers[RING_WANTED] = self.probe.line is not None
            self.traces.follow(
                [shape.pixels(previews.event_shape) for shape in self.editor.shapes if shape.closed]
            )

    def _snapshot(self) -> None:
        if self._previews and self._serials[1]:
            frame, failed = self._previews.frame.copy(), lambda error: self._link.problem.emit(str(error))
            self._desk.disk.ask(
                object(), save_snapshot, frame, self._link.rig, then=self.snapshot_saved.emit, failed=failed
            )

    def _record(self) -> None:
        rig, controls = self._link.rig, self.controls
        assert rig
        both = rig.event_camera and rig.frame_camera and not rig.light_path
        self.record_wanted.emit(
            {
                "cameras": "both" if both else "events" if rig.event_camera else "frames",
                "excitation_mw_mm2": controls.excitation.value,
                "threshold": int(controls.threshold.value) if rig.event_camera else None,
                "exposure_ms": controls.exposure.value,
            }
        )
