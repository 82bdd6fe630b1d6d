"""The curves behind the comparison of the cameras, for the pixel that was fitted (docs/superres.md)."""

from dataclasses import replace

import numpy as np

from evrig.analysis.bounds.polarity import Comparator, photon_noise
from evrig.analysis.bounds.throughput import frame_rate_hz
from evrig.analysis.figures import Plot, Series


def budget_plot(budget_per_s: float, pixels: int, events_per_s: float) -> Plot:
    counts = pixels * np.array([0.01, 100])
    series = [
        Series(
            counts, [frame_rate_hz(budget_per_s, count) for count in counts], "frames that fill the bandwidth"
        ),
        Series([pixels], [frame_rate_hz(budget_per_s, pixels)], "frames of this sensor", "points", 0),
        Series([pixels], [events_per_s / pixels], "its events at this speed", "points", 1),
    ]
    caption = "Frames trade pixels against rate. Events are spent only on what changes, and fit while under the line."
    return Plot("Throughput budget", "pixels", "samples of each pixel a second", series, caption, True, True)


def polarity_plots(pixel: Comparator) -> list[Plot]:
    photons = 2 / pixel.noise**2  # whose shot noise alone would be the fitted noise
    variants = {
        "as fitted": pixel,
        "half the threshold": replace(pixel, threshold=pixel.threshold / 2),
        "a quarter of the light": replace(pixel, noise=photon_noise(photons / 4)),
        "with read noise": replace(pixel, noise=photon_noise(photons, photons**0.5)),
    }
    changes = np.linspace(-1, 1, 201) * (pixel.threshold + 5 * pixel.noise)
    chances = [Series(changes, each.chances(changes)[0], name) for name, each in variants.items()]
    means = [Series(changes, each.mean(changes), name) for name, each in variants.items()]
    thresholds = np.linspace(0.25, 2, 36) * pixel.threshold
    reach = np.array([replace(pixel, threshold=threshold).linear_range() for threshold in thresholds])
    envelope = Series(thresholds, 0 * reach, low=-reach, high=reach)
    change = "change of ln(intensity) in one trial"
    caption = "Within the band, the mean polarity stays within 5 % of its tangent, at the fitted noise."
    return [
        Plot(
            "Chance of an ON event",
            change,
            "chance",
            chances,
            "The read noise is as large as the shot noise.",
        ),
        Plot("Mean polarity", change, "ON less OFF", means),
        Plot("Linear range", "threshold (ln units)", change, [envelope], caption),
    ]
