"""Any spatial light modulator that Micro-Manager drives, such as Mightex's Polygon."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from evrig.instruments.drivers.dmd import Dmd, DmdSettings
from evrig.instruments.drivers.micro_manager.core import Attached, MicroManagerSettings
from evrig.instruments.drivers.vendor import confirm_size
from evrig.instruments.interfaces import Projector
from evrig.instruments.settings import Site
from evrig.recordings.errors import BadInput
from evrig.recordings.rois import Mask


class SlmSettings(MicroManagerSettings, DmdSettings):
    triggered: dict[str, str] = Field({}, description="Properties for a step at each rising edge")
    untriggered: dict[str, str] = Field({}, description="Properties that undo those")
    first_image_waits: bool = Field(
        True, description="Whether a sequence shows nothing until the first trigger"
    )

    def open(self, site: Site) -> Projector:
        return self.attach(site, lambda attached: Slm(attached, self))


class Slm(Dmd):
    def __init__(self, attached: Attached, settings: SlmSettings) -> None:
        super().__init__(settings)
        self._attached = attached
        self._core, self._label = core, label = attached.core, attached.label
        self._settings = settings
        self._stepping = False
        confirm_size(settings, core.get_slm_width(label), core.get_slm_height(label))
        attached.set(settings.untriggered)
        self.darken()

    def describe(self) -> dict[str, Any]:
        return self._attached.describe() | {"height": self._shape[0], "width": self._shape[1]}

    def _play(self, patterns: list[Mask]) -> None:
        core, label = self._core, self._label
        if self._stepping:
            core.stop_slm_sequence(label)
            self._attached.set(self._settings.untriggered)
            self._stepping = False
        if len(patterns) == 1:
            core.set_slm_image(label, self._grey(patterns[0]))
            core.display_slm_image(label)
            core.wait_for_device(label)
            return
        patterns = patterns[1:] if self._settings.first_image_waits else patterns
        if core.get_slm_bytes_per_pixel(label) != 1:
            raise BadInput("pymmcore passes sequences only to a device with one byte for each pixel")
        try:
            room = core.get_slm_sequence_max_length(label)
        except RuntimeError as error:
            raise BadInput(f"it cannot step on triggers ({error})") from None
        if len(patterns) > room:
            raise BadInput(f"a sequence of {len(patterns)} patterns is longer than the {room} that it holds")
        self._attached.set(self._settings.triggered)
        self._stepping = True
        core.load_slm_sequence(label, [self._grey(pattern).tobytes() for pattern in patterns])
        core.start_slm_sequence(label)

    def _grey(self, pattern: Mask) -> NDArray[np.uint8]:
        return np.ascontiguousarray(self._mirrors(pattern) * np.uint8(255))

    def _let_go(self) -> None:
        self._attached.close()
