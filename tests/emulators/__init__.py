"""Each instrument's side of the wire. The emulators enforce documented limits, and act on the virtual bench."""

from emulators import daq, dmds, event_cameras, master, micro_manager, serial_ports, visa, wiring
from emulators.micro_manager import CAMERA, PATH, SLM, STAGE, WHEEL
from evrig.instruments import Devices, RigFile, load_rig
from evrig.instruments.settings import Site, nobody
from evrig.protocols import runner
from evrig.recordings.parameters import parse

_DAQ = {"daq_led": "Dev1/ao0", "daq_start": "/Dev1/PFI0", "daq_clock": "/Dev1/PFI1"}
_MASTER_9 = {"driver": "master-9", "paradigm": 8}
_MASTER_8 = {"driver": "master-8", "paradigm": 8, "port": "COM3"}
TIMINGS = {
    "ni-daq": {"driver": "ni-daq", "patterns": "Dev1/port0/line1"},
    "ni-daq ttl": {"driver": "ni-daq", "led": "Dev1/port0/line2", "patterns": "Dev1/port0/line1"},
    "usb-6001": {"driver": "ni-daq", "sync": "Dev1/ao1", "sample_rate_hz": 5000},
    "master-9": _MASTER_9 | _DAQ,
    "master-8": _MASTER_8 | _DAQ,
    "master-9 alone": _MASTER_9 | {"led_channel": 4},
    "master-8 alone": _MASTER_8 | {"led_channel": 4},
}
PROJECTORS = {
    "alp": {"width": 1024, "height": 768},
    "dlpc900": {"width": 1920, "height": 1080},
    "micro-manager": {"width": 608, "height": 684, "device": SLM}
    | {"triggered": {"Trigger": "Rising"}, "untriggered": {"Trigger": "Off"}},
}
LIGHT_PATHS = {
    "mff101": {"port": "COM4"},
    "micro-manager": {"device": PATH, "events": "2-R100", "frames": "4-L100"},
    "manual": {},
}
DAQ_CABLES = {"Dev1/ao0": "led", "Dev1/port0/line2": "led", "Dev1/port0/line1": "patterns"}
DAQ_CABLES |= {"Dev1/port0/line0": "sync", "Dev1/ao1": "sync"}


class EmulatedRig:
    """`rig` names real drivers, `units` has their emulators by role, and `virtual` is the same rig, simulated.

    `changes` replace values in the tables of `rig`, and `physics` in those of `virtual`.
    """

    def __init__(
        self,
        monkeypatch,
        folder,
        timing="ni-daq",
        projector="alp",
        event_camera="dvxplorer",
        frame_camera="kinetix22",
        light_path=None,
        specimen="pollen",
        changes=None,
        physics=None,
    ):
        changes, physics, self._folder = changes or {}, dict(physics or {}), folder
        dmd = PROJECTORS[projector or "alp"] | changes.get("projector", {})
        size = {"width": dmd["width"], "height": dmd["height"], "pixel_um": 10.5 * 1024 / dmd["width"]}
        for table, values in {
            "projector": size,
            "event_camera": {"driver": f"virtual-{event_camera}"},
            "simulation": {"specimen": specimen},
        }.items():
            physics[table] = values | physics.get(table, {})
        self.virtual = load_rig("virtual", physics | ({} if projector else {"projector": None}))

        self.clock = wiring.Clock()
        site = Site(self.virtual, self.clock)
        self.bench = self.clock.bench = site.shared["bench"] = wiring.WiredBench(site)
        self.parts = {
            role: settings.open(site)
            for role, settings in self.virtual.devices.items()
            if role not in ("light", "timing")
        }
        self._wire(monkeypatch, timing, projector, event_camera, frame_camera, light_path)

        (folder / "rig.cfg").touch()
        sizes = {"width", "height", "pixel_um"}
        tables = self.virtual.model_dump(include={"limits", "optics"}) | {
            "name": "emulated",
            "micro_manager": {"folder": str(folder), "config": "rig.cfg"},
            "light": {"driver": "dc2200"},
            "timing": TIMINGS[timing],
            "projector": projector and {"driver": projector} | dmd,
            "event_camera": {"driver": event_camera} | self.virtual.event_camera.model_dump(include=sizes),
            "frame_camera": {"driver": frame_camera, "device": CAMERA}
            | self.virtual.frame_camera.model_dump(include=sizes | {"row_readout_s", "min_exposure_s"}),
            "filter_wheel": {"driver": "micro-manager", "device": WHEEL, "filters": ["GFP", "RFP"]},
            "light_path": light_path and {"driver": light_path} | LIGHT_PATHS[light_path],
            "stage": {
                "driver": "micro-manager",
                "device": STAGE,
                "speed_property": "Velocity",
                "travel_um": 10_000,
            },
            "power_meter": {"driver": "pm100"},
        }
        for table, values in changes.items():
            replaces = not values or "driver" in values
            tables[table] = values if replaces else tables[table] | values
        self.rig = parse(RigFile, tables)

    def _wire(self, monkeypatch, timing, projector, event_camera, frame_camera, light_path):
        bench, parts = self.bench, self.parts
        self.daq = daq.Daq(bench, DAQ_CABLES, monkeypatch)
        self.daq.clocked_lines = timing != "usb-6001"
        slm = parts["projector"] if projector == "micro-manager" else None
        self.core = micro_manager.Core(
            bench,
            monkeypatch,
            frame_camera,
            parts["frame_camera"],
            parts["filter_wheel"],
            parts["stage"],
            slm,
        )
        sensor = {"dvxplorer": event_cameras.Dvxplorer, "imx636": event_cameras.Imx636}[event_camera]
        self.units = units = {
            "light": visa.Dc2200(bench),
            "timing": self.daq,
            "projector": self.core.units.get(SLM),
            "event_camera": sensor(bench, parts["event_camera"], monkeypatch),
            "frame_camera": self.core.units[CAMERA],
            "filter_wheel": self.core.units[WHEEL],
            "light_path": serial_ports.Mff101(bench) if light_path == "mff101" else self.core.units[PATH],
            "stage": self.core.units[STAGE],
            "power_meter": visa.Pm100(bench, parts["power_meter"]),
        }
        if timing.startswith("master-8"):
            units["timing"] = master.Master8(bench, self.daq)
        elif timing.startswith("master-9"):
            units["timing"] = master.Master9(bench, self.daq, monkeypatch)
        if mirrors := {"alp": dmds.Alp, "dlpc900": dmds.Dlpc900}.get(projector):
            units["projector"] = mirrors(bench, parts["projector"], monkeypatch)
        visa.install(monkeypatch, [units["light"], units["power_meter"]])
        serial_ports.install(monkeypatch, {"COM3": units["timing"], "COM4": units["light_path"]})

    def open(self, rig=None, ask=nobody, roles=None):
        """It serves as the runner's `opener`."""
        return Devices(rig or self.rig, self.clock, ask, roles)

    def run(self, protocol, params=None, control=None):
        """Acquire, without analysing. As on any real rig, a calibration that it needs must have been run before."""
        out = self._folder / f"run-{len(list(self._folder.glob('run-*')))}"
        ask = control.ask if control else nobody
        return runner.start(
            runner.plan(protocol, self.rig, params), out, control, lambda rig: self.open(rig, ask)
        )

    def switch_off(self):
        for unit in filter(None, [self.daq, *self.units.values()]):
            unit.switched_off.set()
