"""What the living specimens share: where cells lie, what they look like, and when they fire."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, NonNegativeFloat, PositiveFloat

from evrig.instruments.virtual.specimens import Grid, Specimen, SpecimenSettings

UM_PER_PX = 0.65
BLUR_UM = 0.7
CLOSEST_DIAMETERS = 0.8  # between centres, so that some somata overlap
DECAYS_REMEMBERED = 12


class NeuronSettings(SpecimenSettings):
    width_um: float = Field(200, ge=30, le=1000)
    height_um: float = Field(150, ge=30, le=1000)
    cells: int = Field(24, ge=0, le=1000)
    diameter_um: float = Field(13, ge=4, le=30)
    dendrites: int = Field(3, ge=0, le=10, description="For each cell")
    dff: tuple[NonNegativeFloat, NonNegativeFloat] = Field(
        (0.2, 0.6), description="Range over the cells of a full transient's ΔF/F₀ in the soma"
    )
    firing_hz: float = Field(0.12, gt=0, le=100)
    synchrony: float = Field(0.15, ge=0, le=1, description="Share of transients that are network bursts")
    least_size: float = Field(0.4, gt=0, le=1, description="Of a transient, as a share of a full one")
    rise_s: PositiveFloat = 0.08
    decay_s: PositiveFloat = 1.3
    brightness: NonNegativeFloat = 1
    background: PositiveFloat = Field(0.3, description="Beside a soma of 1")
    bleaching_dose_mj_mm2: PositiveFloat = 2500


class Firing:
    """Transients without end. They are drawn as time asks for them, and the same whoever asks when."""

    def __init__(self, settings: NeuronSettings, random: np.random.Generator) -> None:
        self._settings = settings
        self._random = random
        self._until_s = 0.0
        self.decays_s = settings.decay_s * random.uniform(0.75, 1.25, settings.cells)
        self.times_s, self.cells, self.sizes = np.empty(0), np.empty(0, int), np.empty(0)

    def at(self, time_s: float) -> NDArray[np.float64]:
        """Each cell's activity, where a full transient peaks at 1."""
        while self._until_s <= time_s:
            self._draw()
        since_s = time_s - DECAYS_REMEMBERED * self._settings.decay_s
        recent = slice(*np.searchsorted(self.times_s, [since_s, time_s]))
        age_s, cells, rise_s = time_s - self.times_s[recent], self.cells[recent], self._settings.rise_s
        ratio = rise_s / self.decays_s[cells]
        peak = (ratio / (1 + ratio)) ** ratio / (1 + ratio)
        shape = -np.expm1(-age_s / rise_s) * np.exp(-age_s / self.decays_s[cells]) / peak
        return np.bincount(cells, self.sizes[recent] * shape, len(self.decays_s)).astype(float)

    def _draw(self) -> None:
        """One more period, in which a cell fires once on average."""
        settings, random = self._settings, self._random
        period_s = 1 / settings.firing_hz
        cells = np.repeat(np.arange(settings.cells), random.choice(3, settings.cells, p=[0.2, 0.6, 0.2]))
        times_s = self._until_s + random.uniform(0, period_s, len(cells))
        in_burst = random.random(len(cells)) < settings.synchrony
        times_s[in_burst] = self._until_s + random.uniform(0, period_s)
        order = np.argsort(times_s)
        self.times_s = np.append(self.times_s, times_s[order])
        self.cells = np.append(self.cells, cells[order])
        self.sizes = np.append(self.sizes, random.uniform(settings.least_size, 1, len(cells)))
        self._until_s += period_s


