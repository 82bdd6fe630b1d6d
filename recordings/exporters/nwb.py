"""Neurodata Without Borders, through pynwb. All times are seconds from the recording's start."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from hdmf.common import ElementIdentifiers, VectorData
from numpy.typing import NDArray
from pynwb import NWBHDF5IO, H5DataIO, NWBFile
from pynwb.base import Images
from pynwb.epoch import TimeIntervals
from pynwb.event import EventsTable, TimestampVectorData
from pynwb.image import GrayscaleImage, ImageSeries
from pynwb.ophys import DfOverF, ImageSegmentation, OpticalChannel

from evrig.recordings.chunks import EVENTS_PER_CHUNK, HDF5_FILTERS, even_chunks, pack
from evrig.recordings.recording import Recording
from evrig.recordings.roi_files import Masks
from evrig.recordings.sealed_writer import new_hdf5

EVENT_COLUMNS = {
    "x": ("<u2", "Pixel column, from the left"),
    "y": ("<u2", "Pixel row, from the top"),
    "polarity": ("?", "True where the pixel got brighter"),
}


def write_nwb(recording: Recording, path: Path, session: NWBFile) -> None:
    """Adds the recording's events, triggers and frames to `session`, and writes it."""
    start_us, has_events = recording.span_us[0], recording.counts.events > 0
    if has_events:
        description = (
            f"{recording.width} x {recording.height} pixels. Time 0 is {start_us} µs on the camera's clock."
        )
        columns = {name: (_growing(dtype), text) for name, (dtype, text) in EVENT_COLUMNS.items()}
        session.add_events_table(
            _events_table("pixel_events", description, _growing("<f8"), columns, _growing("<i8"))
        )
    if len(triggers := recording.triggers):
        edges = {
            "channel": (triggers.channel, "Trigger input"),
            "rising": (triggers.rising, "True for a rising edge"),
        }
        times_s, ids = (triggers.t_us - start_us) / 1e6, np.arange(len(triggers))
        session.add_events_table(
            _events_table("triggers", "Edges seen by the event camera", times_s, edges, ids)
        )
    if recording.frame_count:
        _frames(session, recording)
    with new_hdf5(path) as file, NWBHDF5IO(file=file, mode="w") as writer:
        writer.write(session)
        if has_events:
            _fill_events(file["events/pixel_events"], recording)
        if recording.frame_count:
            _fill_frames(file["acquisition/frames"], recording)


def _growing(dtype: str) -> H5DataIO:
    return H5DataIO(np.empty(0, dtype), maxshape=(None,), chunks=(EVENTS_PER_CHUNK,), **HDF5_FILTERS)


def _events_table(
    name: str, description: str, times_s: Any, columns: dict[str, Any], ids: Any
) -> EventsTable:
    timestamps = TimestampVectorData(
        name="timestamp", description="Seconds from the start", data=times_s, resolution=1e-6
    )
    others = [VectorData(name=key, description=text, data=data) for key, (data, text) in columns.items()]
    return EventsTable(
        name=name,
        description=description,
        columns=[timestamps, *others],
        id=ElementIdentifiers(name="id", data=ids),
    )


def _fill_events(table: Any, recording: Recording) -> None:
    """pynwb would read the recording once for each column."""
    done, datasets = 0, [table[name] for name in ("id", "timestamp", *EVENT_COLUMNS)]
    for events in even_chunks(recording.events()):
        times_s = (events.t_us - recording.span_us[0]) / 1e6
        columns: list[NDArray[Any]] = [done + np.arange(len(events)), times_s, events.x, events.y, events.on]
        for dataset, values in zip(datasets, columns, strict=True):
            dataset.id.set_extent((done + len(events),))
            dataset.id.write_direct_chunk((done,), pack(values, EVENTS_PER_CHUNK))
        done += len(events)


