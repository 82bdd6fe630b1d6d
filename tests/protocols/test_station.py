"""The rig process's side, served on a thread so that its times can be shortened."""

import shutil
import time
from itertools import count
from multiprocessing import Pipe
from threading import Thread
from types import SimpleNamespace

import pytest
from _night_rig import is_lit, wait_for, write_rig

from evrig.instruments import load_rig
from evrig.instruments.virtual.illumination import VirtualLight
from evrig.protocols import Control, hand_light, jobs, runner
from evrig.protocols.doses import DoseBook
from evrig.protocols.station import Station

SHORT = {"duration_s": 0.2, "cameras": "events", "excitation_mw_mm2": 5}  # 1 mJ/mm²


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("EVRIG_HOME", str(tmp_path / "home"))


@pytest.fixture
def parent(tmp_path):
    rig = load_rig(write_rig(tmp_path, tables='filter_wheel = { driver = "manual", filters = ["GFP"] }'))
    (ours, theirs), numbers, latest = Pipe(), count(1), {}
    station = Station(rig, theirs, None)
    serving = Thread(target=station.serve)
    serving.start()

    def submit(job, *arguments):
        ours.send(("job", (next(numbers), job, arguments)))

    def hear(kind, condition=lambda value: True):
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            heard, latest[heard] = ours.recv()
            if heard == kind and condition(latest[kind]):
                return latest[kind]
        pytest.fail(f"no {kind} came")

    def call(job, *arguments):
        submit(job, *arguments)
        _, result, error = hear("done")
        assert error is None
        return result

    yield SimpleNamespace(send=ours.send, submit=submit, hear=hear, call=call, latest=latest)
    ours.close()
    serving.join()


def test_light_set_by_hand_ends_while_a_question_waits(parent, tmp_path, monkeypatch):
    monkeypatch.setattr(hand_light, "IDLE_S", 0.3)
    parent.submit(jobs.set_light, 3)
    parent.submit(jobs.select_filter, "GFP")
    assert "untouched" in parent.hear("problem")
    assert "question" in parent.latest and not is_lit(tmp_path)
    assert parent.latest["live"].excitation_mw_mm2 == 0


def switch_off_at_the_driver(station):
    station.devices.light.darken()
    station.live.light._set_at -= hand_light.IDLE_S  # so long ago that the driver's count must start again


def test_a_touch_does_not_bring_back_light_that_has_gone_out(parent, tmp_path):
    parent.call(jobs.set_light, 3)
    parent.call(switch_off_at_the_driver)
    parent.call(jobs.set_exposure, 0.01)
    assert not is_lit(tmp_path) and parent.latest["live"].excitation_mw_mm2 == 0


def test_untouched_light_is_told_again_if_it_does_not_go_off(parent, tmp_path, monkeypatch):
    darken, faults = VirtualLight.darken, []

    def fails_once(light):
        if faults:
            raise faults.pop()
        darken(light)

    monkeypatch.setattr(VirtualLight, "darken", fails_once)
    parent.call(jobs.connect)
    monkeypatch.setattr(hand_light, "IDLE_S", 0.3)
    faults.append(OSError("the USB link is busy"))
    parent.submit(jobs.set_light, 3)
    assert "MAY STILL BE ON" in parent.hear("problem")
    wait_for(lambda: not is_lit(tmp_path), 10)


def test_a_run_does_not_keep_the_light_on_for_an_answer_that_never_comes(parent, tmp_path, monkeypatch):
    monkeypatch.setattr("evrig.protocols.station.IDLE_S", 0.1)
    (tmp_path / "asks.py").write_text("def asks(rig):\n    with rig.lit(1): rig.ask('In focus?')", "utf-8")
    parent.submit(jobs.run, str(tmp_path / "asks.py"), {}, tmp_path / "run")
    assert "nobody answered: In focus?" in str(parent.hear("done")[2])
    assert not is_lit(tmp_path)


def chatter(station):
    for _ in range(200):
        station.show_problem("x" * 50_000)


def test_a_parent_that_does_not_listen_holds_nothing_up(parent, tmp_path):
    parent.submit(chatter)
    parent.submit(jobs.set_light, 3)
    wait_for(lambda: is_lit(tmp_path), 30)


def ask(station):
    return station.ask("How much?")


def test_a_late_answer_and_an_old_mark_go_to_nothing_later(parent, tmp_path):
    parent.send(("answer", "late"))
    parent.submit(ask)
    parent.hear("question")
    parent.send(("answer", "meant"))
    assert parent.hear("done")[1] == "meant"
    parent.send(("mark", "between runs"))
    (recording,) = runner.Run(parent.call(jobs.run, "record", SHORT, tmp_path / "run")).recordings()
    assert "marks" not in recording.metadata.tags


def test_a_pause_holds_from_one_run_of_a_queue_to_the_next(parent, tmp_path):
    (tmp_path / "ends.py").write_text("def ends(rig): pass", "utf-8")
    parent.send(("pause", True))
    parent.call(jobs.queued, str(tmp_path / "ends.py"), {}, tmp_path / "first", None)
    parent.submit(jobs.queued, "record", SHORT, tmp_path / "second", None)
    parent.hear("progress", lambda progress: progress.paused)
    assert not runner.Run(tmp_path / "second").recording_paths()


def test_a_sample_keeps_its_dose_from_runs_and_from_light_by_hand(parent, tmp_path):
    parent.call(jobs.set_light, 20)
    parent.hear("live", lambda state: state.dose_mj_mm2 > 1)
    parent.call(jobs.set_light, 0)
    by_hand = parent.latest["live"].dose_mj_mm2
    parent.call(jobs.name_sample, "Organoid 12")
    for number, sample in enumerate(("organoid  12", "organoid-12", "")):
        parent.call(jobs.run, "record", SHORT | {"sample": sample}, tmp_path / str(number))
        assert parent.latest["live"].dose_mj_mm2 == pytest.approx(by_hand + 1)
    lines = runner.plan("record", tmp_path / "rig.toml", {"sample": "ORGANOID 12"}).describe(tmp_path)
    assert f"ORGANOID 12 has had {by_hand + 1:.4g} mJ/mm² so far" in lines
    assert DoseBook("organoid 12", simulated=False).total_mj_mm2() == 0


def test_a_run_that_is_killed_counts_as_far_as_it_got_and_once_when_resumed(tmp_path):
    script, book = tmp_path / "steps.py", DoseBook("a", simulated=True)
    step = "rig.record(name, Timeline(duration_s=0.2, led=Constant(level_a=1)))"
    script.write_text(f"from evrig.protocols import *\ndef steps(rig):\n for name in 'abc': {step}", "utf-8")
    shown = []

    class Stops(Control):
        def show_progress(self, progress):
            shown.append(progress.sample_dose_mj_mm2)
            if progress.steps_done == 1 and progress.run.name == "run":
                self.abort.set()

    with pytest.raises(runner.RunAborted):
        runner.start(runner.plan(script, write_rig(tmp_path), {"sample": "a"}), tmp_path / "run", Stops())
    book.path.write_bytes(book.path.read_bytes()[:-20])  # as if it had died while it wrote its last line
    assert book.total_mj_mm2() == pytest.approx(1)
    shutil.move(tmp_path / "run", tmp_path / "moved")
    assert book.total_mj_mm2() == pytest.approx(3)
    finished = runner.carry_on(tmp_path / "moved", control=Stops())
    assert book.total_mj_mm2() == shown[-1] == finished.record.dose_mj_mm2 == pytest.approx(3)
