import json

import numpy as np
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi, roiwrite

from evrig.recordings import BadInput
from evrig.recordings.roi_files import Masks, read_labels, read_lines, read_masks, write_imagej
from evrig.recordings.rois import Circle


def test_real_rois_have_the_areas_and_lengths_that_imagej_gives(shared_data):
    expected = json.loads((shared_data / "expected.json").read_text(encoding="utf-8"))
    for name in (name for name in expected if name.startswith("rois/")):
        rois = list(expected[name].get("rois", {"": expected[name]}).values())
        if areas := [roi.get("pixels_inside_image", roi["pixels"]) for roi in rois if roi["pixels"]]:
            assert [mask.sum() for mask in read_masks(shared_data / name, (800, 800))] == areas, name
        if lengths := [roi["length_px"] for roi in rois if "length_px" in roi]:
            found = [np.hypot(*np.diff(line, axis=0).T).sum() for line in read_lines(shared_data / name)]
            assert found == pytest.approx(lengths, abs=0.01), name


def test_shapes_without_vertices_import_and_none_wraps_around(tmp_path):
    rois = [
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=-3, top=1, right=3, bottom=7, name="oval"),
        ImagejRoi(roitype=ROI_TYPE.LINE, x1=1, y1=2, x2=8, y2=9, name="line"),
        ImagejRoi(roitype=ROI_TYPE.RECT, left=2, top=3, right=6, bottom=5, name="rectangle"),
    ]
    roiwrite(tmp_path / "set.zip", rois)
    oval, rectangle = read_masks(tmp_path / "set.zip", (20, 30))
    assert oval.sum() == oval[:, :3].sum() == 16
    assert rectangle.sum() == rectangle[3:5, 2:6].sum() == 8
    assert (read_labels(tmp_path / "set.zip", (20, 30)) == 2).sum() == 8  # the smaller keeps shared pixels
    assert read_lines(tmp_path / "set.zip")[0].tolist() == [[1, 2], [8, 9]]
    with pytest.raises(BadInput, match=r"ROI 2 .* no pixel inside"):
        read_masks(tmp_path / "set.zip", (3, 30))


@pytest.mark.parametrize("seed", range(5))
def test_any_labels_survive_imagej_with_their_holes_and_pieces(tmp_path, seed):
    labels = np.random.default_rng(seed).integers(0, 4, (12, 17))
    labels[:3, :3] = 4
    write_imagej(tmp_path / "set.zip", Masks.from_labels(labels))
    assert np.array_equal(read_labels(tmp_path / "set.zip", labels.shape), labels)


def test_outlines_and_lines_stay_in_place_and_no_file_is_replaced(tmp_path):
    circle, line = Circle(10, 7, 4.5), [[1.25, 2], [5, 6], [9, 3]]
    write_imagej(tmp_path / "set.zip", [circle.outline()], [line])
    with pytest.raises(BadInput, match="exists"):
        write_imagej(tmp_path / "set.zip", lines=[line])
    assert np.array_equal(read_masks(tmp_path / "set.zip", (20, 30))[0], circle.mask((20, 30)))
    assert read_lines(tmp_path / "set.zip")[0].tolist() == line


def test_a_label_image_keeps_its_numbers_and_a_binary_mask_is_split(tmp_path):
    image = np.zeros((6, 9), np.uint8)
    image[1, 1], image[4, 5:7] = 7, 3
    tifffile.imwrite(tmp_path / "labels.tif", image)
    tifffile.imwrite(tmp_path / "mask.tif", (image > 0) * np.uint8(255))
    assert np.array_equal(read_labels(tmp_path / "labels.tif", (6, 9)), image)
    assert read_masks(tmp_path / "mask.tif", (6, 9)).numbers == [1, 2]
    with pytest.raises(BadInput, match="is 9 x 6"):
        read_labels(tmp_path / "labels.tif", (9, 6))


@pytest.mark.parametrize("name", ["a.roi", "a.zip", "a.tif", "a.png"])
def test_a_file_that_is_not_what_its_suffix_says_is_refused(tmp_path, name):
    (tmp_path / name).write_text("some text " * 30)
    with pytest.raises(BadInput, match=name):
        read_masks(tmp_path / name, (6, 9))
