"""Cluster a moment's events by the velocity of the flow around each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from evrig.analysis.flow import kymographs
from evrig.analysis.flow.lines import Points, Sampler
from evrig.analysis.flow.tracing import trace_lines
from evrig.analysis.kernels.binning import without
from evrig.recordings.data import Events
from evrig.recordings.recording import Recording
from evrig.recordings.rois import Mask

PROBE_PX, STRIDE_PX = 36, 18
MOMENT_US, AROUND_US = 10_000, 40_000
ALIKE_SPEED, ALIKE_DEG = 0.12, 35
REACH_PX = 8
MAX_EVENTS = 30_000


@dataclass(frozen=True)
class Regions:
    time_s: float
    events: Events
    labels: NDArray[np.intp]  # of each event, from 1; 0 is in no region
    table: pd.DataFrame


def flow_regions(
    recording: Recording, vessels: list[Points], hot: Mask, row_us: int, um_per_px: float, time_s: float
) -> Regions | None:
    """Short probes along the vessels each measure a velocity. Neighbours that agree make a region."""
    probes = [probe for points in vessels for probe in _probes(points)]
    first_us, last_us = recording.span_us
    now_us = first_us + round(time_s * 1e6)
    span_us = max(now_us - AROUND_US, first_us), min(now_us + AROUND_US, last_us)
    source = kymographs.of_events(
        recording.events(*span_us), Sampler(probes, recording.shape, 5, hot), row_us, um_per_px, span_us
    )
    speeds = np.array([trace.mean_mm_s for trace in trace_lines(source, 20)])
    probes = [probe for probe, speed in zip(probes, speeds, strict=True) if np.isfinite(speed)]
    if not probes:
        return None
    speeds = speeds[np.isfinite(speeds)]
    ways = np.array([probe[-1] - probe[0] for probe in probes]) * np.sign(speeds)[:, None]
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + 1e-9
    middles, speeds = np.array([probe[len(probe) // 2] for probe in probes]), np.abs(speeds)
    a, b = KDTree(middles).query_pairs(1.5 * STRIDE_PX, output_type="ndarray").T
    alike = np.abs(np.log(speeds[a] / speeds[b])) < ALIKE_SPEED
    alike &= (ways[a] * ways[b]).sum(axis=1) > np.cos(np.radians(ALIKE_DEG))
    links = sparse.coo_array((np.ones(alike.sum()), (a[alike], b[alike])), (len(probes),) * 2)
    region = sparse.csgraph.connected_components(links, directed=False)[1] + 1

    events = without(Events.join(list(recording.events(now_us, now_us + MOMENT_US))), hot)
    events = events[:: len(events) // MAX_EVENTS + 1]
    by_point = np.append(np.repeat(region, [len(probe) for probe in probes]), 0)
    nearest = KDTree(np.vstack(probes)).query(
        np.column_stack([events.x, events.y]), distance_upper_bound=REACH_PX
    )[1]
    columns = {"region": region, "x": middles[:, 0], "y": middles[:, 1], "speed_mm_s": speeds}
    columns |= {"vx_mm_s": speeds * ways[:, 0], "vy_mm_s": speeds * ways[:, 1]}
    return Regions(
        time_s, events, by_point[nearest], pd.DataFrame(columns).groupby("region").mean().reset_index()
    )


def _probes(points: Points) -> list[Points]:
    spare = max(len(points) - PROBE_PX, 0)
    return [
        points[start : start + PROBE_PX]
        for start in np.linspace(0, spare, -(-spare // STRIDE_PX) + 1, dtype=int)
    ]
