"""Link fronts from window to window, by where each one's velocity takes it."""

import numpy as np
from scipy.spatial import KDTree

from evrig.analysis.beads.fronts import TIME, VX, VY, Fronts, X, Y

LEAST_FRONTS = 5
ESTABLISHED = 3
GATE, MERGED = 0.5, 1.3  # from the prediction, in diameters
COAST_WINDOWS = 25
MEMORY = 6  # fronts that a prediction looks back over
PLACE, VELOCITY = slice(X, Y + 1), slice(VX, VY + 1)


class Linker:
    """Where beads cross, their fronts are one cluster. It then goes to neither, and both tracks coast on."""

    def __init__(self, diameter_px: float, window_ms: float) -> None:
        self._diameter_px, self._window_ms = diameter_px, window_ms
        self._states = np.empty((0, 6))  # each open track's last front, with the track's velocity
        self._open: list[list[Fronts]] = []
        self._closed: list[Fronts] = []

    def add(self, fronts: Fronts, middle_ms: float) -> None:
        lengths = np.array([len(track) for track in self._open], int)
        taken = self._extend(fronts, middle_ms, lengths) if len(fronts) and self._open else []
        unseen = (middle_ms - self._states[:, TIME]) / self._window_ms
        alive = unseen < np.where(lengths >= ESTABLISHED, np.minimum(2 * lengths, COAST_WINDOWS), 1.5)
        for place in np.flatnonzero(~alive)[::-1]:
            self._close(self._open.pop(place))
        fresh = np.delete(fronts, taken, axis=0)
        self._open += [[front] for front in fresh]
        self._states = np.vstack([self._states[alive], fresh])

    def tracks(self) -> list[Fronts]:
        while self._open:
            self._close(self._open.pop())
        return self._closed

    def _close(self, track: list[Fronts]) -> None:
        if len(track) >= LEAST_FRONTS:
            self._closed.append(np.array(track))

    def _extend(self, fronts: Fronts, middle_ms: float, lengths: np.ndarray) -> list[int]:
        """Returns the fronts that start no new track."""
        states = self._states
        nearest = KDTree(fronts[:, PLACE]).query(_ahead(states, middle_ms))[1]
        misses = np.linalg.norm(_ahead(states, fronts[nearest, TIME]) - fronts[nearest, PLACE], axis=1)
        step_px = np.linalg.norm(states[:, VELOCITY], axis=1) * self._window_ms
        gates = GATE * self._diameter_px + 1 + (lengths == 1) * 0.5 * step_px
        claiming = (lengths >= ESTABLISHED) & (misses < MERGED * self._diameter_px)
        taken = set()
        for front in np.flatnonzero(np.bincount(nearest[claiming]) > 1):
            rivals = states[claiming & (nearest == front), VELOCITY]
            if np.ptp(rivals, axis=0).max() > 0.3 * np.abs(rivals).max():  # else they travel together
                taken.add(int(front))
        for place in np.lexsort((misses, lengths < ESTABLISHED)):
            if misses[place] < gates[place] and (front := nearest[place]) not in taken:
                taken.add(int(front))
                track = self._open[place]
                track.append(fronts[front])
                change = track[-1] - track[max(len(track) - MEMORY, 0)]
                states[place] = track[-1]
                states[place, VELOCITY] = change[PLACE] / change[TIME]
        return list(taken)


def _ahead(states: Fronts, time_ms: float | np.ndarray) -> np.ndarray:
    return states[:, PLACE] + states[:, VELOCITY] * (time_ms - states[:, TIME])[:, None]
