"""Put an event file and another program's frame stack on one clock, as a run (docs/files.md)."""

from evrig.recordings.pairing.frame_times import PairOptions
from evrig.recordings.pairing.paired_run import pair

__all__ = ["PairOptions", "pair"]
