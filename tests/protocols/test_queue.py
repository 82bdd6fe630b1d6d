import json
import sys
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from _night_rig import digests, is_lit, launch, wait_for, write_rig

from evrig.instruments import load_rig
from evrig.protocols import runner
from evrig.protocols.queue import check_queue, read_queue, reference
from evrig.protocols.queue.record import Job, QueueRecord
from evrig.recordings import BadInput, Run

SHORT = 'protocol = "record"\nduration_s = 0.3\nexposure_ms = 5\nanalysis = "none"\n'
SCRIPT = """
import time
from pathlib import Path
from evrig.protocols import *
class Settings(Parameters):
    analysis: str = "none"
    does: str = ""
def protocol(rig, params: Settings):
    once = Path(__file__).with_suffix(".once")
    if params.does == "ask":
        rig.ask("Add the drug")
    if params.does == "hang" and not rig.rehearsing and not once.exists():
        once.touch()
        time.sleep(1000)
    rig.record("a", Timeline(duration_s=0.3, led=Constant(level_a=1)))
"""


@pytest.fixture
def night(tmp_path):
    def write(*entries, top=""):
        (tmp_path / "queue.toml").write_text(
            top + "".join(f"\n[[run]]\n{entry}" for entry in entries), "utf-8"
        )
        return tmp_path / "queue.toml"

    def check(*entries, top=""):
        return check_queue(read_queue(write(*entries, top=top)), load_rig(rig), out)

    (tmp_path / "mine.py").write_text(SCRIPT, "utf-8")
    rig, out = write_rig(tmp_path), tmp_path / "out"
    return SimpleNamespace(folder=tmp_path, rig=rig, out=out, write=write, check=check)


@pytest.fixture
def webhook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200 if len(posts) > 1 else 503)
            self.end_headers()

    posts = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}/secret", posts=posts)
        server.shutdown()


def test_grids_references_and_start_times_become_runs(night):
    soon, passed = (datetime.now() + timedelta(minutes=minutes) for minutes in (90, -10))
    checked = night.check(
        f'{SHORT}name = "ref"\nagain_every = 3\nstart_at = "{passed:%H:%M}"',
        f"{SHORT}grid = {{threshold = [2, 5], dff = [0.1, 0.2]}}\nstart_at = {soon:%H:%M:%S}",
        'Protocol = "mine.py"\nSample = "other"\nwait_s = 600',
        top='sample = "organoid"',
    )
    jobs = checked.record.jobs
    assert [job.title.split()[0] for job in jobs] == ["ref", *["record"] * 3, "ref", "record", "mine", "ref"]
    assert [(job.values["threshold"], job.values["dff"]) for job in jobs[1:3]] == [(2, 0.1), (2, 0.2)]
    assert (jobs[0].values["sample"], jobs[6].values["sample"]) == ("organoid", "other")
    assert (jobs[0].start_at.date(), jobs[1].start_at.date()) == (passed.date(), soon.date())
    assert (
        "8 runs" in checked.lines[-1] and "1.7 h" in checked.lines[-1] and "7.8 mJ/mm²" in checked.lines[-1]
    )
    assert not night.out.exists()


@pytest.mark.parametrize(
    ("entry", "top", "said"),
    [
        ('protocol = "record"\nduraton_s = 1', "", "run 2 .* did you mean 'duration_s'"),
        (SHORT + "grid = {threshold = [5, 99]}", "", r"run 2 \(record threshold=99\).* outside"),
        (SHORT + "grid = {duration_s = [1]}", "", "in the grid and has a value too"),
        (SHORT + f"grid = {{threshold = {list(range(100))}, dff = {list(range(100))}}}", "", "holds 5000"),
        (SHORT + "start_at = 1830", "", "02:30"),
        ('protocol = "mine.py"\ndoes = "ask"', "", r"needs a person \(Add the drug"),
        ('protocol = "absent.py"', "", "cannot read the script"),
        (SHORT, "max_dose_mj_mm2 = 1.5", "gives its sample 1.8 mJ"),
        (SHORT, 'on_failure = "ignore"', "on_failure"),
        (SHORT, 'notify_url = "example"', "notify_url"),
    ],
)
def test_a_slip_in_any_entry_is_refused_before_the_first_run(night, entry, top, said):
    with pytest.raises(BadInput, match=said):
        night.check(SHORT, entry, top=top)


def test_a_queue_that_does_not_fit_on_the_disk_is_refused(night, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=0.2e9 + 50_000))
    night.check(SHORT)
    with pytest.raises(BadInput, match="the disk has"):
        night.check(SHORT + "times = 10")


