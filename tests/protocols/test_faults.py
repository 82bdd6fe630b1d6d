"""Faults, quality gates and resume, on a rig whose camera fails on request and whose LED can be watched."""

import shutil
import subprocess
import sys
import time
from threading import Event
from types import SimpleNamespace

import pytest
from _night_rig import (
    digests,
    is_lit,
    kill_and_resume,
    launch,
    light_changes,
    rig_process_of,
    wait_for,
    write_rig,
)

from evrig.protocols import Control, awake, runner
from evrig.recordings import BadInput, Events, EvrigError, Run, open_recording, recorder
from evrig.recordings.metadata import Metadata

HEAD = "from evrig.protocols import *\nSTEADY = Timeline(duration_s=0.3, led=Constant(level_a=1))\n"
PULSE = "Timeline(duration_s=0.3, led=PulseTrain(peaks_a=(1,), width_s=0.1, period_s=0.2))"
SWEEP = "for name in 'abc': rig.record(name, STEADY)"
STIMULI = f"for name in 'abc': rig.record(name, {PULSE})"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs a file-size limit")


@pytest.fixture
def bench(tmp_path):
    def script(*lines):
        body = "".join(f"    {line}\n" for line in lines)
        (tmp_path / "protocol.py").write_text(f"{HEAD}def protocol(rig):\n{body}", encoding="utf-8")
        return tmp_path / "protocol.py"

    def start(*lines, faults=()):
        (tmp_path / "faults.txt").write_text("\n".join(faults), encoding="utf-8")
        return runner.start(runner.plan(script(*lines), rig), tmp_path / "run")

    def fail(*lines, faults=(), match=None):
        with pytest.raises(runner.RunFailed, match=match):
            start(*lines, faults=faults)
        assert not is_lit(tmp_path)

    rig = write_rig(tmp_path)
    return SimpleNamespace(
        folder=tmp_path, rig=rig, run=tmp_path / "run", script=script, start=start, fail=fail
    )


def steps(run):
    """Capitals are finished."""
    every = [recording.metadata for recording in Run(run).recordings()]
    return "".join(each.step.upper() if each.complete else each.step for each in every)


def problems(run):
    return " | ".join(Run(run).info()["problems"])


def test_seeded_kills_leave_every_condition_exactly_once(tmp_path):
    sweep = ["thresholds=[5]", "irradiances_uw_mm2=[1]", "dffs=[0.2,0.5]", "duration_s=0.2", "settle_s=0.1"]
    run, _, _ = kill_and_resume(tmp_path, 3, 1, [*sweep, "repeats=3"])
    assert [entry["event"] for entry in run.journal()].count("run resumed") == 3
    assert len((run.results()[0] / "steps.csv").read_text("utf-8").splitlines()) == 1 + 9


def test_a_camera_that_drops_out_is_reopened_and_the_step_done_again(bench):
    bench.start(SWEEP, faults=["fine", "dropout", "refuse"])
    assert steps(bench.run) == "AbbBC"
    assert "b was tried again: the event camera" in problems(bench.run)


def test_retries_are_bounded_and_the_run_can_be_resumed(bench):
    bench.fail(SWEEP, faults=["fine", *["dropout"] * 3], match="USB link is down")
    before = digests(bench.run)
    assert runner.carry_on(bench.run).status == "complete"
    assert steps(bench.run) == "AbbbBC"
    assert before.items() <= digests(bench.run).items()


def test_a_camera_that_goes_silent_is_noticed(bench):
    bench.start("rig.record('a', Timeline(duration_s=4, led=Constant(level_a=1)))", faults=["stall"])
    assert steps(bench.run) == "aA"
    assert "sent nothing for 3 s" in problems(bench.run)


@pytest.mark.parametrize(("asked", "done"), [(False, "AbC"), (True, "AbBC")])
def test_a_stimulus_is_repeated_only_when_asked(bench, asked, done):
    bench.fail(STIMULI, faults=["fine", "dropout"])
    runner.carry_on(bench.run, repeat_stimuli=asked)
    assert steps(bench.run) == done
    assert ("is not repeated" in problems(bench.run)) != asked


def test_a_stimulus_that_never_began_is_still_given(bench):
    bench.fail(STIMULI, faults=["fine", *["refuse"] * 3])
    runner.carry_on(bench.run)
    assert steps(bench.run) == "AbbbBC"


def test_steady_light_between_steps_is_not_given_again(bench):
    bench.fail("with rig.lit(2): rig.wait(1)", SWEEP, faults=["dropout"] * 3)
    lit_before = light_changes(bench.folder)[:, 1].sum()
    runner.carry_on(bench.run)
    assert light_changes(bench.folder)[:, 1].sum() - lit_before == 3
    assert runner.plan(bench.script("with rig.lit(2): rig.wait(3)"), bench.rig).dose_mj_mm2 == 30


