"""The LED is dark on every way out. It is watched from outside, and the devices stay open where they can."""

import contextlib
import os
import signal
import sys
import threading

import pytest
from _night_rig import is_lit, launch, light_changes, wait_for, write_rig

from evrig.instruments import Devices
from evrig.protocols import Control, plan
from evrig.protocols.control import RunAborted
from evrig.protocols.runner import RunFailed, carry_on, start
from evrig.recordings import BadInput, Run

HEAD = "from evrig.protocols import *\nSTEADY = Timeline(duration_s=1, led=Constant(level_a=1))\ndef protocol(rig):\n"


@pytest.fixture
def attempt(tmp_path):
    """Returns whether the LED was lit when the run ended, before anything was closed."""

    def run(body, control=None, raises=None):
        (tmp_path / "protocol.py").write_text(HEAD + body, "utf-8")
        planned = plan(tmp_path / "protocol.py", write_rig(tmp_path))
        with Devices(planned.rig) as devices:
            with pytest.raises(raises) if raises else contextlib.nullcontext():
                start(planned, tmp_path / "run", control, lambda rig: contextlib.nullcontext(devices))
            assert light_changes(tmp_path)[:, 1].any()
            return is_lit(tmp_path), Run(tmp_path / "run")

    return run


def test_an_abort_darkens_and_keeps_the_cut_recording(attempt):
    class Impatient(Control):
        def show_progress(self, progress):
            if progress.fraction > 0.2:
                self.abort.set()

    body = "    try: rig.record('a', STEADY)\n    except Exception: pass\n    rig.record('b', STEADY)"
    lit, run = attempt(body, Impatient(), RunAborted)
    assert (lit, run.status) == (False, "aborted")
    (cut,) = run.recordings()
    assert not cut.metadata.complete and cut.counts.events > 0
    assert 0.4 * 5 <= run.record.dose_mj_mm2 < 5


@pytest.mark.parametrize(
    ("fault", "error", "status"),
    [
        ("1 / 0", RunFailed, "failed"),
        ("exit(3)", RunFailed, "failed"),
        ("raise KeyboardInterrupt", KeyboardInterrupt, "aborted"),
    ],
)
def test_a_protocol_that_fails_with_the_light_on_leaves_it_off(attempt, fault, error, status):
    lit, run = attempt(
        f"    if not rig.rehearsing:\n        rig.devices.light.shine(1)\n        {fault}", raises=error
    )
    assert (lit, run.status) == (False, status)
    assert status == "aborted" or "line 6" in run.record.message


def test_a_protocol_that_forgets_the_light_leaves_it_off(attempt):
    lit, run = attempt("    if not rig.rehearsing:\n        rig.devices.light.shine(1)")
    assert (lit, run.status) == (False, "complete")


def test_a_pause_is_dark_and_nothing_is_done_twice(attempt, tmp_path):
    lit_while_paused = []

    class Pausing(Control):
        def show_progress(self, progress):
            if progress.paused:
                lit_while_paused.append(is_lit(tmp_path))
                threading.Timer(0.05, self.pause.clear).start()
            elif progress.fraction < 0.2:
                self.pause.set()

    _, run = attempt("    rig.record('a', STEADY)\n    rig.record('b', STEADY)", Pausing())
    assert set(lit_while_paused) == {False}
    assert [(each.metadata.step, each.metadata.complete) for each in run.recordings()] == [
        ("a", True),
        ("b", True),
    ]


@pytest.mark.skipif(sys.platform == "win32", reason="it signals a process group, as a terminal does")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_on_the_command_line_darkens_and_seals(tmp_path, number):
    rig = write_rig(tmp_path, camera="real_time = true")
    settings = "--set=duration_s=600", "--set=cameras=events"
    command = launch(
        "run", "record", "--rig", rig, *settings, "--out", tmp_path / "run", start_new_session=True
    )
    wait_for(lambda: is_lit(tmp_path))
    os.killpg(command.pid, number)
    assert command.wait(60) == 1
    assert not is_lit(tmp_path)
    assert Run(tmp_path / "run", recover=False).status == "aborted"
    assert [path.suffix for path in (tmp_path / "run/recordings").iterdir()] == [".h5"]


def test_light_that_the_led_makes_by_itself_ends_while_the_run_is_stuck(emulated):
    class HungDisk(Control):
        def show_events(self, events):
            if not lab.bench.is_dark():
                lab.clock.sleep(1)
                wait_for(lab.bench.is_dark, 30)

    lab = emulated(timing="master-8 alone", projector=None)
    run = lab.run("record", {"duration_s": 0.1, "cameras": "events", "waveform": "triangle"}, HungDisk())
    assert run.status == "complete" and "tried again" not in str(run.info()["problems"])


METERED = """    def read():
        with rig.lit(1):
            if stops: rig._control.abort.set(); rig.devices.darken()
            return rig.devices.power_meter.power_uw()
    stops = not rig.rehearsing and not os.environ.get('RESUMED')
    rig.measure('power', read, 0.0)"""


def readings(folder):
    return [entry["value"] for entry in Run(folder).journal() if entry["event"] == "measured"]


def test_a_reading_that_a_stop_cut_is_taken_again(attempt, tmp_path, monkeypatch):
    attempt(f"    import os\n{METERED}", raises=RunAborted)
    assert readings(tmp_path / "run") == []
    monkeypatch.setenv("RESUMED", "yes")
    carry_on(tmp_path / "run")
    assert readings(tmp_path / "run")[0] > 1e-4


def test_a_resumed_run_never_measures_in_a_block_whose_light_it_skips(attempt, tmp_path, monkeypatch):
    body = """    import os
    with rig.lit(1):
        assert rig.rehearsing or os.environ.get('RESUMED')
        rig.measure('power', lambda: rig.devices.power_meter.power_uw(), 0.0)"""
    attempt(body, raises=RunFailed)
    monkeypatch.setenv("RESUMED", "yes")
    with pytest.raises(RunFailed, match="repeat-stimuli"):
        carry_on(tmp_path / "run")
    carry_on(tmp_path / "run", repeat_stimuli=True)
    assert readings(tmp_path / "run")[0] > 1e-4


def test_a_recording_inside_steady_light_is_refused_and_numpy_values_are_stored(attempt):
    with pytest.raises(BadInput, match=r"inside rig\.lit"):
        attempt("    with rig.lit(1): rig.record('a', STEADY)")
    peak = "rig.measure('peak', lambda: rig.snap(1, 0.01).max(), 0)"
    _, run = attempt(
        f"    import numpy\n    rig.record('a', STEADY, tags={{'n': numpy.int64(3), 'peak': {peak}}})"
    )
    assert run.recordings()[0].metadata.tags["n"] == 3
    assert run.recordings()[0].metadata.tags["peak"] > 1000
