"""A serial port, through pyserial."""

from typing import Any

from evrig.instruments.drivers.vendor import advice, library


def open_port(model: str, port: str, baud: int, timeout_s: float, rtscts: bool = False) -> Any:
    """Reads and writes time out before the caller does."""
    serial = library("serial")
    ports = ", ".join(found.device for found in library("serial.tools.list_ports").comports()) or "none"
    with advice(f"plug in the {model}, and set `port` to its serial port (there are: {ports})"):
        return serial.Serial(
            port, baud, rtscts=rtscts, timeout=timeout_s / 2, write_timeout=timeout_s / 2, exclusive=True
        )
