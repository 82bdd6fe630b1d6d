"""A device, a protocol and an analysis, added to evrig from another package."""
