"""ROIs and lines in files: label TIFFs, ImageJ's .roi and RoiSet.zip, and CSV."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evrig.recordings import imagej
from evrig.recordings.errors import BadInput
from evrig.recordings.files import whole_file
from evrig.recordings.metadata import Region
from evrig.recordings.rois import Mask
from evrig.recordings.text_tables import read_numbers

MAX_LINES = 100_000
MAX_ROI_PIXELS = 100_000_000  # of all ROIs together


@dataclass(frozen=True, eq=False)
class Masks(Sequence[Mask]):
    """ROIs that may overlap. Each is kept as flat pixel indices, and is a full mask only when asked for."""

    shape: tuple[int, int]
    pixels: list[NDArray[np.intp]]
    numbers: list[int]  # N in `roi_N`: the label, or the place among an ImageJ set's areas

    @classmethod
    def from_labels(cls, labels: NDArray[Any]) -> Self:
        pixels = np.flatnonzero(labels)
        pixels = pixels[np.argsort(labels.flat[pixels], kind="stable")]
        numbers, starts = np.unique(labels.flat[pixels], return_index=True)
        return cls(labels.shape, np.split(pixels, starts)[1:], numbers.tolist())

    def __len__(self) -> int:
        return len(self.pixels)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Masks(self.shape, self.pixels[index], self.numbers[index])
        mask = np.zeros(self.shape, bool)
        mask.flat[self.pixels[index]] = True
        return mask

    def labels(self) -> NDArray[np.int32]:
        """A pixel that several ROIs share goes to the smallest."""
        labels = np.zeros(self.shape, np.int32)
        for pixels, number in sorted(zip(self.pixels, self.numbers, strict=True), key=lambda p: -len(p[0])):
            labels.flat[pixels] = number
        return labels

    def centres(self) -> NDArray[np.float64]:
        """Rows of x, y."""
        return np.array(
            [np.mean(np.unravel_index(pixels, self.shape), axis=1)[::-1] for pixels in self.pixels]
        )

    def bounds(self, margin_px: int = 0) -> Region:
        """The rectangle around all of them, as far as it lies in the image."""
        y, x = np.unravel_index(np.concatenate(self.pixels), self.shape)
        left, top, more = int(x.min()) - margin_px, int(y.min()) - margin_px, 2 * margin_px + 1
        return Region(left, top, int(np.ptp(x)) + more, int(np.ptp(y)) + more).within(
            Region(0, 0, *self.shape[::-1])
        )

    def outlines(self, index: int) -> list[NDArray[np.float64]]:
        """Closed rows of x, y around each piece and each hole of one ROI."""
        from skimage.measure import find_contours

        y, x = np.unravel_index(self.pixels[index], self.shape)
        top, left = y.min() - 1, x.min() - 1
        patch = np.zeros((y.max() - top + 2, x.max() - left + 2))
        patch[y - top, x - left] = 1
        return [points[:, ::-1] + (left, top) for points in find_contours(patch, 0.5, "high")]


def read_masks(path: Path | str, shape: tuple[int, int]) -> Masks:
    """The areas in a label TIFF or an ImageJ file, on an image of `shape` (height, width)."""
    path = Path(path)
    if path.suffix.lower() in imagej.SUFFIXES:
        masks = _imagej_masks(path, shape)
    elif path.suffix.lower() in (".tif", ".tiff"):
        masks = Masks.from_labels(_label_image(path, shape))
    else:
        raise BadInput(f"{path}: ROIs come from a label TIFF, or from ImageJ's .roi or .zip")
    if not masks:
        raise BadInput(f"{path} holds no ROI with an area")
    return masks


def read_labels(path: Path | str, shape: tuple[int, int]) -> NDArray[np.int32]:
    """0 is background. Use `read_masks` where ROIs may overlap."""
    return read_masks(path, shape).labels()


def _imagej_masks(path: Path, shape: tuple[int, int]) -> Masks:
    pixels, total = [], 0
    for roi in imagej.read_rois(path):
        if roi.roitype not in imagej.AREAS:
            continue
        pixels.append(imagej.pixels_inside(roi, shape))
        total += len(pixels[-1])
        if not len(pixels[-1]):
            size = f"{shape[1]} x {shape[0]}"
            raise BadInput(f"{path}: ROI {len(pixels)} ({roi.name}) has no pixel inside the {size} image")
        if total > MAX_ROI_PIXELS:
            raise BadInput(f"the ROIs in {path} cover over {MAX_ROI_PIXELS} pixels together")
    return Masks(shape, pixels, list(range(1, len(pixels) + 1)))


def _label_image(path: Path, shape: tuple[int, int]) -> NDArray[np.int32]:
    import tifffile

    try:
        with tifffile.TiffFile(path) as file:
            found = file.series[0].get_shape(squeeze=True)
            image = file.asarray().reshape(shape) if found == tuple(shape) else None
    except (OSError, *imagej.DAMAGE) as error:
        raise BadInput(f"cannot read {path} as a TIFF: {error}") from None
    if image is None:
        size = " x ".join(map(str, reversed(found)))
        raise BadInput(f"{path} is {size}, but labels must be one image of {shape[1]} x {shape[0]} pixels")
    if not ((image >= 0) & (image < 2**31) & (image == np.floor(image))).all():
        raise BadInput(f"{path} is not a label image: its values must be whole numbers, 0 for background")
    if image.dtype == bool or (image.dtype == np.uint8 and np.isin(image, (0, 255)).all()):
        from skimage.measure import label

        image = label(image)  # a binary mask, as ImageJ makes: each blob is an ROI
    return image.astype(np.int32)


def read_lines(path: Path | str) -> list[NDArray[np.float64]]:
    """Rows of x, y along each line of an ImageJ file, or of a table of x0, y0, x1, y1."""
    path = Path(path)
    if path.suffix.lower() in imagej.SUFFIXES:
        lines = [imagej.paths(roi)[0] for roi in imagej.read_rois(path) if roi.roitype in imagej.LINES]
    else:
        lines = list(read_numbers(path, ("x0", "y0", "x1", "y1"), MAX_LINES).reshape(-1, 2, 2))
    if not lines:
        raise BadInput(f"{path} holds no line")
    for number, points in enumerate(lines, 1):
        if (points == points[0]).all():
            raise BadInput(f"{path}: line {number} starts where it ends")
    return lines


def write_imagej(
    path: Path | str,
    outlines: Masks | Sequence[ArrayLike] = (),
    lines: Sequence[ArrayLike] = (),
    overwrite: bool = False,
) -> None:
    """Areas and lines, each as rows of x, y, to a RoiSet .zip, or one of them to a .roi."""
    if isinstance(outlines, Masks):
        rois = [imagej.area_roi(outlines.outlines(i), f"roi_{n}") for i, n in enumerate(outlines.numbers)]
    else:
        rois = [imagej.area_roi([points], f"roi_{number}") for number, points in enumerate(outlines, 1)]
    rois += [imagej.line_roi(points, f"line_{number}") for number, points in enumerate(lines, 1)]
    with whole_file(Path(path), overwrite) as draft:
        imagej.write_rois(draft, rois)
