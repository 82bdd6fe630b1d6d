"""The files and figures of a reconstruction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evrig.analysis.figures import Picture, Plot, Series
from evrig.analysis.kernels.warping import Trajectory, warped_image
from evrig.analysis.result import Result
from evrig.analysis.superres.canvas import array, tensor
from evrig.analysis.superres.costs import occlusion
from evrig.analysis.superres.fitting import Estimate
from evrig.analysis.superres.frame_term import FrameTerm
from evrig.analysis.superres.holography import Hologram
from evrig.analysis.superres.measurement import Measurement
from evrig.analysis.superres.resolution import LEAST_CORRELATION, Rings
from evrig.recordings.metadata import Region

STITCH_FROM = 0.75  # fields of travel
DETAIL_PX = 48


def shown_region(data: Measurement, path: Trajectory) -> Region:
    """The sensor's field at the reference time or, for a long scan, all that passed it."""
    if (np.ptp(path.xy_px, axis=0) / data.shape[::-1]).max() < STITCH_FROM:
        return Region(0, 0, data.shape[1], data.shape[0])
    first = np.rint(-path.xy_px.max(axis=0)).astype(int)
    size = np.rint(-path.xy_px.min(axis=0)).astype(int) - first + data.shape[::-1]
    return Region(*first.tolist(), *size.tolist())


def add_picture(
    result: Result, data: Measurement, found: Estimate, um_per_px: float | None, occluded: bool
) -> None:
    region, scale, path = shown_region(data, found.path), found.canvas.scale, found.path
    light = found.intensity()
    image = _shown(data, found, light)
    images, figures = {"image": image}, []
    placed: dict[str, Any] = {"um_per_px": um_per_px, "extent": _edges(region)}
    if data.frames:
        frames = FrameTerm(data, path, found.canvas)
        image *= frames.unit
        images["frame"] = data.frames[0].image
        figures.append(Picture("Input frame", np.nan_to_num(images["frame"]), um_per_px=um_per_px))
        if occluded:
            predicted = frames.predict(tensor(light))
            misses = array(occlusion(predicted, frames.seen, frames.sd) * frames.known)
            images["occlusion"] = np.median(misses, axis=0) * frames.unit
    else:
        image /= image[image > 0].mean()
    if len(data.events):
        from_corner = Trajectory(path.t_us, path.xy_px + np.array([region.x, region.y]))
        images["warped_events"] = warped_image(data.events, from_corner, (region.height, region.width), scale)
        figures.append(Picture("Warped events", images["warped_events"], "heat", **placed))
    whole = Picture("Result", image, caption="Linear intensity at mid-exposure.", **placed)
    figures.insert(0, whole)
    figures += _details(data, images, region, scale, um_per_px)
    if "occlusion" in images:
        caption = "What the frames hold and the moving picture does not, such as dust."
        most = 0.3 * float(np.nanmean(images["frame"]))
        figures.append(Picture("Occlusion", images["occlusion"], "signed", caption, (-most, most)))

    time_s = (path.t_us - data.start_us) / 1e6
    x_px, y_px = path.xy_px.T
    costs = [
        Series(np.arange(len(c)), np.divide(c, max(c[0], 1e-12)), f"round {n}")
        for n, c in enumerate(found.costs, 1)
    ]
    moved = [Series(time_s, x_px, "x"), Series(time_s, y_px, "y")]
    plots = [
        Plot("Path", "time (s)", "shift of the picture (px)", moved, "From the events alone."),
        Plot("Convergence", "step", "cost, from 1", costs, "Each round has a finer grid or newer weights."),
    ]
    result.figures = [*figures, *result.figures, *plots]
    result.images = images | dict(result.images)
    result.tables["motion"] = {"time_s": time_s, "x_px": x_px, "y_px": y_px}
    result.numbers |= {
        "scale": scale,
        "events": len(data.events),
        "frames": len(data.frames),
        "reference_time_s": (data.reference_us - data.start_us) / 1e6,
        "stitched": (region.height, region.width) != data.shape,
        "origin_px": [region.x, region.y],
    }


def add_resolution(result: Result, rings: Rings, um_per_px: float | None) -> None:
    result.numbers["resolution_px"] = rings.period_px
    if um_per_px:
        result.numbers["resolution_um"] = rings.period_px * um_per_px
        result.numbers["line_pairs_per_mm"] = 1000 / (rings.period_px * um_per_px)
    result.tables["resolution"] = {"cycles_per_px": rings.cycles_per_px, "correlation": rings.correlation}
    series = [
        Series(rings.cycles_per_px, rings.correlation, "two halves of the pixels"),
        Series([0, rings.cycles_per_px[-1]], [LEAST_CORRELATION] * 2, "the mark", "dashed"),
        Series([0.5, 0.5], [0, 1], "the sensor's Nyquist limit", "dashed"),
    ]
    caption = "The resolution is the period at which the correlation falls below the mark."
    result.figures.append(
        Plot("Fourier ring correlation", "cycles per sensor pixel", "correlation", series, caption)
    )


def add_hologram(result: Result, data: Measurement, hologram: Hologram, um_per_px: float) -> None:
    found, (distances_px, sharpness) = hologram.estimate, hologram.focus
    amplitude, phase = (_shown(data, found, part(hologram.field)) for part in (np.abs, np.angle))
    placed: dict[str, Any] = {"um_per_px": um_per_px, "extent": _edges(shown_region(data, found.path))}
    result.images = {"amplitude": amplitude, "phase": phase}
    result.numbers["distance_mm"] = hologram.distance_px * um_per_px / 1000
    result.figures[:0] = [
        Picture("Amplitude", amplitude, value_label="of the background's", **placed),
        Picture("Phase", phase, "signed", value_label="rad", **placed),
        Plot(
            "Focus",
            "distance (mm)",
            "sharpness",
            [Series(distances_px * um_per_px / 1000, sharpness)],
            log_x=True,
        ),
    ]


def _shown(data: Measurement, found: Estimate, image: NDArray[Any]) -> NDArray[np.float32]:
    """Zero where the sensor never passed."""
    region = shown_region(data, found.path)
    window = found.canvas.window(region.x, region.y, (region.height, region.width))
    return np.where(found.coverage(data.shape) > 0, image, 0)[window].astype(np.float32)


def _edges(region: Region) -> tuple[float, float, float, float]:
    return region.x - 0.5, region.x + region.width - 0.5, region.y - 0.5, region.y + region.height - 0.5


def _details(
    data: Measurement, images: dict[str, NDArray[Any]], shown: Region, scale: int, um_per_px: float | None
) -> list[Picture]:
    """A whole field is drawn too small to show what was gained."""
    if min(data.shape) < 2 * DETAIL_PX or not len(data.events):
        return []
    part = data.busiest((DETAIL_PX, DETAIL_PX))
    fine = Region(
        scale * (part.x - shown.x), scale * (part.y - shown.y), scale * part.width, scale * part.height
    )
    crops = {"Result, enlarged": images["image"][fine.slices]}
    if "frame" in images:
        crops["Input frame, enlarged"] = np.nan_to_num(images["frame"][part.slices])
    return [Picture(title, crop, um_per_px=um_per_px, extent=_edges(part)) for title, crop in crops.items()]
