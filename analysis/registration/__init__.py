"""The report of a camera registration."""

import numpy as np

from evrig.analysis.figures import Plot, Series
from evrig.analysis.result import Result
from evrig.recordings.calibrations import CameraRegistration
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import Parameters
from evrig.recordings.run import Run


def registration(run: Run, params: Parameters) -> Result:
    """The map from sCMOS to event pixels that a run made or used."""
    from evrig.analysis.kernels.affine import map_points, scale_of

    stored = run.record.calibrations.get(CameraRegistration.protocol)
    if stored is None:
        raise BadInput(f"{run.path} holds no camera registration")
    found = CameraRegistration.model_validate(stored)
    matrix, frames, events = map(np.array, (found.frames_to_events, found.frame_points, found.event_points))
    mapped = map_points(matrix, frames)
    series = [
        Series(events[:, 0], events[:, 1], "event camera", "points"),
        Series(mapped[:, 0], mapped[:, 1], "sCMOS, mapped", "points"),
    ]
    columns = *frames.T, *events.T, np.linalg.norm(mapped - events, axis=1)
    return Result(
        numbers={
            "residual_px": found.residual_px,
            "event_px_per_frame_px": scale_of(matrix),
            "rotation_deg": np.degrees(np.arctan2(-matrix[0, 1], matrix[1, 1])),
            "mirrored": np.linalg.det(matrix) < 0,
            "frames_to_events": matrix[:2],
        },
        tables={"places": dict(zip(("frame_x", "frame_y", "x", "y", "miss_px"), columns, strict=True))},
        figures=[Plot("The object at each place", "x (px)", "y (px)", series)],
    )
