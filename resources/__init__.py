"""Rig files and the report template."""
