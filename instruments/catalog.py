"""The drivers for each table of the rig file. Each name leads to a DeviceSettings class."""

from evrig.recordings.registry import Registry

VIRTUAL = "evrig.instruments.virtual"
REAL = "evrig.instruments.drivers"

# In the order of opening: what can make light comes first, so that it is dark before anything else is tried.
_BUILT_IN = {
    "light": {
        "virtual": f"{VIRTUAL}.illumination:LightSettings",
    },
    "timing": {
        "virtual": f"{VIRTUAL}.illumination:TimingSettings",
    },
    "projector": {
        "virtual": f"{VIRTUAL}.illumination:DmdSettings",
    },
    "event_camera": {
        "virtual-dvxplorer": f"{VIRTUAL}.event_camera:DvxplorerSettings",
        "virtual-imx636": f"{VIRTUAL}.event_camera:Imx636Settings",
        "replay": f"{VIRTUAL}.replay:ReplaySettings",
    },
    "frame_camera": {
        "virtual": f"{VIRTUAL}.frame_camera:ScmosSettings",
    },
    "filter_wheel": {
        "virtual": f"{VIRTUAL}.accessories:WheelSettings",
    },
    "light_path": {
        "virtual": f"{VIRTUAL}.accessories:MirrorSettings",
    },
    "stage": {
        "virtual": f"{VIRTUAL}.accessories:StageSettings",
    },
    "power_meter": {
        "virtual": f"{VIRTUAL}.accessories:MeterSettings",
    },
}
DRIVERS = {role: Registry(f"{role} driver", f"evrig.{role}", names) for role, names in _BUILT_IN.items()}
