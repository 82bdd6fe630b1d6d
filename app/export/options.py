"""The formats that evrig writes, and the choices that go with them."""

from typing import Literal

from pydantic import Field

from evrig.recordings.parameters import ADVANCED, InputFile, Parameters

FORMATS = {
    "evrig HDF5": (".h5", ".hdf5"),
    "AEDAT4": (".aedat4",),
    "NumPy events": (".npy",),
    "CSV events": (".csv", ".txt"),
    "OME-TIFF": (".ome.tif", ".tif", ".tiff"),
    "MP4 video": (".mp4",),
    "GIF": (".gif",),
    "NWB": (".nwb",),
    "ImageJ ROIs": (".zip", ".roi"),
}
Content = Literal["auto", "counts", "signed", "brightness", "frames"]
NUMBER = r"\d+(\.\d+)?"
DURATION = rf"P(?:{NUMBER}[YMWD])+"


class ExportOptions(Parameters):
    start_s: float = Field(0, ge=0, title="From")
    stop_s: float | None = Field(None, gt=0, title="Until")
    region: tuple[int, ...] | None = Field(
        None, min_length=4, max_length=4, title="Region", description="[x, y, width, height]"
    )
    recording: str = Field(
        "", title="Recording of a run", description="Its number or name, or all for a file each."
    )
    content: Content = Field(
        "auto",
        title="Images show",
        description="Events counted, ON less OFF, log brightness summed from events, or the camera's frames.",
    )
    bin_ms: float | None = Field(
        None,
        ge=0.001,
        le=1e9,
        title="Time in each image",
        description="10 for a TIFF; a video gets 300 images.",
    )
    fps: float = Field(25, ge=0.1, le=120, title="Images per second of video", **ADVANCED)
    contrast: float = Field(0.2, gt=0, le=5, title="Log brightness per event", **ADVANCED)
    decay_s: float = Field(2, gt=0, title="Time in which summed brightness fades", **ADVANCED)
    um_per_px: float | None = Field(
        None, ge=1e-4, le=1e5, title="Pixel size", description="If not the recording's."
    )
    result: InputFile | None = Field(
        None, title="Result with ROIs and traces", description="If not the run's latest.", **ADVANCED
    )
    subject_id: str = Field("", title="NWB subject", description="If not the sample's name.", **ADVANCED)
    species: str = Field("", title="NWB species", description="Such as Mus musculus.", **ADVANCED)
    sex: Literal["U", "F", "M", "O"] = Field("U", title="NWB sex", **ADVANCED)
    age: str = Field(
        "",
        pattern=rf"^({DURATION}(/({DURATION})?)?)?$",
        title="NWB age",
        description="Such as P60D.",
        **ADVANCED,
    )
