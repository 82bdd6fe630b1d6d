"""What each interface promises, held against the virtual device and against every driver over its emulator."""

from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest

from emulators import PROJECTORS, TIMINGS
from evrig.instruments import Constant, Devices, Periodic, PulseTrain, Timeline, load_rig
from evrig.instruments.virtual.bench import Bench
from evrig.recordings.data import Events, Triggers
from evrig.recordings.errors import BadInput
from evrig.recordings.metadata import Region

SMALL = {"frame_camera": {"width": 160, "height": 128}, "event_camera": {"width": 160, "height": 120}}


@pytest.fixture
def lab(emulated):
    """lab(role, driver) opens a rig in which that role has that driver. "virtual" opens the virtual rig."""
    with ExitStack() as stack:

        def open_rig(role, driver, changes=None):
            changes = changes or {}
            if driver == "virtual":
                tables = {table: values | changes.get(table, {}) for table, values in SMALL.items()}
                mirror = {"light_path": {"driver": "virtual"}} if role == "light_path" else {}
                devices = Devices(load_rig("virtual", tables | mirror))
                bench, mirrors = Bench.of(devices.site), devices["projector"]._device
            else:
                if role in ("timing", "projector", "event_camera", "frame_camera", "light_path"):
                    rig = emulated(physics=SMALL, changes=changes, **{role: driver})
                else:
                    by_hand = {"driver": "manual", "filters": ["GFP", "RFP"]}
                    rig = emulated(physics=SMALL, changes={role: by_hand} if driver == "manual" else {})
                devices, bench, mirrors = rig.open(ask=lambda question: ""), rig.bench, rig.parts["projector"]
            stack.enter_context(devices)

            def led_a():
                with bench.up_to_date():
                    return float(bench.current_a(np.array([bench.time_s]))[0])

            def pattern():
                with bench.up_to_date():
                    return mirrors.pattern

            def play(timeline):
                devices.timing.load(timeline)
                devices.light.follow(timeline)
                devices.timing.start()

            def open_field():
                devices.projector.show(np.ones(mirrors.view.shape, bool))

            return SimpleNamespace(
                devices=devices, device=devices[role], sleep=devices.clock.sleep, bench=bench,
                led_a=led_a, pattern=pattern, play=play, open_field=open_field,
            )  # fmt: skip

        yield open_rig


DRIVERS = {
    "light": ["dc2200"],
    "timing": list(TIMINGS),
    "projector": list(PROJECTORS),
    "event_camera": ["dvxplorer", "imx636"],
    "frame_camera": ["kinetix22", "orca-flash4"],
    "filter_wheel": ["micro-manager", "manual"],
    "light_path": ["mff101", "micro-manager", "manual"],
    "stage": ["micro-manager"],
    "power_meter": ["pm100"],
}


def each(role):
    return pytest.mark.parametrize("driver", ["virtual", *DRIVERS[role]])


@pytest.mark.parametrize(
    ("role", "driver"), [(role, one) for role in DRIVERS for one in ["virtual", *DRIVERS[role]]]
)
def test_a_device_opens_dark_says_what_it_is_and_closes_twice(lab, role, driver):
    rig = lab(role, driver)
    assert rig.led_a() == 0 and not rig.pattern().any()
    assert rig.device.describe()["model"]
    if role == "light":
        rig.device.shine(1)
    for _ in range(2):
        rig.device.begin("close")()
    assert rig.led_a() == 0


@each("light")
def test_a_light_gives_the_current_asked_for_or_none(lab, driver):
    rig = lab("light", driver)
    for current_a in (0.0005, 1.25):
        rig.device.shine(current_a)
        assert rig.led_a() == current_a and rig.device.is_lit()
    rig.device.darken()
    for too_much in (6.01, -1, float("nan")):
        with pytest.raises(BadInput, match="outside the limit"):
            rig.device.shine(too_much)
    with pytest.raises(BadInput, match="outside the limit"):
        rig.device.follow(Timeline(duration_s=1, led=Constant(level_a=7)))
    assert rig.led_a() == 0 and not rig.device.is_lit()


