"""Events, triggers and frames. Times are microseconds on the event camera's clock; images are [y, x]."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray


class _Columns:
    """Arrays of one length, always contiguous and of fixed types, so that kernels compile once."""

    DTYPES: ClassVar[dict[str, str]]
    t_us: NDArray[np.int64]

    def __post_init__(self) -> None:
        for name, dtype in self.DTYPES.items():
            object.__setattr__(self, name, np.ascontiguousarray(getattr(self, name), dtype))
        if len({column.shape for column in self.columns()}) != 1:
            raise ValueError(f"the columns of {type(self).__name__} differ in length")

    def columns(self) -> list[NDArray[Any]]:
        return [getattr(self, name) for name in self.DTYPES]

    def __len__(self) -> int:
        return len(self.t_us)

    def __getitem__(self, which: slice | NDArray[Any]) -> Self:
        return type(self)(*(column[which] for column in self.columns()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and all(map(np.array_equal, self.columns(), other.columns()))

    def between(self, start_us: int, stop_us: int) -> Self:
        """Those from `start_us` up to, but not at, `stop_us`."""
        if not len(self) or (start_us <= self.t_us.min() and self.t_us.max() < stop_us):
            return self
        return self[(self.t_us >= start_us) & (self.t_us < stop_us)]

    def in_time_order(self) -> Self:
        if (self.t_us[1:] >= self.t_us[:-1]).all():
            return self
        return self[np.argsort(self.t_us, kind="stable")]

    @classmethod
    def empty(cls) -> Self:
        return cls(*(np.empty(0, dtype) for dtype in cls.DTYPES.values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        if len(parts) < 2:
            return parts[0] if parts else cls.empty()
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.DTYPES))


@dataclass(frozen=True, eq=False)
class Events(_Columns):
    """`on` is true where the pixel got brighter."""

    DTYPES: ClassVar[dict[str, str]] = {"t_us": "<i8", "x": "<u2", "y": "<u2", "on": "?"}
    t_us: NDArray[np.int64]
    x: NDArray[np.uint16]
    y: NDArray[np.uint16]
    on: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Triggers(_Columns):
    """Edges seen by the event camera. A rig's sync pulses are on channel 0."""

    DTYPES: ClassVar[dict[str, str]] = {"t_us": "<i8", "channel": "u1", "rising": "?"}
    t_us: NDArray[np.int64]
    channel: NDArray[np.uint8]
    rising: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class FrameTimes(_Columns):
    """When each frame's exposure starts, and how long it lasts."""

    DTYPES: ClassVar[dict[str, str]] = {"t_us": "<i8", "exposure_us": "<i8"}
    t_us: NDArray[np.int64]
    exposure_us: NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Frame:
    t_us: int
    exposure_us: int
    image: NDArray[Any]


def grey(image: NDArray[Any]) -> NDArray[Any]:
    """A colour image, [y, x, colour], becomes the mean of its red, green and blue."""
    if image.ndim == 2 or image.shape[2] < 3:
        return image if image.ndim == 2 else image[..., 0]
    mean = image[..., :3].mean(axis=2)
    return (mean if image.dtype.kind == "f" else np.rint(mean)).astype(image.dtype)
