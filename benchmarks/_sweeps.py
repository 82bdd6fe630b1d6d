"""A picture swept under a simulated DAVIS. It shares no code with the virtual rig or with the solver."""

from dataclasses import dataclass

import numpy as np
import tifffile
from scipy import ndimage
from skimage import color, data, draw, util

DURATION_US = 100_000


def picture(name):
    """One of scikit-image's, or a made texture: grain or leaves."""
    random = np.random.default_rng(0)
    if name == "grain":
        noise = ndimage.gaussian_filter(random.normal(size=(400, 400)), 1)
        return 0.5 + 0.45 * np.tanh(0.5 * noise / noise.std())
    if name == "leaves":
        image = np.full((800, 800), 0.5)
        for _ in range(30_000):
            leaf = draw.disk(
                random.uniform(0, 800, 2), 2.5 / random.uniform(0.02, 1) ** 0.5, shape=image.shape
            )
            image[leaf] = random.uniform(0.1, 0.95)
        return image
    image = util.img_as_float(getattr(data, name)())
    return 0.03 + 0.94 * (color.rgb2gray(image) if image.ndim == 3 else image)


def path_named(name, size_px=6.0, seed=0):
    """x and y as a function of the time, from 0 to 1."""
    random = np.random.default_rng(seed)
    turn, waves = random.uniform(0, 2 * np.pi), random.normal(size=(2, 4)) / np.arange(1, 5)
    rotation = np.array([[np.cos(turn), np.sin(turn)], [-np.sin(turn), np.cos(turn)]])

    def corners(t, times, *points):
        return [np.interp(t, times, axis) for axis in np.transpose(points)]

    shapes = {
        "circle": lambda t: [np.cos(2 * np.pi * t), np.sin(2 * np.pi * t)],
        "arc": lambda t: [1.5 * np.cos(2.5 * t), 1.5 * np.sin(2.5 * t)],
        "eight": lambda t: [np.sin(2 * np.pi * t), 0.6 * np.sin(4 * np.pi * t + 0.5)],
        "wander": lambda t: (
            0.8 * np.tensordot(waves, np.cos(np.pi * np.multiply.outer(np.arange(1, 5), t)), 1)
        ),
        "steps": lambda t: corners(
            t, [0, 0.1, 0.35, 0.45, 0.7, 1], (0, 0), (0, 0), (1.6, 0), (1.6, 0), (1.6, 1.4), (0.2, 0.7)
        ),
        "line": lambda t: [2 * t, 0 * t],
        "still": lambda t: [0 * t, 0 * t],
    }
    if name == "long":
        return lambda t: np.stack([size_px * (t - 0.5), 3 * np.sin(size_px / 6 * (t - 0.5))], -1)
    return lambda t: (
        size_px * (np.stack(shapes[name](t), -1) - np.stack(shapes[name](np.array(0.5)))) @ rotation
    )


