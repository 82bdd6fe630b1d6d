"""The DC2200 and the power meters."""

import numpy as np
import pytest

from evrig.instruments import Constant, DeviceError, Periodic, PulseTrain, Timeline
from evrig.instruments.drivers.manual import ManualMeter
from evrig.recordings.errors import BadInput

LED = ("light", "timing")


def test_opening_darkens_before_anything_else_and_the_current_is_set_before_the_light_comes_on(emulated):
    lab = emulated()
    unit = lab.units["light"]
    unit.values |= {"OUTP": 1, "SOUR:CCUR": 8}
    with lab.open(roles=LED) as devices:
        assert lab.bench.is_dark() and unit.heard[0] == "OUTP 0"
        devices.light.shine(0.0005)
        commands = [line for line in unit.heard if "?" not in line]
    assert commands[-4:] == ["SOUR:CURR:LIM:AMPL 6", "SOUR:MODE CC", "SOUR:CCUR 0.0005", "OUTP 1"]


@pytest.mark.parametrize("longest_s", [0.5, 125])
def test_steady_light_ends_by_itself_when_the_usb_cable_is_pulled(emulated, longest_s):
    lab = emulated()
    with lab.open(roles=LED) as devices:
        devices.light.shine_for(0.3, longest_s)
        lab.units["light"].fault = "unplugged"
        played_a = [lab.bench.led_a(share * longest_s) for share in (0, 0.5, 0.999, 1.001, 3)]
    assert played_a == pytest.approx([0.3, 0.3, 0.3, 0, 0])


def test_a_level_that_pulse_mode_cannot_make_is_still_exact(emulated):
    lab = emulated()
    lab.units["light"].stuck.add("SOUR:PULS:BRIG")
    with lab.open(roles=LED) as devices:
        devices.light.shine_for(0.003, 10)
        assert lab.bench.led_a() == 0.003


def test_a_steady_timeline_ends_by_itself_without_a_modulation_cable(emulated):
    lab = emulated(changes={"timing": {"led": ""}})
    with lab.open(roles=LED) as devices:
        devices.light.follow(Timeline(duration_s=30, led=Constant(level_a=1)))
        assert [lab.bench.led_a(later_s) for later_s in (0, 31, 36)] == pytest.approx([1, 1, 0], abs=1e-4)


def test_two_programs_cannot_own_the_rig(emulated):
    lab = emulated()
    with lab.open(roles=LED) as devices:
        devices.light.shine(1)
        with pytest.raises(DeviceError, match="in use by process"):
            lab.open()
        assert lab.bench.led_a() == 1
    lab.open(roles=LED).close()


@pytest.mark.parametrize("in_percent", [True, False])
def test_internal_modulation_has_the_levels_asked_for_in_either_unit(emulated, in_percent):
    lab = emulated(timing="master-9 alone")
    lab.units["light"].levels_in_percent = in_percent
    with lab.open(roles=LED) as devices:
        devices.light.follow(Timeline(duration_s=1, led=Periodic(low_a=0.4, high_a=0.6, frequency_hz=20)))
        played_a = lab.bench.current_a(np.arange(0, 0.05, 1e-5))
        assert (played_a.min(), played_a.max()) == pytest.approx((0.4, 0.6), abs=1e-3)
        assert devices.light.describe()["mode"] == "IMOD"


@pytest.mark.parametrize(
    "wave",
    [
        Periodic(low_a=0.4, high_a=0.6, frequency_hz=19),
        Periodic(shape="sawtooth", low_a=0.4, high_a=0.6, frequency_hz=50),
        PulseTrain(peaks_a=(1, 2), width_s=0.1, period_s=0.2),
        PulseTrain(base_a=0.1, peaks_a=(1, 1), width_s=0.1, period_s=0.2),
    ],
)
def test_without_an_analog_output_other_waveforms_are_refused(emulated, wave):
    with pytest.raises(BadInput, match="needs a DAQ's analog output"):
        emulated(timing="master-9 alone").rig.check(Timeline(duration_s=1, led=wave))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda unit: unit.stuck.add("SOUR:CCUR"), "SOUR:CCUR was set to 1, and reads back as 0"),
        (lambda unit: unit.errors.append('-300,"Device-specific error"'), "Device-specific error"),
        (lambda unit: setattr(unit, "fault", "error"), "the LED is too hot"),
    ],
)
def test_a_setting_that_does_not_take_leaves_the_led_dark(emulated, spoil, message):
    lab = emulated()
    with lab.open(roles=LED) as devices:
        spoil(lab.units["light"])
        with pytest.raises(DeviceError, match=f"light \\(dc2200\\).*{message}"):
            devices.light.shine(1)
        assert lab.bench.is_dark()


def test_a_wrong_modulation_gain_is_caught_while_it_plays(emulated):
    lab = emulated()
    lab.units["light"].a_per_v = 4
    timeline = Timeline(duration_s=5, led=Constant(level_a=1))
    with lab.open(roles=LED) as devices:
        devices.timing.load(timeline)
        devices.light.follow(timeline)
        devices.timing.start()
        with pytest.raises(DeviceError, match="modulation_a_per_v"):
            devices.light.is_lit()
        assert lab.bench.is_dark()


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"terminal": 2}, "terminal 2 allows 2 A"), ({"serial": "M1"}, "set `serial`.*M00412345")],
)
def test_a_rig_file_that_does_not_match_the_led_is_explained(emulated, changes, message):
    with pytest.raises(DeviceError, match=message):
        emulated(changes={"light": changes}).open()


def test_a_meter_with_no_sensor_does_not_open(emulated):
    lab = emulated()
    lab.units["power_meter"].sensor = "no sensor"
    with pytest.raises(DeviceError, match=r"power meter.*no sensor"):
        lab.open()


@pytest.mark.parametrize(
    ("typed", "power_uw"),
    [
        ("12.5", 12.5),
        (" 830 nW ", 0.83),
        ("1,5 mw", 1500),
        ("0,125", 0.125),
        ("2e-6 W", 2),
        ("-0.01µW", -0.01),
    ],
)
def test_a_typed_reading_is_understood(typed, power_uw):
    assert ManualMeter(lambda question: typed).power_uw() == pytest.approx(power_uw)


@pytest.mark.parametrize("typed", ["", "nan", "1,250", "12 m", "1.2.3", "5 dBm"])
def test_an_unclear_reading_is_asked_again(typed):
    answers = iter([typed, "3"])
    assert ManualMeter(lambda question: next(answers)).power_uw() == 3
    with pytest.raises(BadInput, match="not a power"):
        ManualMeter(lambda question: typed).power_uw()