@each("timing")
def test_timing_plays_pulses_and_light_on_time_and_ends_at_zero(lab, driver):
    rig = lab("timing", driver)
    flashes = PulseTrain(peaks_a=(1.5,) * 3, first_s=0.05, width_s=0.02, period_s=0.1)
    rig.devices.event_camera.start()
    rig.play(Timeline(duration_s=0.4, led=flashes, sync_period_s=0.025))
    rig.sleep(0.001)
    currents_a = []
    for _ in range(40):
        assert not rig.device.is_done()
        currents_a.append(rig.led_a())
        rig.sleep(0.01)
    rig.sleep(0.03)
    assert rig.device.is_done() and rig.led_a() == 0
    np.testing.assert_allclose(currents_a, flashes.at(0.001 + 0.01 * np.arange(40)), atol=0.001)
    edges = rig.devices.event_camera.read().triggers
    rising_us = edges.t_us[edges.rising]
    np.testing.assert_allclose(rising_us - rising_us[0], 25_000 * 1.000035 * np.arange(16), atol=2)
    assert list(edges.rising) == [True, False] * 16


@each("timing")
def test_stopped_timing_sends_nothing_more_and_can_play_again(lab, driver):
    rig = lab("timing", driver)
    rig.devices.event_camera.start()
    for _ in range(2):
        rig.play(Timeline(duration_s=5, led=Constant(level_a=1)))
        rig.sleep(0.25)
        assert rig.led_a() == pytest.approx(1, abs=0.001)
        rig.device.stop()
        rig.sleep(0.2)
        assert rig.led_a() == 0 and rig.device.is_done()
        assert rig.devices.event_camera.read().triggers.rising.sum() == 3


@pytest.mark.parametrize("driver", ["virtual", "ni-daq", "usb-6001", "master-9", "master-8"])
def test_timing_with_an_analog_output_plays_ramps_above_a_base(lab, driver):
    rig = lab("timing", driver)
    ramps = PulseTrain(shape="sawtooth", base_a=0.1, peaks_a=(1, 2), first_s=0.1, width_s=0.2, period_s=0.5)
    timeline = Timeline(duration_s=1, led=ramps)
    rig.play(timeline)
    time_s = np.arange(0.0025, 1.1, 0.005)
    played_a = rig.bench.current_a(rig.bench.starts_s[-1] + time_s)
    np.testing.assert_allclose(played_a, timeline.current_a(time_s), atol=0.003)


@each("projector")
def test_a_projector_is_dark_until_its_first_trigger_then_steps_and_keeps_the_last(lab, driver):
    rig = lab("projector", driver)
    patterns = np.zeros((3, *rig.pattern().shape), bool)
    patterns[0, 10:300, 20:400], patterns[1, -1, ::3], patterns[2, :, -1] = True, True, True
    rig.device.show(patterns[1])
    assert np.array_equal(rig.pattern(), patterns[1])
    timeline = Timeline(duration_s=0.4, pattern_times_s=(0.1, 0.2, 0.3))
    rig.device.load(patterns, timeline)
    rig.play(timeline)
    rig.sleep(0.098)
    for expected in (np.zeros_like(patterns[0]), *patterns, patterns[2]):
        assert np.array_equal(rig.pattern(), expected)
        rig.sleep(0.1)
    rig.device.darken()
    with pytest.raises(BadInput, match="shape"):
        rig.device.show(patterns[0][1:])
    assert not rig.pattern().any()


def flicker(rig, seconds=0.2):
    rig.open_field()
    rig.device.start()
    rig.play(Timeline(duration_s=seconds, led=Periodic(low_a=0.5, high_a=1, frequency_hz=20)))
    readouts = []
    for _ in range(round(seconds / 0.05)):
        rig.sleep(0.05)
        readouts.append(rig.device.read())
    assert not sum(readout.gaps for readout in readouts)
    return Events.join([one.events for one in readouts]), Triggers.join([one.triggers for one in readouts])


@each("event_camera")
def test_an_event_camera_gives_ordered_events_and_edges_and_nothing_from_before(lab, driver):
    rig = lab("event_camera", driver)
    low, high = rig.devices.rig.event_camera.threshold_range
    rig.device.set_threshold(low)
    events, edges = flicker(rig)
    assert len(events) > 1000 and (np.diff(events.t_us) >= 0).all() and 0 < events.on.mean() < 1
    assert list(edges.rising) == [True, False] * 2 and not edges.channel.any()

    rig.play(Timeline(duration_s=0.1, led=Constant(level_a=2)))
    rig.sleep(0.1)  # and this is not read
    rig.device.stop()
    rig.device.set_threshold(high)
    assert rig.device.describe()["threshold"] == high
    fewer, later = flicker(rig)
    assert len(fewer) < len(events) / 2 and len(later) == 4
    assert fewer.t_us[0] > edges.t_us[0] + 299_000
    with pytest.raises(BadInput, match="range"):
        rig.device.set_threshold(high + 1)


