"""The drivers for each table of the rig file. Each name leads to a DeviceSettings class."""

from evrig.recordings.registry import Registry

VIRTUAL = "evrig.instruments.virtual"
REAL = "evrig.instruments.drivers"

# In the order of opening: what can make light comes first, so that it is dark before anything else is tried.
_BUILT_IN = {
    "light": {
        "virtual": f"{VIRTUAL}.illumination:LightSettings",
        "dc2200": f"{REAL}.dc2200:Dc2200Settings",
    },
    "timing": {
        "virtual": f"{VIRTUAL}.illumination:TimingSettings",
        "ni-daq": f"{REAL}.ni_daq:NiDaqSettings",
        "master-9": f"{REAL}.master9:Master9Settings",
        "master-8": f"{REAL}.master8:Master8Settings",
    },
    "projector": {
        "virtual": f"{VIRTUAL}.illumination:DmdSettings",
        "alp": f"{REAL}.alp:AlpSettings",
        "dlpc900": f"{REAL}.dlpc900:Dlpc900Settings",
        "micro-manager": f"{REAL}.micro_manager.slm:SlmSettings",
    },
    "event_camera": {
        "virtual-dvxplorer": f"{VIRTUAL}.event_camera:DvxplorerSettings",
        "virtual-imx636": f"{VIRTUAL}.event_camera:Imx636Settings",
        "replay": f"{VIRTUAL}.replay:ReplaySettings",
        "dvxplorer": f"{REAL}.dvxplorer:DvxplorerSettings",
        "imx636": f"{REAL}.imx636:Imx636Settings",
    },
    "frame_camera": {
        "virtual": f"{VIRTUAL}.frame_camera:ScmosSettings",
        "kinetix22": f"{REAL}.micro_manager.camera:KinetixSettings",
        "orca-flash4": f"{REAL}.micro_manager.camera:OrcaSettings",
        "micro-manager": f"{REAL}.micro_manager.camera:CameraSettings",
    },
    "filter_wheel": {
        "virtual": f"{VIRTUAL}.accessories:WheelSettings",
        "micro-manager": f"{REAL}.micro_manager.motion:WheelSettings",
        "manual": f"{REAL}.manual:WheelSettings",
    },
    "light_path": {
        "virtual": f"{VIRTUAL}.accessories:MirrorSettings",
        "mff101": f"{REAL}.mff101:Mff101Settings",
        "micro-manager": f"{REAL}.micro_manager.motion:PathSettings",
        "manual": f"{REAL}.manual:MirrorSettings",
    },
    "stage": {
        "virtual": f"{VIRTUAL}.accessories:StageSettings",
        "micro-manager": f"{REAL}.micro_manager.motion:StageSettings",
    },
    "power_meter": {
        "virtual": f"{VIRTUAL}.accessories:MeterSettings",
        "pm100": f"{REAL}.pm100:Pm100Settings",
        "manual": f"{REAL}.manual:MeterSettings",
    },
}
DRIVERS = {role: Registry(f"{role} driver", f"evrig.{role}", names) for role, names in _BUILT_IN.items()}
