"""The window. Views hold no science and no device logic: they call what the command line calls."""