def timing(times_s: NDArray[np.float64]) -> dict[str, Any]:
    """NWB wants a rate wherever one fits."""
    even_s = np.linspace(times_s[0], times_s[-1], len(times_s))
    if times_s[-1] > times_s[0] and np.abs(times_s - even_s).max() < 0.4e-6:
        return {
            "starting_time": float(times_s[0]),
            "rate": (len(times_s) - 1) / float(times_s[-1] - times_s[0]),
        }
    return {"timestamps": times_s}


def _frames(session: NWBFile, recording: Recording) -> None:
    """Empty, to be filled. nwbinspector takes a series that is shorter than it is wide for a transposed one."""
    times, first = recording.frame_times, next(recording.images()).T
    starts_s = (times.t_us - recording.span_us[0]) / 1e6
    exposures = {"start_time": starts_s, "stop_time": starts_s + times.exposure_us / 1e6}
    columns = [VectorData(name=name, description="Seconds", data=data) for name, data in exposures.items()]
    session.add_time_intervals(
        TimeIntervals(name="exposures", description="A row for each frame", columns=columns)
    )

    def room(*count: int) -> H5DataIO:
        chunks = (*[1] * len(count), *first.shape)
        return H5DataIO(shape=(*count, *first.shape), dtype=first.dtype, chunks=chunks, **HDF5_FILTERS)

    if len(times) >= max(first.shape):
        described: dict[str, Any] = {
            "description": "[frame, x, y]",
            "unit": "counts",
            "num_samples": np.uint32(len(times)),
        }
        session.add_acquisition(
            ImageSeries(name="frames", data=room(len(times)), **described, **timing(starts_s))
        )
        return
    images = [
        GrayscaleImage(name=f"frame_{n:06d}", data=room(), description="[x, y]") for n in range(len(times))
    ]
    session.add_acquisition(
        Images(name="frames", images=images, description="Timed by the intervals `exposures`")
    )


def _fill_frames(frames: Any, recording: Recording) -> None:
    for number, image in enumerate(recording.images()):
        dataset, place = (
            (frames["data"], (number, 0, 0)) if "data" in frames else (frames[f"frame_{number:06d}"], (0, 0))
        )
        dataset.id.write_direct_chunk(place, pack(image.T))


def add_rois(
    session: NWBFile, masks: Masks, um_per_px: float | None, method: str
) -> Callable[[str, NDArray[np.float64], Sequence[int], NDArray[np.float64]], None]:
    """Returns a function that adds ΔF/F₀ by its name, times, ROI numbers and values [time, ROI]."""
    plane = session.create_imaging_plane(
        name="event_sensor",
        description="The event camera's pixels: x to the right, y down",
        device=session.create_device(
            name="event_camera", description="Event camera of a fluorescence microscope"
        ),
        optical_channel=OpticalChannel(name="emission", description="Not recorded", emission_lambda=np.nan),
        excitation_lambda=np.nan,
        indicator="unknown",
        location="unknown",
        **({"grid_spacing": [um_per_px] * 2, "grid_spacing_unit": "micrometers"} if um_per_px else {}),
    )
    module = session.create_processing_module("ophys", method)
    segmentation, dff = module.add(ImageSegmentation()), DfOverF()
    rois = segmentation.create_plane_segmentation(
        name="rois", description="The id is N in roi_N", imaging_plane=plane
    )
    for number, pixels in zip(masks.numbers, masks.pixels, strict=True):
        y, x = np.unravel_index(pixels, masks.shape)
        rois.add_roi(
            id=number,
            pixel_mask=[(column, row, 1.0) for column, row in zip(x.tolist(), y.tolist(), strict=True)],
        )

    def add_traces(
        name: str, times_s: NDArray[np.float64], numbers: Sequence[int], values: NDArray[np.float64]
    ) -> None:
        if dff.parent is None:
            module.add(dff)
        rows = rois.create_roi_table_region(
            "A column each", [masks.numbers.index(number) for number in numbers]
        )
        description = f"ΔF/F₀ as a fraction, from {name}.csv. {method}"
        dff.create_roi_response_series(
            name=name, description=description, data=values, rois=rows, unit="n.a.", **timing(times_s)
        )

    return add_traces
