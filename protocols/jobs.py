"""What the window and the command line ask of the rig process."""

from pathlib import Path
from typing import Any

from evrig.protocols import runner
from evrig.protocols.station import Station


def run(station: Station, protocol: str, values: dict[str, Any], out: Path | None) -> Path:
    plan = runner.plan(protocol, station.rig, values)
    station.check()
    return runner.start(plan, out, station, station.opener).path


def resume(station: Station, path: Path, repeat_stimuli: bool) -> Path:
    return runner.carry_on(path, repeat_stimuli, station, station.opener).path


def queued(station: Station, protocol: str, values: dict[str, Any], out: Path, source: str | None) -> None:
    """Start a queue's run, or finish it. A question that the rehearsal did not meet fails it."""
    station.attended = False
    if (out / "run.json").exists():
        runner.carry_on(out, False, station, station.opener)
    else:
        runner.start(runner.plan(protocol, station.rig, values, source), out, station, station.opener)


def connect(station: Station) -> dict[str, Any]:
    """Each device's identity and settings."""
    return station.devices.describe()


def set_paced(station: Station, paced: bool) -> None:
    """Whether a virtual rig keeps to real time in its runs."""
    station.paced = paced


def place_specimen(station: Station, kind: str) -> None:
    """On a virtual rig's stage, for the live view."""
    simulation = station.rig.simulation.model_copy(update={"specimen": {"kind": kind}})
    with station.opener(station.rig.model_copy(update={"simulation": simulation}) if kind else station.rig):
        pass


def name_sample(station: Station, name: str) -> None:
    """Whose dose the light set by hand adds to."""
    station.live.light.name_sample(name)


def set_live(station: Station, wanted: bool) -> None:
    station.live.want(wanted)


def set_light(station: Station, excitation_mw_mm2: float) -> None:
    station.live.light.set(excitation_mw_mm2)


def set_exposure(station: Station, exposure_s: float) -> float:
    station.live.light.touch()
    return station.live.set_exposure(exposure_s)


def set_threshold(station: Station, threshold: int) -> None:
    station.live.light.touch()
    station.devices.event_camera.set_threshold(threshold)


def select_filter(station: Station, name: str) -> None:
    station.devices.filter_wheel.select(name)


def select_port(station: Station, port: Any) -> None:
    station.live.light.set(0)
    station.devices.light_path.select(port)


def nudge_stage(station: Station, x_um: float, y_um: float) -> tuple[float, float]:
    station.live.light.touch()
    here_x_um, here_y_um = station.devices.stage.position_um()
    station.devices.stage.move_to(here_x_um + x_um, here_y_um + y_um)
    return here_x_um + x_um, here_y_um + y_um
