"""What is particular to one DMD."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emulators.dmds import decode_image
from evrig.instruments import DeviceError, Timeline
from evrig.instruments.drivers.dlpc900_image import encode_image
from evrig.recordings.errors import BadInput

DMD = ("timing", "projector")


def steps(count):
    return Timeline(duration_s=1 + count / 100, pattern_times_s=tuple(np.arange(count) / 100))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 24), st.integers(1, 4), st.integers(1, 700), st.sampled_from([0, 0.002, 0.5]))
def test_an_encoded_image_decodes_to_its_patterns(planes, height, width, changes):
    patterns = (
        np.cumsum(np.random.default_rng(width).random((planes, height, width)) < changes, axis=2) % 2 == 0
    )
    image = decode_image(encode_image(list(patterns)))
    assert np.array_equal([image >> plane & 1 for plane in range(planes)], patterns)


def test_the_bytes_of_an_image_are_those_of_tis_guide():
    row = np.arange(200)[None] < 130
    image = encode_image([row, *[row & False] * 22, row | True])
    assert image[:12] == b"Spld" + bytes.fromhex("c800 0100 10000000")
    assert image[48:] == bytes.fromhex("8201 800001  46 800000  0000  000100  0000")


def test_a_dlpc900_with_two_controllers_steps_through_more_than_one_image(emulated):
    lab = emulated(projector="dlpc900", changes={"projector": {"width": 2560, "height": 1600}})
    patterns = [np.broadcast_to(np.arange(2560) > 100 * step, (1600, 2560)) for step in range(25)]
    with lab.open(roles=DMD) as devices:
        devices.projector.load(patterns, steps(25))
        for pattern in patterns:
            lab.bench.step_pattern()
            assert np.array_equal(lab.parts["projector"].pattern, pattern)
    with pytest.raises(BadInput, match="holds 509 steps"):
        lab.rig.check(steps(510))


def test_more_patterns_than_an_alp_holds_are_refused_and_it_stays_dark(emulated):
    lab = emulated()
    lab.units["projector"].memory = 5
    with lab.open(roles=DMD) as devices, pytest.raises(BadInput, match="its memory holds"):
        devices.projector.load([np.ones((768, 1024), bool)] * 5, steps(5))
    assert not lab.units["projector"].taken


def test_an_alp_of_another_size_is_let_go_before_any_picture_is_sent(emulated):
    lab = emulated()
    lab.units["projector"].shape = 1080, 1920
    with pytest.raises(DeviceError, match="1920 x 1080 pixels"):
        lab.open()
    assert not lab.units["projector"].taken