def test_a_protocol_that_stalls_in_steady_light_is_put_out(bench):
    write_rig(bench.folder, limits="max_recording_s = 0.05")
    stall = "while not rig.rehearsing and rig.devices.light.is_lit(): pass"
    bench.fail("with rig.lit(1):", f"    {stall}", "    import time; time.sleep(0.3)", match="was put out")


def test_a_changed_script_is_noticed_and_the_stored_one_is_used(bench):
    bench.fail(SWEEP, faults=["fine", *["dropout"] * 3])
    bench.script("rig.record('z', STEADY)")
    runner.carry_on(bench.run)
    assert steps(bench.run).endswith("BC")
    assert "protocol.py has changed" in problems(bench.run)


def test_a_resumed_run_gets_back_the_filter_that_it_began_with(emulated, tmp_path):
    lab = emulated(projector=None)
    stopped = Control()
    stopped.abort.set()
    with pytest.raises(EvrigError, match="aborted"):
        lab.run("record", {"duration_s": 0.1, "cameras": "events"}, stopped)
    lab.run("record", {"duration_s": 0.1, "cameras": "events", "filter": "RFP"})
    (recording,) = runner.carry_on(tmp_path / "run-0", opener=lab.open).recordings()
    assert recording.metadata.read_backs["filter_wheel"]["filter"] == "GFP"


def test_a_changed_rig_is_refused(bench):
    bench.fail(SWEEP, faults=["dropout"] * 3)
    write_rig(bench.folder, camera="threshold = 9")
    with pytest.raises(BadInput, match=r"has changed since the run began \(event_camera\)"):
        runner.carry_on(bench.run)


@pytest.mark.parametrize(
    "line",
    [
        "for name in 'ab': rig.record(name + str(random()), STEADY)",
        "for name in 'ab': rig.record(name, Timeline(duration_s=0.3, led=Constant(level_a=random())))",
    ],
)
def test_a_protocol_that_does_not_repeat_itself_is_not_resumed(bench, line):
    bench.fail("from random import random", line, faults=["fine", *["dropout"] * 3])
    before = digests(bench.run)
    with pytest.raises(EvrigError, match="seed what is random"):
        runner.carry_on(bench.run)
    assert digests(bench.run) == before


def test_a_finished_recording_that_was_moved_away_is_not_made_again(bench):
    bench.fail(SWEEP, faults=["fine", *["dropout"] * 3])
    Run(bench.run).recording_paths()[0].unlink()
    with pytest.raises(BadInput, match="finished step a is missing"):
        runner.carry_on(bench.run)


def test_a_flag_survives_a_crash_between_sealing_and_the_journal(bench):
    bench.fail(SWEEP, faults=["gap", *["dropout"] * 3])
    journal = bench.run / "journal.jsonl"
    text = journal.read_text("utf-8")
    journal.write_text(text[: text.index("step finished")], "utf-8")
    runner.carry_on(bench.run)
    assert "a: the event camera lost data" in problems(bench.run)
    assert steps(bench.run).count("A") == 1


def test_a_folder_that_a_crash_left_before_the_run_began_is_used(bench):
    (bench.run / "recordings").mkdir(parents=True)
    (bench.run / ".lock").touch()
    assert bench.start(SWEEP).status == "complete"


@pytest.mark.parametrize(
    ("camera", "params", "problem"),
    [
        ("", {}, ""),
        ("", {"exposure_ms": 99, "excitation_mw_mm2": 30}, "record: 10 frames are saturated"),
        ("", {"specimen": {"brightness": 0}}, "record: the frames show no light"),
        (
            "hot_share = 0.01",
            {"specimen": {"brightness": 0}, "cameras": "events"},
            "the events show no light",
        ),
        ("hot_share = 0.01", {"excitation_mw_mm2": 0.1, "cameras": "events"}, ""),
        ("max_events_per_s = 1e4", {}, "the event camera lost data"),
    ],
)
def test_quality_gates(tmp_path, camera, params, problem):
    plan = runner.plan("record", write_rig(tmp_path, camera=camera), {"duration_s": 1} | params)
    found = problems(runner.start(plan, tmp_path / "run").path)
    assert problem in found and bool(problem) == bool(found)


def test_missing_sync_pulses_are_flagged(bench):
    bench.start("rig.record('a', STEADY)", faults=["stall"])
    assert "saw 1 of 3 sync pulses" in problems(bench.run)


