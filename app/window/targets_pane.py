"""Choose what the DMD will light: take a snapshot, mark ROIs, and see the mask before any pulse."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QCheckBox, QFileDialog, QWidget

from evrig.app.drawn import Targets
from evrig.app.pictures import shades
from evrig.app.window.background import Desk
from evrig.app.window.image_view import ImageView, placed
from evrig.app.window.protocol_pane import ProtocolPane
from evrig.app.window.rig_link import RigLink
from evrig.app.window.shapes import ShapeEditor
from evrig.app.window.target_order import TargetOrder
from evrig.app.window.widgets import STRETCH, Choice, Message, button, column, refusals, row
from evrig.protocols.targeting import Targeting
from evrig.recordings.errors import BadInput, EvrigError
from evrig.recordings.roi_files import Masks, read_masks

CAMERAS = {"sCMOS": "frames", "Events": "events"}
MASK_COLOUR, UNREACHED_COLOUR = (60, 150, 255, 130), (255, 60, 40, 70)


class TargetsPane(QWidget):
    """Shapes lie in event-camera pixels, whichever image is under them. Each edit goes to the protocol's form."""

    def __init__(self, link: RigLink, desk: Desk, protocol: ProtocolPane) -> None:
        super().__init__()
        self._link = link
        self._desk = desk
        self._protocol = protocol
        self._snapshots: dict[str, Any] = {}
        self._targets = Targets()
        self._file = ""
        self.view = ImageView()
        self.unreached, self.mirrors = self._overlay(UNREACHED_COLOUR), self._overlay(MASK_COLOUR)
        self.editor, self.order = ShapeEditor(self.view, self.view.box), TargetOrder()
        self.order.setFixedHeight(110)
        self.camera = Choice(CAMERAS)
        self.snapshot_button = button(
            "Snapshot", self.take_snapshot, "Under a small share of the pulses' light"
        )
        self.find_button = button("Find cells", self._find, "As many as the protocol's form says")
        self.import_button = button("Import…", self._import, "A label TIFF or ImageJ ROIs")
        self.use_button = button("Use these ROIs", self._apply, "The protocol's form names others")
        self.mask_toggle = QCheckBox("DMD mask")
        self.mask_toggle.setChecked(True)
        self.error = Message()
        tools = self.snapshot_button, self.camera, self.find_button, self.import_button, self.mask_toggle
        column(
            row(*tools, STRETCH),
            self.editor,
            (self.view, 1),
            self.error,
            self.use_button,
            self.order,
            into=self,
        )
        self.camera.activated.connect(lambda: self._show_snapshot())
        self.mask_toggle.toggled.connect(self.mirrors.setVisible)
        self.editor.changed.connect(self._shapes_changed)
        self.order.changed.connect(self._apply)
        self.order.selection_changed.connect(self._preview)
        protocol.edited.connect(self._preview)
        protocol.protocol_choice.textActivated.connect(lambda: self._follow_protocol())
        link.rig_changed.connect(self._start_afresh)
        link.busy_changed.connect(self._enable)
        self._start_afresh()

    def take_snapshot(self) -> None:
        from evrig.protocols.target_jobs import take_snapshot

        camera = CAMERAS[self.camera.currentText()]
        if (values := self._values()) is not None:
            self.view.set_title("Looking…")
            arguments = self._protocol.protocol_choice.currentText(), values, camera
            self._link.occupy(
                take_snapshot, *arguments, then=partial(self._took, camera), failed=self._failed
            )

    def import_rois(self, path: Path) -> None:
        with refusals(self.error.say):
            self._adopt(read_masks(path, self._targets.sensor_shape))

    def showEvent(self, event: QShowEvent) -> None:
        self._preview()

    @property
    def _is_targeting(self) -> bool:
        return bool(self._protocol.protocol and issubclass(self._protocol.protocol.model, Targeting))

    def _overlay(self, colour: tuple[int, ...]) -> Any:
        item = pg.ImageItem(
            axisOrder="row-major", levels=(0, 1), lut=np.array([(0, 0, 0, 0), colour], np.uint8)
        )
        item.setTransform(placed(np.eye(3)))
        self.view.box.addItem(item, ignoreBounds=True)
        return item

    def _start_afresh(self) -> None:
        self._snapshots, self._targets, self._file = {}, Targets(), ""
        self.editor.reset()
        self.order.renumber({}, 0)
        self._show_snapshot()

    def _enable(self) -> None:
        rig = self._link.rig
        self.snapshot_button.setEnabled(bool(rig and rig.projector) and not self._link.is_busy)
        self.find_button.setEnabled("frames" in self._snapshots)
        for widget in (self.editor, self.order, self.import_button):
            widget.setEnabled(bool(self._snapshots))

    def _values(self) -> dict[str, Any] | None:
        """Those of the form, which is turned to a protocol that takes ROIs."""
        if not self._is_targeting:
            self._protocol.choose("stimulate")
        with refusals(self.error.say):
            return self._protocol.values()
        return None

    def _took(self, camera: str, snapshot: Any) -> None:
        self._snapshots[camera], self._targets.sensor_shape = snapshot, snapshot.reach.shape
        beyond_px = max(snapshot.reach.shape)  # the sCMOS may see further than the event camera
        self.unreached.setImage(
            np.pad(~snapshot.reach, beyond_px, constant_values=1).view(np.uint8), levels=(0, 1)
        )
        self.unreached.setPos(-beyond_px, -beyond_px)
        self.mirrors.setTransform(placed(np.array(snapshot.calibration.events.matrix)))
        self._show_snapshot()
        self._preview()

    def _failed(self, error: BaseException) -> None:
        self._show_snapshot()
        self.error.say(error)

    def _show_snapshot(self) -> None:
        rig, snapshot = self._link.rig, self._snapshots.get(CAMERAS[self.camera.currentText()])
        self._enable()
        if not (rig and snapshot):
            self.view.image.clear()
            self.view.set_title("Take a snapshot" if rig and rig.projector else "Choose a rig with a DMD")
            return
        self.view.image.setTransform(placed(snapshot.to_events))
        self.view.show_frame(shades(snapshot.image))
        self.view.scale_bar.set_scale(rig.event_um_per_px)
        self.view.set_title("Blue: the DMD's mask. Red: out of reach." + " Simulated." * rig.simulated)

    def _find(self) -> None:
        from evrig.protocols.target_jobs import find_targets

        if (values := self._values()) is not None:
            arguments = self._snapshots["frames"], self._link.rig, values
            self._desk.ask(
                self.find_button, find_targets, *arguments, then=self._adopt, failed=self.error.say
            )

    def _import(self) -> None:
        name, _ = QFileDialog.getOpenFileName(self, "Import ROIs", filter="ROIs (*.zip *.roi *.tif *.tiff)")
        if name:
            self.import_rois(Path(name))

    def _adopt(self, rois: Masks) -> None:
        self.editor.set_shapes(self._targets.outline(rois))

    def _shapes_changed(self) -> None:
        try:
            self.order.renumber(self._targets.become(self.editor.shapes), len(self.editor.shapes))
        except BadInput as error:
            self.editor.undo()
            self._link.problem.emit(str(error))

    def _follow_protocol(self) -> None:
        if self._is_targeting and self._targets.shapes:
            self._apply()

    def _apply(self) -> None:
        if self._snapshots:
            if not self._is_targeting:
                self._protocol.choose("stimulate")
            form, groups = self._protocol.form, self.order.groups
            try:
                self._file = str(self._targets.save()) if self._targets.shapes else ""
            except (OSError, EvrigError) as error:
                self._link.problem.emit(f"The ROIs could not be saved: {error}")
                return
            form.set_value("rois", self._file)
            if "groups" in form.editors:
                in_turn = groups == [[number] for number in range(1, len(self._targets.shapes) + 1)]
                form.set_value("groups", [] if in_turn else groups or [[]])
            form.changed.emit()

    def _preview(self) -> None:
        self._desk.drop(self)
        self.mirrors.clear()
        self.error.say()
        is_ours = self._is_targeting and self._protocol.form.editors["rois"].text() == self._file
        self.use_button.setVisible(bool(self._targets.shapes) and not is_ours)
        if not is_ours and self._is_targeting and self._snapshots:
            self.error.say("The protocol's form names other ROIs than these.")
        elif is_ours and self._file and (values := self._values()) is not None:
            from evrig.protocols.target_jobs import mask_and_doses

            calibration = next(reversed(self._snapshots.values())).calibration
            arguments = self._link.rig, self._protocol.protocol_choice.currentText(), values, self.order.shown
            self._desk.ask(
                self, mask_and_doses, calibration, *arguments, then=self._show_mask, failed=self.error.say
            )

    def _show_mask(self, preview: tuple[Any, dict[int, float]]) -> None:
        self.mirrors.setImage(preview[0].view(np.uint8), levels=(0, 1))
        self.order.show_doses(preview[1])