@dataclass
class Sweep:
    """`scene` has `detail` pixels to a sensor pixel, and the sensor looks at its middle."""

    scene: np.ndarray
    path: object
    shape: tuple = (72, 96)
    detail: int = 2
    contrast: float = 0.2
    mismatch: float = 0.1
    off_scale: float = 1.0
    level_noise: float = 0.01
    noise_events: float = 0.05  # for each pixel
    frame_noise: float = 0.004
    settled: bool = False  # every pixel starts with its reference at its level
    seed: int = 0

    def __post_init__(self):
        self.random = np.random.default_rng(self.seed)
        reach = np.abs(self.path(np.linspace(0, 1, 200))).max(axis=0)[::-1]
        short = np.maximum((np.array(self.shape) + 2 * reach + 8) * self.detail - self.scene.shape, 0)
        self.scene = np.pad(self.scene, np.ceil(short / 2).astype(int)[:, None], mode="reflect")
        self.corner = (np.array(self.scene.shape) - self.detail * np.array(self.shape)) // 2
        averaged = ndimage.uniform_filter(self.scene, self.detail, origin=-(self.detail // 2))
        self.spline = ndimage.spline_filter(averaged).astype(np.float32)
        self._record()

    def truth(self, scale, scene=None):
        (top, left), (height, width), block = self.corner, self.shape, self.detail // scale
        scene = self.scene if scene is None else scene
        field = scene[top : top + height * self.detail, left : left + width * self.detail]
        return field.reshape(height * scale, block, width * scale, block).mean(axis=(1, 3))

    def seen(self, t):
        image = self.spline
        for start, count in zip(
            self.corner - self.detail * self.path(np.array(t))[::-1], self.shape, strict=True
        ):
            whole, part = int(start), float(start % 1)
            taps = (
                (1 - part) ** 3,
                4 - 6 * part**2 + 3 * part**3,
                4 - 6 * (1 - part) ** 2 + 3 * (1 - part) ** 3,
            )
            image = sum(
                tap / 6 * image[whole - 1 + k :: self.detail][:count]
                for k, tap in enumerate((*taps, part**3))
            ).T
        return np.maximum(image, 1e-3)

    def _record(self):
        random, size = self.random, self.shape[0] * self.shape[1]
        length_px = np.hypot(*np.diff(self.path(np.linspace(0, 1, 500)), axis=0).T).sum()
        steps = max(int(8 * length_px), 50)
        on, off = (
            self.contrast * np.exp(self.mismatch * random.normal(size=(2, size))) * [[1], [self.off_scale]]
        )
        noise = self.level_noise * random.normal(size=size)
        level = np.log(self.seen(0)).ravel() + noise
        reference = level + (0 if self.settled else random.uniform(-on, off))
        frame, found = np.zeros(self.shape), []
        for step in range(steps):
            seen, before = self.seen((step + 1) / steps), level
            frame += self.seen((step + 0.5) / steps) / steps
            noise = 0.8 * noise + 0.6 * self.level_noise * random.normal(size=size)
            level, pixels = np.log(seen).ravel() + noise, np.arange(size)
            while len(
                pixels := pixels[(level - reference >= on)[pixels] | (reference - level >= off)[pixels]]
            ):
                up = level[pixels] > reference[pixels]
                reference[pixels] += np.where(up, on[pixels], -off[pixels])
                part = (reference[pixels] - before[pixels]) / (level[pixels] - before[pixels])
                found.append([(step + part.clip(0, 1)) / steps, pixels, up])
            stray = random.integers(size, size=random.poisson(self.noise_events * size / steps))
            reference[stray] = level[stray]
            found.append([np.full(len(stray), (step + 1) / steps), stray, random.random(len(stray)) < 0.5])
        t, pixels, up = np.hstack(found)
        columns = [np.rint(t * DURATION_US), pixels % self.shape[1], pixels // self.shape[1], up]
        ends = [
            [0, 0, 0, 1],
            [DURATION_US, self.shape[1] - 1, self.shape[0] - 1, 1],
        ]  # they fix span and size
        rows = np.vstack([np.transpose(columns), ends]).astype(np.int64)
        self.events = rows[np.argsort(rows[:, 0], kind="stable")]
        self.frame = (frame + self.frame_noise * random.normal(size=self.shape)).astype(np.float32)

    def save(self, folder):
        """The paths of the events and of the frame."""
        folder.mkdir(parents=True, exist_ok=True)
        np.savez(folder / "events.npz", **dict(zip(("t_us", "x", "y", "p"), self.events.T, strict=True)))
        tifffile.imwrite(folder / "frame.tif", self.frame)
        return folder / "events.npz", folder / "frame.tif"

    def path_error_px(self, time_s, xy_px):
        t = np.linspace(0, 1, 400)
        found = np.transpose([np.interp(t * DURATION_US / 1e6, time_s, axis) for axis in np.transpose(xy_px)])
        return float(np.sqrt(np.square(found - self.path(t)).sum(axis=1).mean()))


def psnr_db(image, truth):
    return float(-10 * np.log10(np.mean((image - truth) ** 2)))


def hologram(kind, shape=(72, 96), detail=4, distance_mm=17.0, seed=0):
    """The field of bars or of cells, and its intensity on a bare sensor of 18.5 um pixels at 632.8 nm."""
    random = np.random.default_rng(seed)
    y, x = (np.indices([detail * (side + 80) for side in shape]) + 0.5) / detail - 40
    exponent = np.zeros(x.shape, complex)
    for _ in range(shape[0] * shape[1] // 300):
        across, down = x - random.uniform(6, shape[1] - 6), y - random.uniform(6, shape[0] - 6)
        if kind == "bars":
            across, down = (across, down) if random.random() < 0.5 else (down, across)
            period = random.uniform(1.5, 3.5)
            inside = (np.abs(down) < 1.25 * period) & (np.abs(across) < 1.25 * period)
            inside &= np.cos(2 * np.pi * across / period) > 0
        else:
            inside = np.hypot(across, down) < random.uniform(0.8, 3)
        exponent[inside] = complex(-random.uniform(0.1, 0.9), random.uniform(0.1, 0.9))
    field = np.exp(exponent)
    fy, fx = (np.fft.fftfreq(side, 18.5e-3 / detail) for side in field.shape)
    along = np.sqrt(632.8e-6**-2 - fy[:, None] ** 2 - fx**2)
    return field, 0.4 * np.abs(
        np.fft.ifft2(np.fft.fft2(field) * np.exp(2j * np.pi * distance_mm * along))
    ) ** 2


def field_errors(images, sweep, field, scale=2):
    """The r.m.s. errors of amplitude and of phase."""
    truth = sweep.truth(scale, field)
    misses = images["amplitude"] - np.abs(truth), images["phase"] - np.angle(truth)
    return [float(np.sqrt(np.mean(miss**2))) for miss in misses]
