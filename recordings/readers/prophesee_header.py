"""The lines of text that start Prophesee's RAW and DAT files."""

import re
from pathlib import Path
from typing import NamedTuple

MAX_HEADER_BYTES = 65536
SENSOR_SIZES = {
    "imx636": (1280, 720),
    "imx646": (1280, 720),
    "gen4": (1280, 720),
    "gen3": (640, 480),
    "imx637": (640, 512),
    "genx320": (320, 320),
}


class Header(NamedTuple):
    text: str  # in lower case
    size_bytes: int

    @property
    def sensor_size(self) -> tuple[int, int] | None:
        width, height = (re.search(rf"\b{side}[= ](\d{{1,9}})", self.text) for side in ("width", "height"))
        if width and height:
            return int(width[1]), int(height[1])
        if geometry := re.search(r"% geometry (\d{1,9})x(\d{1,9})", self.text):
            return int(geometry[1]), int(geometry[2])
        names = " ".join(re.findall(r"% (?:plugin|sensor)_name (.*)", self.text))
        return next((size for sensor, size in SENSOR_SIZES.items() if sensor in names), None)


def read_header(path: Path) -> Header:
    with path.open("rb") as file:
        start = file.read(MAX_HEADER_BYTES)
    # Data may begin with "% " too, so a line must be text, and none follows "% end".
    lines = re.match(rb"(?:% (?!end\r?\n)[^\x00-\x08\n]*\n)*(?:% end\r?\n)?", start)
    text = lines.group() if lines else b""
    return Header(text.decode("latin-1").lower(), len(text))


def cut_short(data_bytes: int, word_bytes: int) -> list[str]:
    """These files state no length, so a cut shows only where it splits a word."""
    spare = data_bytes % word_bytes
    return (
        [f"cut short: its last word has {spare} of {word_bytes} bytes, and more may be lost"] if spare else []
    )
