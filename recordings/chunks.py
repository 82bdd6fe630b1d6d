"""HDF5's own shuffle and deflate filters, done outside HDF5.

ISA-L is several times faster than the zlib inside HDF5 and needs neither h5py's lock nor the GIL.
A chunk is compressed once, for the log, and sealing only copies it.
"""

from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import DTypeLike, NDArray

EVENTS_PER_CHUNK = 2**16
HDF5_FILTERS: dict[str, Any] = {"shuffle": True, "compression": "gzip", "compression_opts": 1}


def pack(values: NDArray[Any]) -> bytes:
    values = np.ascontiguousarray(values).reshape(-1).view(f"<u{values.itemsize}")
    planes = np.empty((values.itemsize, len(values)), np.uint8)
    low, high = (int(values.min()), int(values.max())) if values.itemsize > 2 and len(values) else (0, -1)
    for place, plane in enumerate(planes):  # shifts vectorize, where a transposition does not
        if low >> 8 * place == high >> 8 * place:  # as the upper bytes of times are
            plane[:] = (low >> 8 * place) & 0xFF
        else:
            np.right_shift(values, 8 * place, out=plane, casting="unsafe")
    return isal_zlib.compress(planes.data, 1)


def unpack(packed: bytes | memoryview, dtype: DTypeLike, size: int) -> NDArray[Any]:
    itemsize = np.dtype(dtype).itemsize
    raw = isal_zlib.decompress(packed, bufsize=max(size * itemsize, 1))
    planes = np.frombuffer(raw, np.uint8).reshape(itemsize, size)
    varying, constant = itemsize, 0
    while varying > 2 and size and planes[varying - 1].min() == planes[varying - 1].max():
        varying -= 1
        constant |= int(planes[varying, 0]) << 8 * varying
    values = planes[varying - 1].astype(f"<u{itemsize}")
    for plane in planes[: varying - 1][::-1]:
        values <<= 8
        values |= plane
    if constant:
        values |= values.dtype.type(constant)
    return values.view(dtype)
