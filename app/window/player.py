"""Play a recording: events in bins of any width, with its frames and its light in step."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyqtgraph as pg
from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QSlider, QWidget

from evrig.analysis.figures import Plot
from evrig.app import desk_jobs
from evrig.app.pictures import EVENT_LEVELS
from evrig.app.window.background import Desk
from evrig.app.window.figure_view import FigureView
from evrig.app.window.image_view import ImageView, placed
from evrig.app.window.line_probe import LINE_TOOLS, LineProbe
from evrig.app.window.number_entry import NumberEntry
from evrig.app.window.shapes import ShapeEditor
from evrig.app.window.widgets import Choice, Message, as_text, button, column, label, row

TICKS_PER_S = 10_000
FRAME_MS = 33
SHORTEST_BIN_MS, LONGEST_BIN_MS = 0.1, 600_000


class Player(QWidget):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self._desk = desk
        self._source: Path | None = None
        self._loaded: Path | None = None
        self._paths: list[Path] = []
        self.reel: desk_jobs.Reel | None = None
        self.error = Message()
        self.recording_choice = Choice()
        self.recording_choice.activated.connect(self._open_recording)
        self.events, self.frames, self.light = ImageView(), ImageView(), FigureView()
        self.events.set_title("Choose a run or open a file")
        self.light.setFixedHeight(100)
        self.frames.hide()
        self.light.hide()
        self.editor = ShapeEditor(self.events, self.events.box, LINE_TOOLS)
        self.editor.draw_on(self.frames, self.frames.box)
        self.probe = LineProbe(desk, self.editor)
        self.editor.changed.connect(self._line_changed)
        self._cursor = pg.InfiniteLine(pen="#E69F00")
        self.scrubber = QSlider(Qt.Orientation.Horizontal)
        self.scrubber.valueChanged.connect(self._seek)
        self.bin = NumberEntry(10, self._set_bin, self.error.say)
        self.play_button = button("Play", self._toggle, "One bin for each picture")
        self.time = label()
        self._playing = QTimer(self, interval=FRAME_MS)
        self._playing.timeout.connect(self._advance)
        column(
            self.recording_choice,
            (row((self.events, 1), (self.frames, 1), (self.probe, 1)), 1),
            self.editor,
            self.light,
            self.scrubber,
            row(self.play_button, "Bin", self.bin, label("ms", "faint"), (self.time, 1)),
            self.error,
            into=self,
        )

    def show_source(self, source: Path) -> None:
        self._source, self._loaded = source, None
        if self.isVisible():
            self._load()

    def showEvent(self, event: Any) -> None:
        self._load()

    def hideEvent(self, event: Any) -> None:
        if self._playing.isActive():
            self._toggle()

    def _load(self) -> None:
        if self._source and self._source != self._loaded:
            self._loaded = self._source
            self.recording_choice.clear()
            self._open(desk_jobs.recordings_of, self._source, self._list)

    def _open(self, job: Callable[[Path], Any], path: Path, then: Callable[[Any], None]) -> None:
        """Nothing of the recording before stays in view, or arrives later."""
        self.reel = None
        self.error.say()
        self.time.clear()
        self.light.show_figure(None)
        self.editor.reset()
        self.probe.follow_editor()
        for view in (self.events, self.frames):
            view.image.clear()
            view.set_title("")
        self._desk.drop(self)
        self._desk.ask(self, job, path, then=then, failed=self.error.say)

    def _list(self, paths: list[Path]) -> None:
        self._paths = paths
        self.recording_choice.refill([path.stem for path in paths], len(paths) - 1)
        self.error.say("It holds no recording." * (not paths))
        if paths:
            self._open_recording()

    @property
    def _path(self) -> Path:
        return self._paths[self.recording_choice.currentIndex()]

    def _open_recording(self) -> None:
        self._open(desk_jobs.reel, self._path, self._show_reel)

    def _show_reel(self, reel: desk_jobs.Reel) -> None:
        self.reel, (height, width) = reel, reel.shape
        self.editor.setVisible(reel.has_events)
        self.events.setVisible(reel.has_events or not reel.has_frames)
        self.frames.setVisible(reel.has_frames)
        self.frames.image.setTransform(placed(reel.frames_to_events))
        for view in (self.events, self.frames):
            view.scale_bar.set_scale(reel.um_per_px)
        self.frames.zoom_with(self.events if reel.has_events else None)
        (self.events if reel.has_events else self.frames).box.setRange(xRange=(0, width), yRange=(0, height))
        self.frames.set_title("Frames" + " · simulated" * reel.simulated)
        self.light.setVisible(reel.light is not None)
        if reel.light:
            self.light.show_figure(Plot("", "", "LED (A)", [reel.light]))
            self.light.addItem(self._cursor)
            for time_s, text in reel.marks:
                mark = pg.InfiniteLine(time_s, label="", labelOpts={"position": 0.8})
                mark.label.setHtml(as_text(text))
                self.light.addItem(mark)
        self._set_bin(self.bin.value)
        self.scrubber.setValue(self.scrubber.maximum() // 2)

    def _line_changed(self) -> None:
        self.probe.follow_editor()
        self.frames.setVisible(bool(self.reel and self.reel.has_frames) and self.probe.line is None)
        self._seek()

    def _set_bin(self, bin_ms: float) -> None:
        if not SHORTEST_BIN_MS <= bin_ms <= LONGEST_BIN_MS:
            self.error.say(f"A bin is {SHORTEST_BIN_MS} to {LONGEST_BIN_MS} ms wide.")
            return
        self.error.say()
        self.bin.show_value(bin_ms)
        ticks = max(round(bin_ms * TICKS_PER_S / 1000), 1)
        self.scrubber.setSingleStep(ticks)
        self.scrubber.setPageStep(10 * ticks)
        self.scrubber.setMaximum(
            max(round(self.reel.duration_s * TICKS_PER_S) - ticks, 0) if self.reel else 0
        )
        self._seek()

    def _seek(self) -> None:
        if self.reel:
            time_s = self.scrubber.value() / TICKS_PER_S
            arguments = self._path, time_s, self.bin.value / 1000
            self._desk.ask(
                self,
                desk_jobs.moment,
                *arguments,
                then=lambda seen: self._show(time_s, *seen),
                failed=self.error.say,
            )
            self.probe.measure(desk_jobs.glance_at, self._path, time_s)

    def _show(self, time_s: float, counts: Any, events: int, frame: Any) -> None:
        assert self.reel
        self.events.show_events(counts, EVENT_LEVELS - 1)
        self.events.set_title(f"{events} events" + " · simulated" * self.reel.simulated)
        if frame is not None:
            self.frames.show_frame(frame)
        self._cursor.setValue(time_s)
        self.time.setText(f"{time_s:.4f} of {self.reel.duration_s:.4g} s")

    def _toggle(self) -> None:
        (self._playing.stop if self._playing.isActive() else self._playing.start)()
        self.play_button.setText("Stop" if self._playing.isActive() else "Play")

    def _advance(self) -> None:
        scrubber = self.scrubber
        if not self._desk.is_busy:
            scrubber.setValue(
                0 if scrubber.value() == scrubber.maximum() else scrubber.value() + scrubber.singleStep()
            )
