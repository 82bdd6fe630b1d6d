"""Both cameras, live: side by side or overlaid, with meters and ROI traces."""

import time
from collections import deque
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QCheckBox, QWidget

from evrig.analysis.figures import COLOURS
from evrig.analysis.meters import region_means, sharpness
from evrig.app import desk_jobs
from evrig.app.window.background import Desk
from evrig.app.window.image_view import ImageView, auto_levels, placed
from evrig.app.window.line_probe import LINE_TOOLS, LineProbe
from evrig.app.window.live_controls import LiveControls
from evrig.app.window.rig_link import RigLink
from evrig.app.window.shapes import ShapeEditor
from evrig.app.window.widgets import STRETCH, Choice, button, column, row
from evrig.protocols import jobs
from evrig.protocols.previews import EVENT_SERIAL, EVENTS_PER_S, FRAME_SERIAL, RING_WANTED, RING_WRITTEN
from evrig.protocols.snapshots import frame_to_event_pixels, save_snapshot

PROBE_MS = 250
TRACE_POINTS = 400
TRACE_EVERY = 3  # pictures


class LivePane(QWidget):
    record_wanted = Signal(dict)
    snapshot_saved = Signal(object)

    def __init__(self, link: RigLink, desk: Desk) -> None:
        super().__init__()
        self._link, self._desk = link, desk
        self.events, self.frames = ImageView(), ImageView()
        self.frames.box.setXLink(self.events.box)
        self.frames.box.setYLink(self.events.box)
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
        self.histogram = self._strip()
        self.histogram.setToolTip("The sCMOS's counts. Drag the two lines to set the contrast.")
        self._bars = self.histogram.plot(fillLevel=0, brush="#56B4E966", pen="#56B4E9")
        self._levels = pg.LinearRegionItem(brush="#FFFFFF11")
        self._levels.sigRegionChanged.connect(self._levels_moved)
        self.histogram.addItem(self._levels, ignoreBounds=True)
        self.editor = ShapeEditor(self.events, self.events.box, ("circle", "polygon", *LINE_TOOLS))
        self.editor.draw_on(self.frames, self.frames.box)
        self.probe = LineProbe(desk, self.editor)
        self.editor.changed.connect(self._shapes_changed)
        self.traces = self._strip()
        self.traces.setToolTip("ON less OFF events for each pixel of each ROI, accumulated")
        self._history: deque[Any] = deque(maxlen=TRACE_POINTS)
        self._serials = [0.0, 0.0]
        self.pictures_shown = self._probing_since = 0
        column(
            row(
                self.live,
                self.arrangement,
                self.auto_contrast,
                STRETCH,
                self.snapshot_button,
                self.record_button,
            ),
            (row((self.events, 1), (self.frames, 1), (self.probe, 1)), 1),
            row((self.traces, 1), (self.histogram, 1)),
            self.editor,
            self.controls,
            into=self,
        )
        self._shapes_changed()
        link.rig_changed.connect(self._rig_changed)
        link.devices_changed.connect(self._devices_changed)
        link.busy_changed.connect(self._busy_changed)
        timer = QTimer(self, interval=8, timerType=Qt.TimerType.PreciseTimer)
        timer.timeout.connect(self._refresh)
        timer.start()
        probing = QTimer(self, interval=PROBE_MS)
        probing.timeout.connect(self._probe)
        probing.start()

    @staticmethod
    def _strip() -> Any:
        plot = pg.PlotWidget(enableMenu=False)
        plot.setFixedHeight(60)
        plot.hideAxis("left")
        plot.hideButtons()
        plot.getAxis("bottom").setStyle(maxTickLevel=0)
        plot.setMouseEnabled(False, False)
        return plot

    def _levels_moved(self) -> None:
        if self._levels.moving or any(edge.moving for edge in self._levels.lines):
            self.auto_contrast.setChecked(False)

    def _rig_changed(self) -> None:
        rig = self._link.rig
        assert rig
        self._serials = [0.0, 0.0]
        self.editor.reset()
        self._shapes_changed()
        for view, name in ((self.events, "Events"), (self.frames, "sCMOS")):
            view.image.clear()
            view.set_title(f"{name} · opening…")
            if rig.event_camera or rig.frame_camera:
                view.scale_bar.set_scale(rig.event_um_per_px if rig.event_camera else rig.frame_um_per_px)
        self._register()
        if camera := rig.event_camera or rig.frame_camera:
            self.events.box.setRange(xRange=(0, camera.width), yRange=(0, camera.height))
        self._busy_changed(False)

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
        self._busy_changed(self._link.is_busy)

    def _busy_changed(self, busy: bool) -> None:
        for widget in (self.live, self.record_button):
            widget.setEnabled(not busy and bool(self._link.devices))
        if not busy:
            self._register()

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
        previews = self._link.process.previews if self._link.process else None
        if previews is None or not self.isVisible():
            return
        if previews.numbers[EVENT_SERIAL] != self._serials[0]:
            self._serials[0] = previews.numbers[EVENT_SERIAL]
            self._show_events(previews.event_counts, previews.numbers[EVENTS_PER_S])
        elif previews.numbers[FRAME_SERIAL] != self._serials[1]:
            self._serials[1] = previews.numbers[FRAME_SERIAL]
            self._show_frame(previews.frame)

    def _show_events(self, counts: Any, events_per_s: float) -> None:
        self.events.show_events(counts)
        self.pictures_shown += 1
        if self.pictures_shown % 8 == 1:
            unregistered = self.arrangement.currentText() == "Overlaid" and not self._registered
            rate = f"{events_per_s / 1e6:.3g} M/s" if events_per_s >= 1e6 else f"{events_per_s / 1e3:.0f} k/s"
            self.events.set_title(f"Events · {rate}" + " · not registered" * unregistered)
        if self._regions:
            change = region_means(counts[1], self._regions) - region_means(counts[0], self._regions)
            self._history.append(
                [time.monotonic(), *(change + (self._history[-1][1:] if self._history else 0))]
            )
            if self.pictures_shown % TRACE_EVERY == 0:
                times_s, *levels = np.array(self._history).T
                for curve, level in zip(self.curves, levels, strict=True):
                    curve.setData(times_s - times_s[-1], level - level.mean())

    def _probe(self) -> None:
        process = self._link.process
        if process and process.previews and self.probe.isVisible() and not self._desk.is_busy:
            events = process.previews.recent_events(self._probing_since, desk_jobs.GLANCE_US)
            um_per_px = process.rig.event_um_per_px if process.rig.event_camera else None
            self.probe.measure(desk_jobs.glance_live, events, process.previews.event_shape, um_per_px)

    def _show_frame(self, frame: Any) -> None:
        assert self._link.rig and self._link.rig.frame_camera
        full_scale = self._link.rig.frame_camera.full_scale
        if self.auto_contrast.isChecked():
            self._levels.setRegion(auto_levels(frame))
        self.frames.show_frame(frame, self._levels.getRegion(), full_scale)
        sample = frame[::3, ::3].ravel()
        shift = max(int(sample.max()).bit_length() - 7, 0)
        counts = np.bincount(sample >> shift)
        self._bars.setData(np.arange(len(counts)) << shift, np.log1p(counts))
        saturated = " · SATURATED" * bool(np.count_nonzero(sample >= full_scale) > 2)
        self.frames.set_title(f"sCMOS · focus {sharpness(frame):.1f}{saturated}")

    def _shapes_changed(self) -> None:
        previews = self._link.process.previews if self._link.process else None
        shapes = [shape for shape in self.editor.shapes if shape.closed] if previews else []
        self.probe.follow_editor()
        if previews and not previews.numbers[RING_WANTED]:
            self._probing_since = int(previews.numbers[RING_WRITTEN])
        if previews:
            previews.numbers[RING_WANTED] = self.probe.line is not None
        self._regions = [np.flatnonzero(shape.mask(previews.event_shape)) for shape in shapes if previews]
        self._history.clear()
        self.traces.clear()
        self.curves = [self.traces.plot(pen=COLOURS[place % len(COLOURS)]) for place in range(len(shapes))]
        self.traces.setVisible(bool(shapes))

    def _snapshot(self) -> None:
        process = self._link.process
        if process and process.previews and self._serials[1]:
            path: Path = save_snapshot(process.previews.frame.copy(), process.rig)
            self.snapshot_saved.emit(path)

    def _record(self) -> None:
        rig, controls = self._link.rig, self.controls
        assert rig
        both = rig.event_camera and rig.frame_camera and not rig.light_path
        cameras = "both" if both else "events" if rig.event_camera else "frames"
        values = {"excitation_mw_mm2": controls.excitation.value, "cameras": cameras}
        self.record_wanted.emit(
            values | {"threshold": int(controls.threshold.value), "exposure_ms": controls.exposure.value}
        )
