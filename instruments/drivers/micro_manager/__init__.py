"""Devices behind Micro-Manager, through pycromanager. They share one core, in this process."""
