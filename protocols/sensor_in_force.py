"""Which sensor calibration a new run takes with it."""

from typing import Any

from evrig.instruments.rig_file import RigFile
from evrig.recordings.errors import BadInput
from evrig.recordings.run_writer import RunWriter
from evrig.recordings.sensor_maps import sensor_calibrations


def camera_identity(rig: RigFile, described: dict[str, Any]) -> dict[str, Any]:
    """All that a sensor calibration depends on: the camera itself, and its settings other than the threshold."""
    settings = rig.need("event_camera").model_dump(
        mode="json", exclude={"threshold", "timeout_s", "open_timeout_s"}, exclude_defaults=True
    )
    return settings | {"serial": rig.simulation.seed if rig.simulated else described.get("serial")}


def keep_sensor_maps(rig: RigFile, writer: RunWriter) -> str:
    """Copy the newest calibration in force into the run. One that cannot be read stops no run: that is returned."""
    try:
        camera = camera_identity(rig, writer.record.devices["event_camera"])
        for found in [found for found in sensor_calibrations(rig.name, camera) if found.in_force][-1:]:
            found.copy_maps(writer.path)
            writer.keep(found)
    except (BadInput, OSError) as error:
        return f"the run goes without sensor maps: {error}"
    return ""
