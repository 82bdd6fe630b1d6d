"""Devices, the Timeline that they play, and the rig file that names them."""

from evrig.instruments.devices import Devices
from evrig.instruments.interfaces import DeviceError
from evrig.instruments.rig_file import RigFile, load_rig, rig_names
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import Constant, Periodic, PulseTrain, Samples

__all__ = [
    "Constant",
    "DeviceError",
    "Devices",
    "Periodic",
    "PulseTrain",
    "RigFile",
    "Samples",
    "Timeline",
    "load_rig",
    "rig_names",
]
