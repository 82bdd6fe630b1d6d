"""What each kind of camera can know, from its statistics (docs/superres.md)."""
