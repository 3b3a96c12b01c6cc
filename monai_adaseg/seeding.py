"""All randomness in training is a function of the seed and of where it is used."""

import zlib


def derive_seed(*place: int | str) -> int:
    """A 32-bit seed for a place such as ``(seed, stage, step, rank, stream)``, the same on every machine."""
    return zlib.crc32(repr(place).encode())
