"""The activity analysis' numbers, tables and figures."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import ndimage

from evrig.analysis.figures import OFF_COLOUR, ON_COLOUR, Outline, Picture, Plot, Series
from evrig.analysis.kernels.binning import AccumulationSpread, bin_count, count_image, label_counts
from evrig.analysis.kernels.frames import frame_times_s
from evrig.analysis.kernels.hot_pixels import hot_pixels
from evrig.analysis.kernels.outlines import label_outlines
from evrig.analysis.kernels.sheets import event_sheet
from evrig.analysis.progress import report_progress
from evrig.analysis.result import Result
from evrig.recordings.errors import BadInput
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import read_labels
from evrig.recordings.rois import Mask

if TYPE_CHECKING:
    from evrig.analysis.activity import Activity

EVENT_FRAMES = 8
MOST_DRIFT = 2e-4
ONSET_S = 0.1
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
    start_us, stop_us = recording.span_us
    bin_us = round(params.bin_ms * 1000)
    sliver_us = (stop_us - start_us) % bin_us
    if recording.metadata.clock and sliver_us < MOST_DRIFT * (stop_us - start_us):
        stop_us -= sliver_us  # the clocks' drift, and not a bin
    bins = bin_count(start_us, stop_us, bin_us)
    labels = read_labels(params.rois, recording.shape) if params.rois else None
    if labels is not None and int(labels.max()) * bins > MAX_ROI_BINS:
        raise BadInput(
            f"{labels.max()} ROIs in {bins} bins are more than {MAX_ROI_BINS} values; widen bin_ms"
        )

    spread = AccumulationSpread(recording.shape, start_us, bin_us, bins)

    def first_pass() -> Any:
        for events in recording.events(start_us, stop_us):
            spread.add(events)
            report_progress(0.6 * (events.t_us[-1] - start_us) / (stop_us - start_us))
            yield events

    counts = count_image(first_pass(), recording.shape)
    total = counts.sum(axis=0)
    hot = hot_pixels(total, recording.duration_s)
    by_time = label_counts(recording.events(start_us, stop_us), hot + 1, start_us, bin_us, bins)
    off, on = by_time[0] if params.mask_hot_pixels else by_time.sum(axis=0)
    edges_s = np.minimum(np.arange(bins + 1) * bin_us, stop_us - start_us) / 1e6
    widths_ms = np.diff(edges_s) * 1000

    kept = ~hot if params.mask_hot_pixels else np.ones_like(hot)
    net, sd = counts[1] - counts[0], spread.sd()
    result.images = {"accumulated": total * kept, "net": net * kept, "sd": sd * kept}
    result.tables["rate"] = {
        "time_s": edges_s[:-1],
        "events": on + off,
        "on_events": on,
        "off_events": off,
        "event_rate_per_ms": (on + off) / widths_ms,
    }
    hot_y, hot_x = np.nonzero(hot)
    result.tables["hot_pixels"] = {"x": hot_x, "y": hot_y, "rate_hz": total[hot] / recording.duration_s}
    events = int((on + off).sum())
    result.numbers |= {
        "events": events,
        "on_events": int(on.sum()),
        "event_rate_per_ms": events / recording.duration_s / 1000,
        "hot_pixels": len(hot_x),
        "hot_pixel_events": int(total[hot].sum()),
    }

    # The flood when the light comes on, or a sliver of a last bin, would dwarf all else.
    after_onset = bool(recording.metadata.timeline) and recording.duration_s > 3 * ONSET_S and bins > 3
    whole = slice(
        int(np.searchsorted(edges_s, ONSET_S)) * after_onset, max((stop_us - start_us) // bin_us, 1)
    )
    left_out = "Without hot pixels" + ", and from after the light came on" * after_onset
    middles_s, (cool_off, cool_on) = (edges_s[:-1] + edges_s[1:]) / 2, by_time[0] / widths_ms
    rates = [
        Series(middles_s[whole], cool_on[whole], "ON", colour=ON_COLOUR),
        Series(middles_s[whole], cool_off[whole], "OFF", colour=OFF_COLOUR),
    ]
    outlines: list[Outline] = []
    if labels is not None:
        by_roi = label_counts(recording.events(start_us, stop_us), labels * kept, start_us, bin_us, bins).sum(
            axis=1
        )
        result.tables["roi_rates"] = {"time_s": edges_s[:-1]} | {
            f"roi_{number}": row / widths_ms for number, row in enumerate(by_roi, 1)
        }
        outlines = label_outlines(labels)
    scale = result.um_per_px
    result.figures += [
        Plot("Event rate", "time (s)", "events per ms", rates, f"{left_out}.", wide=True),
        _event_frames(recording, bin_us, by_time[0].sum(axis=0), total * ~hot, hot),
        Picture(
            "Accumulated events",
            total * ~hot,
            "heat",
            "Both polarities, without hot pixels.",
            value_label="events",
            um_per_px=scale,
            outlines=outlines,
            linked_tables=["roi_rates"] * bool(outlines),
            edits="rois",
        ),
        Picture(
            "Standard deviation",
            sd * ~hot,
            "heat",
            "Over time, of each pixel's accumulated ON less OFF count.",
            value_label="events",
            um_per_px=scale,
        ),
        Picture(
            f"Hot pixels: {len(hot_x)}",
            ndimage.maximum_filter(total * hot / recording.duration_s, 5),
            "heat",
            f"Drawn larger than they are. They made {total[hot].sum() / max(total.sum(), 1):.1%} of all events.",
            value_label="events per second",
        ),
    ]


def _event_frames(recording: Recording, bin_us: int, by_bin: Any, activity: Any, hot: Mask) -> Picture:
    """Successive bins from the second half, cut to where the events are."""
    half = len(by_bin) // 2
    first = max(min(half + int(by_bin[half:].argmax()) - EVENT_FRAMES // 2, len(by_bin) - EVENT_FRAMES), 0)
    busy = activity > activity.max() / 10
    crop = tuple(
        slice(max(int(places.min()) - 8, 0), int(places.max()) + 9) if len(places) else slice(None)
        for places in np.nonzero(busy)
    )
    starts_us = recording.span_us[0] + bin_us * np.arange(first, first + EVENT_FRAMES)
    sheet = event_sheet(recording, starts_us.tolist(), bin_us, hot, crop)
    caption = f"Bins of {bin_us / 1000:g} ms from {first * bin_us / 1e6:g} s on, row by row. ON is green, OFF magenta."
    return Picture("Event frames", sheet, caption=caption, wide=True)


def _survey_frames(recording: Recording, result: Result) -> None:
    total: Any = 0.0
    means = []
    for frame in recording.frames():
        total += frame.image.astype(float)
        means.append(frame.image.mean())
    mean = (total / len(means)).astype(np.float32)
    times_s, setup = frame_times_s(recording), recording.metadata.frames
    result.numbers["frames"] = len(means)
    result.tables["frames"] = {"time_s": times_s, "mean_counts": means}
    result.images = {**result.images, "mean_frame": mean}
    result.figures += [
        Picture("Mean frame", mean, value_label="counts", um_per_px=setup.um_per_px if setup else None),
        Plot("Frame brightness", "time (s)", "mean counts", [Series(times_s, means)]),
    ]
