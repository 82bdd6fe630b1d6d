"""A ViALUX DMD, through ALP4lib and the ALP library."""

import contextlib
from typing import Any

import numpy as np
from pydantic import Field

from evrig.instruments.drivers.dmd import Dmd, DmdSettings
from evrig.instruments.drivers.vendor import advice, confirm_size, library
from evrig.instruments.interfaces import Projector
from evrig.instruments.settings import Site
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask

PLUG_IN = "plug in its USB cable, switch it on, and close ViALUX's own programs"


class AlpSettings(DmdSettings):
    version: str = Field("4.3", pattern=r"^(4\.[1-4]|5\.[01])$", description="Of the ALP library: 4.1 to 5.1")
    library_folder: str = Field("", description="Empty for where ViALUX's installer put it")

    def open(self, site: Site) -> Projector:
        alp = library("ALP4")
        with advice(f"install ViALUX's ALP-{self.version}, or set `version` and `library_folder`; {PLUG_IN}"):
            unit = alp.ALP4(version=self.version, libDir=self.library_folder or None)
        with advice(PLUG_IN):
            unit.Initialize()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(unit.Free)
            dmd = Alp(alp, unit, self)
            on_failure.pop_all()
        return dmd


class Alp(Dmd):
    def __init__(self, alp: Any, unit: Any, settings: AlpSettings) -> None:
        super().__init__(settings)
        self._alp = alp
        self._unit = unit
        self._sequence: Any = None
        confirm_size(
            settings, unit.nSizeX, unit.nSizeY
        )  # the library takes a bare pointer, and checks no size
        self.darken()

    def describe(self) -> dict[str, Any]:
        with advice(PLUG_IN):
            return {
                "model": "ViALUX ALP",
                "serial": str(self._unit.DevInquire(self._alp.ALP_DEVICE_NUMBER)),
                "width": self._unit.nSizeX,
                "height": self._unit.nSizeY,
                "free_pictures": self._unit.DevInquire(self._alp.ALP_AVAIL_MEMORY),
            }

    def _play(self, patterns: list[Mask]) -> None:
        alp, unit, steps = self._alp, self._unit, len(patterns) > 1
        room = self.describe()["free_pictures"]
        if steps and len(patterns) > room:
            raise BadInput(f"{len(patterns) - 1} patterns are more than the {room - 1} that its memory holds")
        with advice(PLUG_IN):
            unit.Halt()
            if self._sequence is not None:
                sequence, self._sequence = self._sequence, None
                unit.FreeSeq(sequence)
            self._sequence = sequence = unit.SeqAlloc(nbImg=len(patterns), bitDepth=1)
            for number, pattern in enumerate(patterns):
                picture = np.ascontiguousarray(self._mirrors(pattern) * np.uint8(255))  # the top bit counts
                unit.SeqPut(picture, sequence, PicOffset=number, PicLoad=1)
            unit.SeqControl(alp.ALP_BIN_MODE, alp.ALP_BIN_UNINTERRUPTED, sequence)
            # A trigger takes effect when the present picture ends, so pictures are as short as can be.
            unit.SetTiming(sequence, pictureTime=unit.SeqInquire(alp.ALP_MIN_PICTURE_TIME, sequence))
            unit.ProjControl(alp.ALP_PROJ_MODE, alp.ALP_MASTER)
            step = alp.ALP_EDGE_RISING if steps else alp.ALP_DEFAULT
            unit.ProjControl(alp.ALP_PROJ_STEP, step)
            unit.Run(sequence, loop=not steps)

    def _let_go(self) -> None:
        try:
            self._unit.Halt()
        finally:
            self._unit.Free()