class Neurons(Specimen):
    """Truth: `centres_px` (x, y on the grid), `somata` (labels), `dffs` and `firing`."""

    keyframe_s = 0.05
    step_s = 2e-3

    def __init__(self, settings: NeuronSettings, random: np.random.Generator) -> None:
        from scipy import sparse

        self.um_per_px = UM_PER_PX
        self.shape = round(settings.height_um / UM_PER_PX), round(settings.width_um / UM_PER_PX)
        self.bleaching_dose_mj_mm2 = settings.bleaching_dose_mj_mm2
        self.centres_px = _scatter(settings.cells, self.shape, settings.diameter_um / UM_PER_PX, random)
        self.dffs = random.uniform(min(settings.dff), max(settings.dff), settings.cells)
        self.somata = np.zeros(self.shape, np.int32)
        self.resting = settings.background * np.exp(0.1 * smooth_noise(self.shape, 12, random))
        columns = [sparse.csc_array((self.resting.size, 0), dtype=np.float32)]
        for index, centre in enumerate(self.centres_px):
            soma, whole = _neuron(self.shape, centre, settings, random)
            level = random.uniform(0.7, 1.3)
            self.somata[soma] = index + 1
            self.resting += level * whole
            swing = self.dffs[index] * (settings.background / whole[soma].mean() + level)
            columns.append(sparse.csc_array((settings.brightness * swing * whole).reshape(-1, 1)))
        self.resting = (settings.brightness * self.resting).astype(np.float32)
        self.footprints = sparse.hstack(columns, format="csc", dtype=np.float32)
        self.firing = Firing(settings, random.spawn(1)[0])

    def activity_image(self, time_s: float) -> Grid:
        return (self.footprints @ self.firing.at(time_s).astype(np.float32)).reshape(self.shape)

    def emission(self, time_s: float, lit: Grid) -> Grid:
        return (self.resting + self.activity_image(time_s)) * lit


def smooth_noise(shape: tuple[int, ...], sigma: float, random: np.random.Generator) -> NDArray[Any]:
    """With an s.d. of 1."""
    from scipy import ndimage

    noise = ndimage.gaussian_filter(random.standard_normal(shape), sigma, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def _scatter(count: int, shape: tuple[int, int], diameter_px: float, random: np.random.Generator) -> Any:
    margin = np.minimum(0.9 * diameter_px, np.array(shape[::-1]) / 2 - 1)
    centres = np.empty((0, 2))
    for _ in range(count):
        tries = random.uniform(margin, np.array(shape[::-1]) - margin, (50, 2))
        gaps = np.linalg.norm(tries[:, None] - centres, axis=2).min(axis=1, initial=np.inf)
        centres = np.vstack([centres, tries[np.argmax(np.minimum(gaps, CLOSEST_DIAMETERS * diameter_px))]])
    return centres


def _neuron(
    shape: tuple[int, int], centre: Any, settings: NeuronSettings, random: np.random.Generator
) -> tuple[Any, Any]:
    """The soma's mask, and the brightness of the whole cell."""
    from scipy import ndimage

    radius = settings.diameter_um / UM_PER_PX / 2 * random.uniform(0.85, 1.15)
    low = np.maximum(centre - 9 * radius, 0).astype(int)
    box = slice(low[1], int(centre[1] + 9 * radius)), slice(low[0], int(centre[0] + 9 * radius))
    soma, whole = np.zeros(shape, bool), np.zeros(shape, np.float32)
    y, x = np.indices(whole[box].shape) - (centre - low)[::-1, None, None]
    turned, stretch = (x + 1j * y) * np.exp(1j * random.uniform(0, np.pi)), random.uniform(1, 1.2)
    reach = np.hypot(turned.real / stretch, turned.imag * stretch) / radius
    soma[box] = reach <= 1
    light = (reach <= 1) * (1.1 - 0.3 * np.exp(-((reach / 0.45) ** 2)))  # the nucleus is dimmer
    for _ in range(settings.dendrites):
        steps = int(2 * radius * random.uniform(4, 8))
        heading = random.uniform(0, 2 * np.pi) + np.cumsum(random.normal(0, 0.05, steps))
        path = complex(*(centre - low)) + np.cumsum(0.5 * np.exp(1j * heading))
        rows, columns = np.rint([path.imag, path.real]).astype(int)
        inside = (rows >= 0) & (rows < light.shape[0]) & (columns >= 0) & (columns < light.shape[1])
        place = rows[inside], columns[inside]
        light[place] = np.maximum(light[place], np.linspace(0.9, 0.3, steps)[inside])
    whole[box] = ndimage.gaussian_filter(light, BLUR_UM / UM_PER_PX, truncate=3)
    return soma, whole
