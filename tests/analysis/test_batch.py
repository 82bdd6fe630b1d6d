import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import psutil
import pytest

from evrig.analysis import StoredResult
from evrig.analysis.batch import analyze_many
from evrig.analysis.executors import finished_jobs
from evrig.analysis.worker import failure


def events_file(path, count):
    path.parent.mkdir(exist_ok=True)
    steps = np.arange(count)
    columns = {"t_us": 100 * steps, "x": steps % 16, "y": steps % 7, "p": steps % 2}
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


def test_many_sources_survive_a_bad_one_and_are_not_done_twice(evrig, tmp_path):
    good = [events_file(tmp_path / day / "cell.csv", count) for day, count in (("mon", 300), ("tue", 500))]
    (bad := tmp_path / "broken.aedat4").write_bytes(b"not a recording")
    command = "analyze", "activity", bad, tmp_path / "*" / "cell.csv", "--out", tmp_path / "out"

    first = evrig(*command, "--workers", 1)
    table = pd.read_csv(tmp_path / "out/combined.csv")
    assert first.status == 1 and "1 of 3 sources failed" in first.err
    assert table["status"].tolist() == ["failed", "analysed", "analysed"]
    assert table["events"].tolist()[1:] == [300, 500] and "broken.aedat4" in table["error"][0]
    assert set(pd.read_csv(tmp_path / "out/all_rate.csv")["from_source"]) == set(map(str, good))

    events_file(good[1], 700)
    evrig(*command, "--workers", 1)
    again = pd.read_csv(tmp_path / "out/combined.csv")
    assert again["status"].tolist() == ["failed", "up to date", "analysed"]
    assert again["events"][2] == 700 and StoredResult(table["result"][2]).numbers["events"] == 500

    assert evrig(*command, "--set", "bin_ms=3").status == 2
    assert evrig("analyze", "activity", *good, "--out", tmp_path / "mon").status == 2
    assert evrig("analyze", "activity", *good, "--set", "bin_ms=-1").status == 2


def test_a_job_that_takes_its_process_with_it_stops_no_other():
    jobs = [("__import__('os')._exit(9)",), ("6 * 7",)]
    with finished_jobs(eval, jobs, None, 1) as finished:
        answers = dict(finished)
    assert "the worker process died" in failure(answers[0]) and answers[1] == 42


def test_a_cluster_finishes_when_a_worker_is_killed(evrig, tmp_path):
    distributed = pytest.importorskip("distributed")
    sources = [events_file(tmp_path / f"{count}.csv", count) for count in (200, 300, 400)]
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        pids, address = client.run(os.getpid), cluster.scheduler_address
        every = [*sources, tmp_path / "absent.csv"]
        batch = thread.submit(analyze_many, "activity", every, out=tmp_path / "out", scheduler=address)
        while not (busy := [worker for worker, tasks in client.processing().items() if tasks]):
            assert not batch.done()
            time.sleep(0.01)
        psutil.Process(pids[busy[0]]).kill()
        outcomes = batch.result().outcomes
        alone = evrig("analyze", "activity", sources[0], "--scheduler", address, "--out", tmp_path / "one")

    assert [outcome.result.numbers["events"] for outcome in outcomes[:3]] == [200, 300, 400]
    assert "does not exist" in str(outcomes[3].error)
    assert sorted(path.name for path in (tmp_path / "out").iterdir() if path.is_dir()) == [
        "200",
        "300",
        "400",
    ]
    assert alone.status == 0 and StoredResult(tmp_path / "one").numbers == outcomes[0].result.numbers
