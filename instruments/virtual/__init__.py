"""Simulated devices that meet on one optical bench."""
