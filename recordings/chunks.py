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
    planes = np.ascontiguousarray(values).reshape(-1).view(np.uint8).reshape(-1, values.itemsize).T
    return isal_zlib.compress(np.ascontiguousarray(planes).data, 1)


def unpack(packed: bytes | memoryview, dtype: DTypeLike, size: int) -> NDArray[Any]:
    values = np.empty(size, dtype)
    raw = isal_zlib.decompress(packed, bufsize=max(values.nbytes, 1))
    planes = np.frombuffer(raw, np.uint8).reshape(values.itemsize, size)
    by_value = values.view(np.uint8).reshape(size, values.itemsize)
    for place, plane in enumerate(planes):
        by_value[:, place] = plane
    return values
