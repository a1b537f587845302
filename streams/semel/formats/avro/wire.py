"""The pieces of Avro's binary encoding. Each takes the bytes and a position, and gives a value and the next position.

Reading past the end raises `IndexError`.
"""

from semel.core.errors import Invalid


def long(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) > 127:
        number |= (byte & 127) << shift
        shift += 7
        at += 1
        if shift > 63:
            break
    number |= byte << shift
    if number >> 64:
        raise Invalid("it has a number of more than 64 bits.")
    return ~(number >> 1) if number & 1 else number >> 1, at + 1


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