def test_a_filling_disk_stops_the_run_with_its_reserve_left(bench, monkeypatch):
    def usage(_):
        return SimpleNamespace(free=0.1e9 if any(bench.run.glob("recordings/0002*")) else 1e12)

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", usage)
        bench.fail(SWEEP, match="beside the reserve")
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0.2e9 + 1000))
        with pytest.raises(runner.RunFailed, match="beside the reserve"):  # before any more light
            runner.carry_on(bench.run)
    runner.carry_on(bench.run)
    assert steps(bench.run) == "AbBC"


@posix_only
def test_a_full_disk_leaves_the_rig_dark_and_all_readable(bench):
    import resource

    flicker = "Timeline(duration_s=3, led=Periodic(low_a=1, high_a=4, frequency_hz=20))"
    script = bench.script("rig.record('a', STEADY)", f"rig.record('b', {flicker}, repeatable=True)")
    runner.start(runner.plan(script, bench.rig), bench.folder / "roomy")  # compiles before the limit holds
    command = launch(
        *("run", script, "--rig", bench.rig, "--out", bench.run),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)),
    )
    message = command.communicate()[1].decode()
    assert command.returncode == 1 and "File too large" in message and "Traceback" not in message
    assert light_changes(bench.folder)[:, 1].sum() == 4 and not is_lit(bench.folder)
    whole, cut = Run(bench.folder / "roomy").recordings()[1].read_events(), Run(bench.run).recordings()[1]
    assert 10_000 < cut.counts.events < len(whole) and cut.read_events() == whole[: cut.counts.events]
    runner.carry_on(bench.run)
    assert steps(bench.run) == "AbB"


@pytest.mark.parametrize(("harm", "said"), [("kill", "died"), ("suspend", "was frozen for 2 s")])
def test_the_light_goes_off_when_the_rig_process_dies_or_freezes(bench, harm, said):
    write_rig(bench.folder, limits="watchdog_s = 2", camera="real_time = true")
    script = bench.script("rig.record('a', Timeline(duration_s=100, led=Constant(level_a=1)))")
    command = launch("run", script, "--rig", bench.rig, "--out", bench.run, stderr=subprocess.PIPE)
    wait_for(lambda: (bench.folder / "reads.txt").exists())
    time.sleep(0.2)
    assert is_lit(bench.folder)
    getattr(rig_process_of(command), harm)()
    assert said in command.communicate()[1].decode()
    assert not is_lit(bench.folder)
    assert Run(bench.run).status == "interrupted" and steps(bench.run) == "a"


def test_the_run_finishes_when_its_command_is_killed(bench):
    write_rig(bench.folder, camera="real_time = true")
    command = launch("run", bench.script(SWEEP), "--rig", bench.rig, "--out", bench.run)
    wait_for(lambda: (bench.folder / "reads.txt").exists())
    command.kill()
    wait_for(lambda: Run(bench.run).status != "running")
    assert steps(bench.run) == "ABC" and not is_lit(bench.folder)


def test_sleep_is_held_off_during_a_run(bench, monkeypatch):
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "yes")
    bench.start("import wakepy", "rig.note('awake', held=rig.rehearsing or wakepy.current_mode().active)")
    assert [entry["held"] for entry in Run(bench.run).journal() if entry["event"] == "awake"] == [True]


def test_a_pending_windows_restart_is_found(monkeypatch):
    keys = {}

    def open_key(_, name):
        if name not in keys:
            raise FileNotFoundError
        return keys[name]

    monkeypatch.setitem(sys.modules, "winreg", SimpleNamespace(OpenKey=open_key, HKEY_LOCAL_MACHINE=0))
    assert not awake.restart_is_pending("win32")
    keys[awake.PENDING_RESTART] = SimpleNamespace(Close=lambda: None)
    assert awake.restart_is_pending("win32")


def test_a_slow_sync_holds_back_no_events(tmp_path, monkeypatch):
    syncing, release = Event(), Event()
    with monkeypatch.context() as patch:
        patch.setattr(recorder, "SYNC_INTERVAL_S", 0)
        patch.setattr(recorder, "FLUSH_INTERVAL_S", 0)
        patch.setattr("os.fsync", lambda _: (syncing.set(), release.wait()))
        writing = recorder.Recorder(tmp_path / "a.h5", Metadata())
        syncing.wait()
        before = (tmp_path / "a.log").stat().st_size
        writing.add_events(Events([1], [0], [0], [1]))
        try:
            wait_for(lambda: (tmp_path / "a.log").stat().st_size > before, 30)
        finally:
            release.set()
    assert open_recording(writing.close()).counts.events == 1
