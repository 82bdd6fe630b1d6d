"""Record either camera or both, under any waveform."""

from typing import Literal

from pydantic import Field

from evrig.analysis.kernels.stated import SETTLE_S
from evrig.instruments.timeline import Timeline
from evrig.instruments.waveforms import MAX_PULSES, Constant, Periodic, PulseTrain, Samples, Waveform
from evrig.protocols.exposure import frames_as_asked
from evrig.protocols.register_cameras import registration_tags
from evrig.protocols.rig import Rig
from evrig.recordings.errors import BadInput
from evrig.recordings.parameters import ADVANCED, InputFile, Parameters, used_with
from evrig.recordings.text_tables import read_numbers

SPECIMENS_BY_ANALYSIS = {
    "activity": "pollen",
    "calcium": "culture",
    "flow": "vessels",
}
SWINGING = ("triangle", "sawtooth", "sine", "square", "pulses")


class Record(Parameters):
    duration_s: float = Field(5, gt=0, description="Length of the recording")
    cameras: Literal["both", "events", "frames"] = "both"
    excitation_mw_mm2: float = Field(3, ge=0, description="At the sample; a waveform's low level")
    waveform: Literal["constant", "triangle", "sawtooth", "sine", "square", "pulses", "samples"] = "constant"
    dff: float = Field(
        0.3,
        ge=0,
        title="ΔF/F₀",
        description="A waveform's swing, as a fraction of its low level",
        **used_with("waveform", *SWINGING),
    )
    frequency_hz: float = Field(
        20,
        gt=0,
        description="Of the waveform, the pulses or the samples",
        **used_with("waveform", *SWINGING, "samples"),
    )
    analysis: str = Field("activity", description="Runs when the recording ends; none for no analysis")
    threshold: int | None = Field(
        None,
        description="Of the event camera; empty for the rig's own",
        **used_with("cameras", "both", "events"),
    )
    frame_rate_hz: float = Field(10, gt=0, le=2000)
    exposure_ms: float | None = Field(
        None, gt=0, description="Empty to set it by looking", **used_with("cameras", "both", "frames")
    )
    peak_mw_mm2: float | None = Field(
        None,
        ge=0,
        description="A waveform's high level, in place of dff",
        **used_with("waveform", *SWINGING, advanced=True),
    )
    pulse_ms: float = Field(10, gt=0, description="For pulses", **used_with("waveform", "pulses"))
    samples: InputFile | None = Field(
        None, description="For samples: one column of mW/mm²", **used_with("waveform", "samples")
    )
    frame_region: tuple[int, int, int, int] | None = Field(
        None, description="x, y, width, height", **ADVANCED
    )
    filter: str = Field("", description="Empty to leave the wheel as it is", **ADVANCED)

    @property
    def specimen(self) -> str | None:
        return SPECIMENS_BY_ANALYSIS.get(self.analysis.strip().lower())


def record(rig: Rig, params: Record) -> None:
    """Record either camera or both, under steady or modulated light."""
    period_s = 1 / params.frame_rate_hz
    timeline = Timeline(duration_s=params.duration_s, led=_waveform(rig, params), sync_period_s=period_s)
    rig.file.check(timeline)
    if params.waveform == "constant" and params.dff not in (0, Record().dff):
        rig.flag("the light is steady: dff has no effect without a waveform")
    if params.filter:
        rig.select_filter(params.filter)
    frames = None
    if params.cameras != "events":
        frames = frames_as_asked(rig, timeline, params.exposure_ms, params.frame_region)
    # Bright plasma always overflows the readout as the light comes on, and flow does not look there.
    tags: dict[str, object] = {"settle_s": SETTLE_S} if params.analysis.strip().lower() == "flow" else {}
    tags |= registration_tags(rig) if params.cameras == "both" else {}
    rig.record(
        "record",
        timeline,
        events=params.cameras != "frames",
        frames=frames,
        threshold=params.threshold,
        tags=tags,
    )


def _waveform(rig: Rig, params: Record) -> Waveform:
    low_a = rig.file.current_a(params.excitation_mw_mm2)
    high_a = (
        low_a * (1 + params.dff) if params.peak_mw_mm2 is None else rig.file.current_a(params.peak_mw_mm2)
    )
    if (params.samples is None) == (params.waveform == "samples"):
        raise BadInput("waveform = samples and a samples file go together")
    if params.peak_mw_mm2 is not None and params.waveform in ("constant", "samples"):
        raise BadInput(f"peak_mw_mm2 has no effect with waveform = {params.waveform}; choose a waveform")
    match params.waveform:
        case "constant":
            return Constant(level_a=low_a)
        case "pulses":
            later = (params.duration_s - params.pulse_ms / 1000) * params.frequency_hz + 1e-9
            count = 1 + int(min(max(later, 0), MAX_PULSES))  # one too many is refused
            period_s = 1 / params.frequency_hz
            return PulseTrain(
                base_a=low_a, peaks_a=(high_a,) * count, width_s=params.pulse_ms / 1000, period_s=period_s
            )
        case "samples":
            assert params.samples
            levels_mw_mm2 = read_numbers(params.samples, ["excitation_mw_mm2"])[:, 0].tolist()
            return Samples(
                values_a=tuple(map(rig.file.current_a, levels_mw_mm2)), rate_hz=params.frequency_hz
            )
        case shape:
            return Periodic(shape=shape, low_a=low_a, high_a=high_a, frequency_hz=params.frequency_hz)
