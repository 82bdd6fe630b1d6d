"""The activity analysis' numbers, tables and figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from evrig.analysis.activity.counting import Bins
from evrig.analysis.figures import OFF_COLOUR, ON_COLOUR, Picture, Plot, Series
from evrig.analysis.kernels.frames import frame_times_s, mean_image
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.outlines import roi_outlines
from evrig.analysis.kernels.roi_traces import trace_table
from evrig.analysis.kernels.sheets import event_sheet
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import read_masks
from evrig.recordings.rois import Mask

if TYPE_CHECKING:
    from evrig.analysis.activity import Activity

EVENT_FRAMES = 8
MAX_ROI_BINS = 50_000_000


def survey(recording: Recording, params: "Activity") -> Result:
    setup = recording.metadata.events
    result = Result({"duration_s": recording.duration_s}, um_per_px=setup.um_per_px if setup else None)
    if setup or recording.counts.events or not len(recording.frame_times):
        _survey_events(recording, params, result)
    if len(recording.frame_times):
        _survey_frames(recording, result)
    return result


def _survey_events(recording: Recording, params: "Activity", result: Result) -> None:
    bins = Bins(recording, round(params.bin_ms * 1000))
    rois = read_masks(params.rois, recording.shape) if params.rois else None
    if rois and len(rois) * bins.count > MAX_ROI_BINS:
        raise BadInput(
            f"{len(rois)} ROIs in {bins.count} bins are more than {MAX_ROI_BINS} values; widen bin_ms"
        )
    counts, sd = bins.images()
    total = counts.sum(axis=0)
    hot = hot_pixels(total, recording.duration_s)
    kept = ~hot if params.mask_hot_pixels else np.ones_like(hot)
    cool_and_hot = bins.by_label(hot + 1)
    cool = cool_and_hot[0]
    off, on = cool if params.mask_hot_pixels else cool_and_hot.sum(axis=0)

    result.images = {"accumulated": total * kept, "net": (counts[1] - counts[0]) * kept, "sd": sd * kept}
    result.tables["rate"] = {
        "time_s": bins.starts_s,
        "events": on + off,
        "on_events": on,
        "off_events": off,
        "event_rate_per_ms": (on + off) / bins.widths_ms,
    }
    hot_y, hot_x = np.nonzero(hot)
    result.tables["hot_pixels"] = {"x": hot_x, "y": hot_y, "rate_hz": total[hot] / recording.duration_s}
    if rois:
        rates = bins.by_roi(rois, kept) / bins.widths_ms
        result.tables["roi_rates"] = trace_table(bins.starts_s, rates, rois.numbers)
    settled = bins.settled()
    result.numbers |= {
        "events": int((on + off).sum()),
        "on_events": int(on.sum()),
        "event_rate_per_ms": (on + off)[settled].sum() / bins.widths_ms[settled].sum(),
        "rate_from_s": bins.starts_s[settled][0],
        "hot_pixels": len(hot_x),
        "hot_pixel_events": int(total[hot].sum()),
    }
    outlines = roi_outlines(rois) if rois else []
    result.figures += [
        _rate_plot(bins, cool),
        _event_frames(bins, cool.sum(axis=0), total * ~hot, hot),
        Picture(
            "Accumulated events",
            total * ~hot,
            "heat",
            "Both polarities, without hot pixels.",
            value_label="events",
            um_per_px=result.um_per_px,
            outlines=outlines,
            linked_tables=["roi_rates"] if outlines else [],
            edits="rois",
        ),
        Picture(
            "Standard deviation",
            sd * ~hot,
            "heat",
            "Over time, of each pixel's accumulated ON less OFF count.",
            value_label="events",
            um_per_px=result.um_per_px,
        ),
        Picture(
            f"Hot pixels: {len(hot_x)}",
            ndimage.maximum_filter(total * hot / recording.duration_s, 5),
            "heat",
            f"Drawn larger than they are. They made {total[hot].sum() / max(total.sum(), 1):.1%} of all events.",
            value_label="events per second",
        ),
    ]


def _rate_plot(bins: Bins, counts: NDArray[Any]) -> Plot:
    """The flood when the light comes on, or the noise of a short last bin, would dwarf all else."""
    shown = bins.settled() & (bins.widths_ms >= bins.bin_us / 2000)
    if shown.sum() < 3:
        shown[:] = True
    middles_s, (off, on) = (bins.starts_s + bins.widths_ms / 2000)[shown], (counts / bins.widths_ms)[:, shown]
    rates = [Series(middles_s, on, "ON", colour=ON_COLOUR), Series(middles_s, off, "OFF", colour=OFF_COLOUR)]
    caption = "Without hot pixels." if shown[0] else "Without hot pixels, and from after the light came on."
    return Plot("Event rate", "time (s)", "events per ms", rates, caption, wide=True)


def _event_frames(bins: Bins, by_bin: NDArray[Any], activity: NDArray[Any], hot: Mask) -> Picture:
    """Successive bins from the second half, cut to where the events are."""
    half, bin_us = bins.count // 2, bins.bin_us
    first = max(min(half + int(by_bin[half:].argmax()) - EVENT_FRAMES // 2, bins.count - EVENT_FRAMES), 0)
    busy = activity > activity.max() / 10
    crop = tuple(
        slice(max(int(places.min()) - 8, 0), int(places.max()) + 9) if len(places) else slice(None)
        for places in np.nonzero(busy)
    )
    starts_us = bins.start_us + bin_us * np.arange(first, first + EVENT_FRAMES)
    sheet = event_sheet(bins.recording, starts_us.tolist(), bin_us, hot, crop)
    caption = f"Bins of {bin_us / 1000:g} ms from {first * bin_us / 1e6:g} s on, row by row. ON is green, OFF magenta."
    return Picture("Event frames", sheet, caption=caption, wide=True)


def _survey_frames(recording: Recording, result: Result) -> None:
    means = []

    def measuring() -> Iterator[NDArray[Any]]:
        for image in recording.images():
            means.append(image.mean())
            yield image

    mean, times_s, setup = mean_image(measuring()), frame_times_s(recording), recording.metadata.frames
    result.numbers["frames"] = len(means)
    result.tables["frames"] = {"time_s": times_s, "mean_counts": means}
    result.images = {**result.images, "mean_frame": mean}
    result.figures += [
        Picture("Mean frame", mean, value_label="counts", um_per_px=setup.um_per_px if setup else None),
        Plot("Frame brightness", "time (s)", "mean counts", [Series(times_s, means)]),
    ]