def test_a_night_with_faults_goes_on_and_says_what_happened(evrig, night, webhook):
    told = night.folder / "told.txt"
    command = [sys.executable, "-c", "import sys; open(sys.argv[1], 'a').write(input())", str(told)]
    queue = night.write(
        'protocol = "record"\nduration_s = 0.3\nsample = "<b>organoid</b>"',
        f'{SHORT}name = "doomed"',
        f'{SHORT}name = "crashes"\nwait_s = 0.5',
        top=f'notify_url = "{webhook.url}"\nnotify_command = {json.dumps(command)}',
    )
    faults = ["dropout", "fine", *["dropout"] * 3, "crash"]
    (night.folder / "faults.txt").write_text("\n".join(faults), "utf-8")
    ended = evrig("queue", queue, "--rig", night.rig, "--out", night.out)

    jobs, page = QueueRecord.load(night.out).jobs, (night.out / "report.html").read_text("utf-8")
    assert ended.status == 1 and not is_lit(night.folder)
    assert [(job.status, job.restarts) for job in jobs] == [("complete", 0), ("failed", 0), ("complete", 1)]
    assert (jobs[2].started - jobs[1].ended).total_seconds() >= 0.49
    for said in (
        "2 of 3 runs complete",
        "was tried again",
        "USB link is down",
        "resumed after",
        "light is off",
    ):
        assert said in page
    assert "data:image/png" in page and "<b>organoid" not in page and (night.out / jobs[0].report).exists()
    assert ["002-doomed failed" in post["text"] for post in webhook.posts] == [True, False]
    assert told.read_text("utf-8").count("evrig: ") == 2
    assert "notify_url failed" in page and "secret" not in page + (night.out / "queue.json").read_text(
        "utf-8"
    )

    before = digests(night.out / jobs[0].folder)
    assert evrig("resume", night.out).status == 0
    assert (
        Run(night.out / "002-doomed").status == "complete" and digests(night.out / jobs[0].folder) == before
    )


def test_a_stalled_run_is_killed_and_the_queue_stops_as_set(evrig, night):
    write_rig(night.folder, limits="retries = 0")
    queue = night.write('protocol = "mine.py"\ndoes = "hang"', SHORT, top='on_failure = "stop"\nstall_s = 2')
    ended = evrig("queue", queue, "--rig", night.rig, "--out", night.out)
    assert ended.status == 1 and "made no progress for 2 s" in ended.err
    assert [job.status for job in QueueRecord.load(night.out).jobs] == ["failed", "waiting"]


def test_a_queue_that_was_killed_is_edited_and_finished(evrig, night):
    first, later = f"{SHORT}threshold = 2", f"{SHORT}threshold = 3\nwait_s = 1000"
    arguments = "queue", night.write(first, later), "--rig", night.rig, "--out", night.out
    command = launch(*arguments)
    wait_for(lambda: (night.out / "queue.json").exists() and QueueRecord.load(night.out).jobs[0].ended)
    assert "another program" in evrig(*arguments).err
    command.kill()
    command.wait()
    assert "it was interrupted" in (night.out / "report.html").read_text("utf-8")

    night.write(f"{SHORT}threshold = 9")
    assert "holds another queue" in evrig(*arguments).err
    night.write(f"{SHORT}threshold = 4", later, first)
    assert evrig(*arguments, "--no-waits").status == 0
    runs = sorted(night.out.glob("00*"))
    assert [Run(run).record.parameters["threshold"] for run in runs] == [2, 4, 3]
    assert [len(digests(run)) for run in runs] == [1, 1, 1]


def test_a_reference_shows_bleaching_and_nothing_where_nothing_changed(night):
    def measured(name, brightness):
        params = {
            "duration_s": 0.4,
            "waveform": "triangle",
            "specimen": {"brightness": brightness, "diameter_um": 10},
        }
        run = runner.start(runner.plan("record", night.rig, params), night.folder / name)
        return Job(entry=0, title="", protocol="record", values={}, gauges=reference.gauges(run))

    record = night.check(SHORT).record
    record.jobs = [measured("first", 1), measured("same", 0.97), measured("bleached", 0.6)]
    assert reference.drifts(record.jobs[1], record) == []
    changes = reference.changes(record.jobs[2], record)
    assert (changes["brightness"], changes["sharpness"]) == pytest.approx((-0.4, 0), abs=0.03)
    assert "bleaching" in reference.drifts(record.jobs[2], record)[0]
