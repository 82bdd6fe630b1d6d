"""Whether an analysis can work on a recording that is yet to be made."""

from pathlib import Path

from pydantic import BaseModel

from evrig.analysis.catalog import Analysis
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Metadata
from evrig.recordings.rois import Circle


def check_planned(analysis: Analysis, params: BaseModel, planned: Metadata) -> None:
    """`roi`, `rois` and `lines` mean the same in every analysis. A model's own `check_planned` does the rest."""
    roi, rois, lines = (getattr(params, name, None) for name in ("roi", "rois", "lines"))
    if planned.events is None and analysis.needs_events:
        raise BadInput("it works on events, and only frames are recorded")
    if planned.events is None and (roi or rois):
        raise BadInput("ROIs lie on the event camera, and only frames are recorded")
    sensor = planned.events or (planned.frames and planned.frames.region)
    assert sensor
    shape = sensor.height, sensor.width
    if isinstance(roi, tuple) and len(roi) == 3 and not Circle(*roi).mask(shape).any():
        raise BadInput(f"roi {list(roi)} holds none of the {sensor.width} x {sensor.height} pixels")
    if isinstance(rois, Path):
        from evrig.recordings.roi_files import read_masks

        read_masks(rois, shape)
    if isinstance(lines, Path):
        from evrig.analysis.flow.lines import placed
        from evrig.recordings.roi_files import read_lines

        placed(read_lines(lines), shape)
    if own_check := getattr(params, "check_planned", None):
        own_check(planned)