@each("event_camera")
def test_an_event_camera_reads_only_its_region_in_the_sensors_coordinates(lab, driver):
    events, _ = flicker(lab("event_camera", driver, {"event_camera": {"region": [50, 70, 12, 10]}}), 0.1)
    assert (events.x.min(), events.x.max(), events.y.min(), events.y.max()) == (50, 61, 70, 79)


@each("frame_camera")
def test_a_frame_camera_gives_the_region_and_exposure_asked_for(lab, driver):
    rig = lab("frame_camera", driver)
    rig.open_field()
    rig.devices.light.shine(1)
    assert rig.device.configure(0.02) == (0.02, Region(0, 0, 160, 128))
    whole = rig.device.snap() - 100.0
    region = Region(81, 33, 43, 38)
    assert rig.device.configure(0.01, region) == (0.01, region)
    part = rig.device.snap()
    assert part.dtype == np.uint16 and whole.max() > 500
    assert np.abs(2 * (part - 100.0) - whole[region.slices]).mean() < 0.05 * whole[region.slices].mean()
    for exposure_s, outside in (
        (0, None),
        (11, None),
        (0.01, Region(150, 0, 20, 20)),
        (0.01, Region(0, 0, 0, 5)),
    ):
        with pytest.raises(BadInput):
            rig.device.configure(exposure_s, outside)


@each("frame_camera")
def test_a_frame_camera_takes_one_numbered_frame_at_each_pulse(lab, driver):
    rig = lab("frame_camera", driver)
    rig.device.configure(0.01)
    for read in (False, True):  # what the first round leaves unread must not come in the second
        rig.device.arm(3, 0.05)
        rig.sleep(0.1)
        assert rig.device.read() == []
        rig.play(Timeline(duration_s=0.25, sync_period_s=0.05))
        rig.sleep(0.3)
        if read:
            assert [number for number, _ in rig.device.read()] == [0, 1, 2]
        rig.device.disarm()
    assert rig.device.snap().shape == (128, 160)


@each("filter_wheel")
def test_a_filter_wheel_goes_to_a_named_filter(lab, driver):
    wheel = lab("filter_wheel", driver).device
    wheel.select("RFP")
    with pytest.raises(BadInput, match="unknown filter"):
        wheel.select("DAPI")
    assert wheel.selected() == "RFP"


@each("light_path")
def test_a_light_path_has_arrived_when_it_returns(lab, driver):
    rig = lab("light_path", driver)
    for port in ("events", "frames"):
        rig.device.select(port)
        assert rig.device.selected() == port and (driver == "manual" or rig.bench.port == port)


@each("stage")
def test_a_stage_moves_at_the_speed_asked_for_and_stops(lab, driver):
    rig = lab("stage", driver)
    rig.device.move_to(300, 400, 1000)
    rig.sleep(0.25)
    assert rig.device.is_moving()
    rig.device.stop()
    rig.sleep(0.25)
    assert not rig.device.is_moving() and rig.device.position_um() == pytest.approx((150, 200))
    for refused in ((10_001, 0), (0, float("nan")), (0, 0, 0), (0, 0, 1e6)):
        with pytest.raises(BadInput):
            rig.device.move_to(*refused)
    rig.device.move_to(0, 0)
    rig.sleep(0.02)
    assert rig.device.position_um() == pytest.approx((0, 0))


@each("power_meter")
def test_a_power_meter_reads_microwatts(lab, driver):
    rig = lab("power_meter", driver)
    rig.open_field()
    assert abs(rig.device.power_uw()) < 1e-5
    rig.devices.light.shine(1)
    scene = rig.bench.scene()
    area_mm2 = scene.emission.sum() * (scene.view.um_per_px * 25 / 1000) ** 2
    expected_uw = rig.bench.uw_mm2("frames", np.array([rig.bench.time_s]))[0] * area_mm2
    assert rig.device.power_uw() == pytest.approx(expected_uw, rel=0.02)
