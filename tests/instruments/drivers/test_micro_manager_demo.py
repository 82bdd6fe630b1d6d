"""The Micro-Manager drivers on the real pycromanager, the real core and its demo adapters."""

import inspect
import re
import sys
import time
from pathlib import Path

import mm_test_adapters
import numpy as np
import pytest
from mmpycorex.launcher import _create_pymmcore_instance

from emulators.micro_manager import Core
from evrig.instruments import DeviceError, Devices, RigFile, load_rig
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Region
from evrig.recordings.parameters import parse

ADAPTERS = Path(mm_test_adapters.device_adapter_path())
CAMERA = {"device": "Camera", "width": 512, "height": 512, "pixel_um": 6.5}
# The demo camera has no trigger input, so its gain stands in for the property that is switched.
CAMERA |= {"triggered": {"Gain": "2"}, "untriggered": {"Gain": "0"}}
TABLES = {
    "frame_camera": CAMERA,
    "filter_wheel": {"device": "Emission", "filters": ["Chroma-HQ535", "Chroma-HQ620"]},
    "light_path": {"device": "Path", "events": "State-1", "frames": "State-2"},
    "stage": {"device": "XY", "speed_property": "Velocity"},
}


def demo(**changes):
    core = {
        "folder": str(ADAPTERS),
        "config": "MMConfig_demo.cfg",
        "buffer_mb": 4,
    }
    tables = {role: {"driver": "micro-manager"} | table for role, table in TABLES.items()} | {
        "micro_manager": core
    }
    tables = {name: table | changes.get(name, {}) for name, table in tables.items()}
    optics = load_rig("virtual").model_dump(include={"limits", "optics"})
    return Devices(parse(RigFile, {"name": "demo"} | optics | tables))


def until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.005)


def test_the_camera_snaps_crops_bins_and_takes_a_sequence():
    with demo(frame_camera={"binning": 2, "width": 256, "height": 256}) as devices:
        camera, region, frames = devices.frame_camera, Region(10, 20, 31, 40), []
        assert camera.snap().shape == (256, 256)
        assert camera.configure(0.002, region) == (0.002, region)
        camera.arm(5, 0.01)
        assert camera.describe()["properties"]["Gain"] == "2"
        until(lambda: frames.extend(camera.read()) or len(frames) == 5)
        camera.disarm()
        assert [number for number, _ in frames] == [0, 1, 2, 3, 4]
        assert {(image.shape, image.dtype) for _, image in frames} == {((40, 31), np.dtype(np.uint16))}
        assert camera.describe()["properties"]["Gain"] == "0" and camera.snap().any()


def test_a_full_buffer_gives_its_frames_and_then_an_error():
    with demo(frame_camera={"properties": {"FastImage": "1"}}) as devices:
        devices.frame_camera.configure(0.001)
        devices.frame_camera.arm(50, 0.001)
        until(devices.site.shared["micro-manager"].is_buffer_overflowed)
        assert [number for number, _ in devices.frame_camera.read()] == list(range(8))
        with pytest.raises(DeviceError, match=r"frame camera.*8 of 50 frames.*buffer_mb"):
            until(devices.frame_camera.read)


def test_the_wheel_the_port_and_the_stage_move_also_after_opening_again():
    with demo() as devices:
        devices.reopen()
        devices.filter_wheel.select("Chroma-HQ535")
        assert devices.light_path.selected() is None
        devices.light_path.select("events")
        devices.stage.move_to(30, -15, 2000)
        assert devices.stage.describe()["properties"]["Velocity"] == "2.0000"
        until(lambda: not devices.stage.is_moving())
        assert (devices.filter_wheel.selected(), devices.light_path.selected()) == ("Chroma-HQ535", "events")
        assert devices.stage.position_um() == pytest.approx((30, -15), abs=0.02)
        devices.stage.move_to(5000, 0, 100)
        devices.stage.stop()
        assert not devices.stage.is_moving() and devices.stage.position_um()[0] < 4000
        with pytest.raises(BadInput, match="between the stage's speeds"):
            devices.stage.move_to(0, 0, 0.14)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frame_camera": {"device": "Camera-1"}}, "has no Camera-1.*Camera, Dichroic"),
        ({"frame_camera": {"width": 2400}}, "512 x 512 pixels, and the rig file says 2400"),
        ({"frame_camera": {"properties": {"PixelType": "8bit"}}}, "go to 255"),
        ({"frame_camera": {"properties": {"PixelType": "17bit"}}}, "choose from: 16bit"),
        ({"frame_camera": {"untriggered": {"TriggerMode": "x"}}}, "no property 'TriggerMode'"),
        ({"filter_wheel": {"filters": ["GFP"]}}, "no position 'GFP'.*Chroma"),
        ({"micro_manager": {"config": "none.cfg"}}, "Hardware Configuration Wizard"),
        pytest.param(
            {
                "micro_manager": {
                    "folder": str(Path(__file__).parent),
                    "config": str(ADAPTERS / "MMConfig_demo.cfg"),
                }
            },
            "does not load",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="the adapters load from any folder"),
        ),
    ],
)
def test_a_rig_file_that_does_not_match_the_configuration_is_explained(changes, message):
    with pytest.raises(DeviceError, match=message):
        demo(**changes)


def test_the_emulated_core_has_only_the_real_cores_methods_and_arguments():
    real = _create_pymmcore_instance()
    for name, method in inspect.getmembers(Core, inspect.isfunction):
        if not name.startswith("_") and name not in ("pop_next_tagged_image", "set_roi"):
            declared = re.findall(r"\(CMMCore self(.*)\)", getattr(real, name).__doc__)
            counts = {arguments.count(", ") for arguments in declared}
            assert len(inspect.signature(method).parameters) - 1 in counts, (name, declared)
