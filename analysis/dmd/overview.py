"""A DMD calibration's numbers, tables and figures."""

import numpy as np

from evrig.analysis.figures import Outline, Picture, Plot, Series
from evrig.analysis.kernels.affine import map_points, scale_of, warp_labels
from evrig.analysis.result import Result
from evrig.recordings.calibrations import DmdCalibration


def overview(found: DmdCalibration) -> Result:
    result = Result({"made": f"{found.made:%Y-%m-%d %H:%M}"})
    misses = []
    for name, camera in (("event", found.events), ("frame", found.frames)):
        matrix, spots = np.array(camera.matrix), np.array(camera.spots)
        miss_x, miss_y = (spots[:, 2:] - map_points(matrix, spots[:, :2])).T
        result.numbers |= {
            f"{name}_residual_px": camera.residual_px,
            f"{name}_spots": len(spots),
            f"{name}_px_per_mirror": scale_of(matrix),
            f"{name}_rotation_deg": np.degrees(np.arctan2(-matrix[0, 1], matrix[1, 1])),
            f"{name}_mirrored": bool(np.linalg.det(matrix) < 0),
        }
        columns = dict(zip(("mirror_x", "mirror_y", "x", "y"), spots.T, strict=True))
        result.tables[f"{name}_spots"] = columns | {"miss_x_px": miss_x, "miss_y_px": miss_y}
        misses.append(Series(miss_x, miss_y, f"{name} camera", "points"))

    reach = warp_labels(np.ones(found.shape, bool), found.events.matrix, found.events.shape)
    brightness = np.array(found.brightness, float)
    result.numbers |= {"reachable_share": reach.mean(), "flatness": np.nanmin(brightness), **found.optics}
    result.images = {"reach": reach.astype(np.uint8), "brightness": brightness}
    angle = np.linspace(0, 2 * np.pi, 17)
    ring = 6 * np.column_stack([np.cos(angle), np.sin(angle)])
    result.figures = [
        Picture(
            "Reachable field",
            0.15 + 0.45 * reach,
            caption="The event camera's field: lighter where the DMD reaches, with the spots that were fitted.",
            limits=(0, 1),
            outlines=[Outline(ring + spot[2:]) for spot in found.events.spots],
        ),
        Plot("Residuals", "x (camera pixels)", "y (camera pixels)", misses, "Each spot, seen less fitted."),
        Picture(
            "Flatness",
            brightness,
            "heat",
            "Over the DMD, as the frame camera sees the slide; grey where it does not.",
            value_label="share of the brightest",
        ),
    ]
    return result
