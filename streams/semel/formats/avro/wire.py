"""The pieces of Avro's binary encoding. Each takes the bytes and a position, and gives a value and the next position.

Reading past the end raises `IndexError`.
"""

from semel.core.errors import Invalid

# What a byte adds to a number's size, by its place. The lowest bit of the first is the sign.
_FIRST = [(byte & 127) >> 1 for byte in range(256)]
_LATER = [[(byte & 127) << shift for byte in range(256)] for shift in range(6, 63, 7)]


def long(data: bytes, at: int) -> tuple[int, int]:
    first = byte = data[at]
    number = _FIRST[first]
    for worth in _LATER:
        if byte < 128:
            break
        at += 1
        number += worth[byte := data[at]]
    else:
        if byte > 1:
            raise Invalid("it has a number of more than 64 bits.")
    return ~number if first & 1 else number, at + 1


def integer(data: bytes, at: int) -> tuple[int, int]:
    found = long(data, at)
    if not -0x8000_0000 <= found[0] <= 0x7FFF_FFFF:
        raise Invalid("it has an int of more than 32 bits.")
    return found


def index(data: bytes, at: int, choices: int) -> tuple[int, int]:
    found = long(data, at)
    if not 0 <= found[0] < choices:
        raise Invalid(f"it picks none of the {choices} choices that its type has.")
    return found


def chunk(data: bytes, at: int) -> tuple[bytes, int]:
    """Bytes that follow their length."""
    length, at = long(data, at)
    if length < 0:
        raise Invalid("it has a negative length.")
    return fixed(data, at, length)


def fixed(data: bytes, at: int, length: int) -> tuple[bytes, int]:
    if (end := at + length) > len(data):
        raise IndexError
    return data[at:end], end


def block(data: bytes, at: int) -> tuple[int, int]:
    """How many items of an array or a map come next."""
    count, at = long(data, at)
    if count < 0:  # their size in bytes follows
        size, at = long(data, at)
        if not 0 <= size <= len(data) - at:
            raise IndexError
    return abs(count), at


def varint(number: int) -> bytes:
    packed, number = bytearray(), ~number << 1 | 1 if number < 0 else number << 1
    while number > 127:
        packed.append(number & 127 | 128)
        number >>= 7
    return bytes([*packed, number])
