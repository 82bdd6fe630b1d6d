"""The part of the result that needs the sCMOS."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from evrig.analysis.calcium import panels
from evrig.analysis.calcium.movies import DffMovie, spread_out
from evrig.analysis.calcium.reconstruction import Reconstruction
from evrig.analysis.calcium.scmos import LEAST_FRAMES, Scmos, register, usable_frames
from evrig.analysis.calcium.trains import Array
from evrig.analysis.calcium.validation import paired_tests, scores
from evrig.analysis.figures import Outline, Picture
from evrig.analysis.kernels.affine import Matrix, warp_image
from evrig.analysis.result import Result
from evrig.recordings.recording import Recording

CLOSE_PCC = 0.97


@dataclass(frozen=True)
class Paired:
    scmos: Scmos
    to_events: Matrix
    traces: Array  # [ROI, frame]

    @classmethod
    def find(
        cls, recording: Recording, method: Reconstruction, events_sd: Array, result: Result
    ) -> Self | None:
        numbers, bins_s = usable_frames(recording, method.trains.settled_s)
        if len(numbers) < LEAST_FRAMES or not len(method.rois):
            return None
        scmos = Scmos(recording, numbers, bins_s)
        if (found := register(recording, scmos.sd, events_sd)) is None:
            result.notes.append(
                "The frames could not be laid on the events, so nothing is scored against them. "
                "Run register-cameras before recording."
            )
            return None
        matrix, origin, match = found
        result.numbers |= {
            "registration": origin,
            "registration_match": match,
            "frames_to_events": matrix[:2],
        }
        return cls(scmos, matrix, scmos.traces(method.rois, recording.width, matrix))

    @property
    def times_s(self) -> Array:
        return self.scmos.bins_s.mean(axis=1)

    def contrast_factor(self, method: Reconstruction) -> float | None:
        """What the stated threshold must be multiplied by, where traces that match the frames in shape say so."""
        logs = [np.log1p(np.maximum(each, -0.9)) for each in (method.traces(self.scmos.bins_s), self.traces)]
        found = scores(logs[0], logs[1], self.times_s)
        close = found["pcc"] > CLOSE_PCC
        return 1 / float(np.median(found["gain"][close])) if close.any() else None

    def add_images(self, result: Result, shape: tuple[int, int], outlines: list[Outline]) -> None:
        mean, sd = (warp_image(image, self.to_events, shape) for image in (self.scmos.mean, self.scmos.sd))
        result.images = {**result.images, "scmos_mean": mean, "scmos_sd": sd}
        caption, scale = "Laid on the event camera's pixels.", result.um_per_px
        result.figures += [
            panels.projection(
                "Activity, from the sCMOS", sd, outlines, scale, caption, ["traces", "scmos_traces"]
            ),
            Picture("Mean sCMOS frame", mean, caption=caption, value_label="counts", um_per_px=scale),
        ]

    def add_scores(
        self,
        result: Result,
        numbers: list[int],
        names: Sequence[str],
        fitted: Callable[[str], Reconstruction],
    ) -> None:
        """Methods are fitted one at a time, and the first is the one that the others are tested against."""
        shown = panels.strongest(self.traces, 3)
        if not shown:
            result.notes.append("No ROI lies on the lit part of the frames, so none is scored against them.")
            return
        star = max(shown, key=lambda index: self.traces[index].max())
        moment, traces = int(self.traces[star].argmax()), {}
        method = fitted(names[0])
        shape, roi = method.trains.shape, method.rois[star]
        frames = {"sCMOS": warp_image(self.scmos.frame(moment), self.to_events, shape)}
        for name in names:
            method = fitted(name)
            traces[name] = method.traces(self.scmos.bins_s)
            frames[name] = DffMovie(method, spread_out(self.scmos.bins_s, 60)).frames(
                self.scmos.bins_s[[moment]]
            )[0]
        found = {name: scores(each, self.traces, self.times_s) for name, each in traces.items()}
        pccs, gains = ({name: each[score] for name, each in found.items()} for score in ("pcc", "gain"))
        tests = paired_tests(pccs)
        result.tables["validation"] = {
            "method": np.repeat(names, len(numbers)),
            "roi": np.tile(numbers, len(names)),
            **{score: np.concatenate([each[score] for each in found.values()]) for score in found[names[0]]},
        }
        if tests:
            result.tables["method_tests"] = tests
        for score, values in (("median_pcc", pccs[names[0]]), ("median_gain", gains[names[0]])):
            result.numbers[score] = np.nanmedian(values) if np.isfinite(values).any() else None
        centre = tuple(int(np.mean(along)) for along in np.divmod(roi, shape[1]))
        result.figures += [
            panels.example_frames(frames, self.times_s[moment], (centre[0], centre[1])),
            *(
                panels.methods_on_one_roi(
                    numbers[index],
                    self.times_s,
                    self.traces[index],
                    {name: traces[name][index] for name in names},
                )
                for index in shown
            ),
            panels.boxes("Correlation with the sCMOS", "PCC", pccs, tests),
            panels.boxes("Amplitude against the sCMOS", "gain", gains),
        ]
