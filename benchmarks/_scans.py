"""Scans on a small virtual rig, with the truth that the analysis never sees."""

import contextlib

import numpy as np
from scipy import ndimage

from evrig.analysis.kernels.affine import map_points
from evrig.instruments.devices import Devices
from evrig.instruments.rig_file import load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.instruments.virtual.view import View
from evrig.protocols.runner import plan, start


class Scan:
    def __init__(self, setup, folder, shape=(72, 96), seed=0, **values):
        height, width = self.shape = shape
        rig = load_rig(
            "virtual",
            {
                "event_camera": {"width": width, "height": height, "offset_um": (1, -1), "rotation_deg": 2.5},
                "frame_camera": {
                    "width": int(1.4 * width),
                    "height": int(1.4 * height),
                    "offset_um": (-1, 0),
                },
                "simulation": {"seed": seed},
            },
        )
        specimen = {"size_um": 0.6 * height if setup != "screening" else 0.7 * width}
        if setup != "screening":
            specimen["field_um"] = (width, width)
        values = {"analysis": "superres", "setup": setup, "specimen": specimen, **values}
        self.run = start(plan("scan", rig, values), folder, opener=self._open)

    @contextlib.contextmanager
    def _open(self, rig):
        with Devices(rig) as devices:
            self.bench, self._views = Bench.of(devices.site), []
            self.specimen, self._camera = self.bench.specimen, rig.event_camera
            self.bench.observers.append(self)
            yield devices

    def observe(self, stretch):
        if self.bench.timeline:
            self._views.append((stretch.stop_s - self.bench.starts_s[-1], *stretch.last.view.centre_um))

    def fine_view(self, scale):
        return self._camera.view(
            tuple(scale * side for side in self.shape), self.bench.rig.event_um_per_px / scale
        )

    def specimen_view(self, time_s):

        times_s, *axes_um = np.transpose(self._views)
        centre_um = tuple(float(np.interp(time_s, times_s, axis_um)) for axis_um in axes_um)
        return View(self.specimen.shape, self.specimen.um_per_px, centre_um=centre_um)

    def truth(self, image, scale, time_s):
        """An image of the specimen's on the result's grid."""
        return self.fine_view(scale).sees(image, self.specimen_view(time_s))

    def finest_resolved_px(self, image, scale, time_s):
        """The least period down to which every bar, upright and lying, is a tenth brighter than its gaps."""
        from_um, finest_px = np.linalg.inv(self.fine_view(scale).to_um), np.nan
        centre_um = self.specimen_view(time_s).centre_um
        across, along = np.meshgrid(np.arange(-3, 4) / 2, np.linspace(-1, 1, 9))
        groups = self.specimen.groups[::-1]
        for pair in zip(groups[::2], groups[1::2], strict=True):
            for group in pair:
                offsets_um = group.period_um * np.dstack(
                    [across, along] if group.upright else [along, across]
                )
                x, y = map_points(from_um, offsets_um + centre_um + group[:2]).T
                profile = ndimage.map_coordinates(image, [y, x], order=3).mean(axis=1)
                if not (np.minimum(profile[:-1:2], profile[2::2]) > 1.1 * profile[1::2]).all():
                    return finest_px
            finest_px = group.period_um / self.bench.rig.event_um_per_px
        return finest_px
