import json

import numpy as np
import pytest
import tifffile

from evrig.recordings import BadInput, open_recording, open_source
from evrig.recordings.errors import NeedsOption

IMAGES = np.random.default_rng(0).integers(0, 4096, (20, 24, 32), np.uint16)
IMAGEJ = {"imagej": True, "metadata": {"axes": "TYX"}}


def write_pages(path, **options):
    with tifffile.TiffWriter(path) as file:
        for image in IMAGES:
            file.write(image, **options)


WRITERS = {
    "ImageJ past 4 GB": lambda path: tifffile.imwrite(path, IMAGES, truncate=True, **IMAGEJ),
    "ImageJ": lambda path: tifffile.imwrite(path, IMAGES, byteorder=">", **IMAGEJ),
    "strips": lambda path: tifffile.imwrite(path, IMAGES, compression="zlib", rowsperstrip=3, byteorder=">"),
    "predicted": lambda path: tifffile.imwrite(path, IMAGES, compression="zlib", predictor=True),
    "compressed": lambda path: tifffile.imwrite(path, IMAGES, compression="zlib"),
    "OME": lambda path: tifffile.imwrite(path, IMAGES, ome=True, metadata={"axes": "TYX"}),
    "plain": lambda path: write_pages(path, metadata=None),
    "page by page": write_pages,
    "one array": lambda path: tifffile.imwrite(path, IMAGES),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_every_frame_is_read_and_a_cut_file_gives_those_that_are_whole(tmp_path, kind):
    path = tmp_path / "a.tif"
    WRITERS[kind](path)
    whole = open_recording(path, {"frame_rate_hz": 10})
    assert np.array_equal(whole.read_frames(), IMAGES)
    assert np.array_equal(whole.cut(0.5, 0.8, (1, 2, 5, 4)).read_frames(), IMAGES[5:8, 2:6, 1:6])
    assert whole.metadata.problems == ()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    cut = open_recording(path, {"frame_rate_hz": 10})
    assert np.array_equal(cut.read_frames(), IMAGES[: cut.frame_count])
    assert cut.frame_count >= (1 if kind == "OME" else 9)  # there, the list of frames was at the end
    assert "cut short" in cut.metadata.problems[0]


@pytest.mark.parametrize("step_ms", [0, 12.5])
def test_micro_manager_times_are_used_only_if_they_rise(tmp_path, step_ms):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for number, image in enumerate(IMAGES[:10]):
            tags = json.dumps({"ElapsedTime-ms": number * step_ms, "Exposure-ms": 10})
            file.write(image, metadata=None, extratags=[(51123, "s", 0, tags, False)])
    stack = open_recording(tmp_path / "a.tif")
    assert stack.info()["frames"] == len(stack.read_frames()) == 10
    if not step_ms:
        with pytest.raises(NeedsOption, match=r"unusable.*frame_rate_hz"):
            stack.table("frames")
        stack = open_recording(tmp_path / "a.tif", {"frame_rate_hz": 80})
    assert stack.frame_times.t_us.tolist() == [12500 * number for number in range(10)]
    assert set(stack.frame_times.exposure_us) == {10_000}


def test_a_hyperstack_gives_its_interval_its_pixel_size_and_the_channel_asked_for(tmp_path):
    stated = {"axes": "TCYX", "finterval": 50, "tunit": "ms", "unit": "um"}
    tifffile.imwrite(
        tmp_path / "a.tif", IMAGES.reshape(10, 2, 24, 32), imagej=True, resolution=(4, 4), metadata=stated
    )
    with pytest.raises(NeedsOption, match="2 channels"):
        open_recording(tmp_path / "a.tif").read_frames()
    stack = open_recording(tmp_path / "a.tif", {"channel": 2})
    assert np.array_equal(stack.read_frames(), IMAGES[1::2])
    assert (stack.frame_times.t_us[1], stack.metadata.frames.um_per_px) == (50_000, 0.25)


def test_one_slice_of_several_is_asked_for(tmp_path):
    stated = {"axes": "ZTYX", "Plane": {"DeltaT": list(range(20))}}
    tifffile.imwrite(tmp_path / "a.ome.tif", IMAGES.reshape(2, 10, 24, 32), metadata=stated)
    with pytest.raises(NeedsOption, match="dataset, from 1 to 2"):
        open_recording(tmp_path / "a.ome.tif")
    stack = open_recording(tmp_path / "a.ome.tif", {"dataset": 2})
    assert np.array_equal(stack.read_frames(), IMAGES[10:])
    assert stack.frame_times.t_us[0] == 10_000_000


def test_a_folder_of_files_is_one_stack(tmp_path):
    names = ["a_MMStack_Pos0.ome.tif", "a_MMStack_Pos0_1.ome.tif"]
    parts = "".join(
        f'<TiffData FirstT="{10 * n}" IFD="0" PlaneCount="10"><UUID FileName="{name}">urn:uuid:{n}</UUID></TiffData>'
        for n, name in enumerate(names)
    )
    sizes = 'SizeX="32" SizeY="24" SizeZ="1" SizeC="1" SizeT="20" TimeIncrement="0.1"'
    for n, name in enumerate(names):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{n}"><Image>'
            f'<Pixels DimensionOrder="XYCZT" Type="uint16" {sizes}>{parts}</Pixels></Image></OME>'
        )
        tifffile.imwrite(tmp_path / name, IMAGES[10 * n :][:10], description=xml, metadata=None, ome=False)
    assert np.array_equal(open_source(tmp_path).read_frames(), IMAGES)
    (tmp_path / names[1]).unlink()
    assert "10 of its 20 frames are missing" in open_source(tmp_path).metadata.problems[0]


def test_absurd_sizes_are_refused(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", IMAGES[0], description="ImageJ=1.54\nimages=2000000000\n", metadata=None
    )
    with pytest.raises(BadInput, match="declares 2000000000 images"):
        open_recording(tmp_path / "a.tif")
