"""Commands that record."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from evrig.app.commands.options import OutOption, ParamsOption, RigOption, SetOption, gather_values
from evrig.app.commands.queueing import resume_queue
from evrig.app.commands.terminal import analysis_progress, show_result

if TYPE_CHECKING:
    from evrig.instruments.rig_file import RigFile

DEMO = {"duration_s": 1.0, "settle_s": 0.5, "repeats": 1, "reference_every": 0, "sample": "demo"}


def run(
    protocol: Annotated[str, typer.Argument(help="A name from `evrig list`, or a .py file.")],
    rig: RigOption,
    preset: Annotated[str, typer.Option(metavar="NAME", help="A preset from `evrig list`.")] = "",
    params: ParamsOption = None,
    settings: SetOption = None,
    out: OutOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check it, and show time, dose and disk.")
    ] = False,
) -> None:
    """Run a protocol, and analyse what it recorded."""
    from evrig.protocols.presets import load_preset

    values = gather_values(params, settings, load_preset(protocol, preset) if preset else None)
    if dry_run:
        from evrig.protocols.runner import plan, run_folder

        planned = plan(protocol, rig, values)
        print("\n".join(planned.describe(run_folder(planned, out))))
    else:
        _acquire(protocol, rig, values, out)


def resume(
    run: Annotated[Path, typer.Argument(metavar="RUN")],
    repeat_stimuli: Annotated[
        bool, typer.Option("--repeat-stimuli", help="Give a stimulus that was cut again.")
    ] = False,
) -> None:
    """Carry on with a run or a queue that was cut short. Finished steps are kept."""
    from evrig.instruments.rig_file import RigFile
    from evrig.protocols import jobs
    from evrig.recordings.parameters import parse
    from evrig.recordings.run import read_record

    if (run / "queue.json").exists() and not repeat_stimuli:
        resume_queue(run)
        return
    rig = parse(RigFile, read_record(run).rig, f"the rig stored in {run}")
    _record_and_analyse(rig, jobs.resume, run, repeat_stimuli)


def demo(out: OutOption = None) -> None:
    """A short characterization sweep on the virtual rig, analysed. It is shown if there is a display."""
    from evrig.app.launch import has_display, open_window

    path = _acquire("characterize", "virtual", DEMO, out)
    if has_display():
        open_window(path)


def _acquire(protocol: str, rig: str, values: dict[str, Any], out: Path | None) -> Path:
    from evrig.instruments.rig_file import load_rig
    from evrig.protocols import jobs

    return _record_and_analyse(load_rig(rig), jobs.run, protocol, values, out)


def _record_and_analyse(rig: "RigFile", job: Callable[..., Path], *arguments: Any) -> Path:
    from evrig.analysis.engine import analyze_run, load_libraries
    from evrig.app.commands.watching import in_rig_process
    from evrig.recordings.errors import EvrigError, describe
    from evrig.recordings.run import Run, read_record

    loading: list[Future[None]] = []

    def load_for(run: Path) -> None:
        if read_record(run).analysis:
            load_libraries()

    def load_meanwhile(kind: str, progress: Any) -> None:
        if kind == "progress" and not loading:
            loading.append(loader.submit(load_for, progress.run))

    with ThreadPoolExecutor(1) as loader:
        finished = Run(in_rig_process(rig, job, *arguments, on_message=load_meanwhile))
        print(f"run: {finished.path}" + (" (simulated)" if finished.simulated else ""), flush=True)
    try:
        with analysis_progress():
            result = analyze_run(finished)
    except Exception as error:
        raise EvrigError(
            f"the run is complete and safe, but its analysis failed: {describe(error)}"
        ) from error
    if result:
        show_result(result)
    return finished.path
