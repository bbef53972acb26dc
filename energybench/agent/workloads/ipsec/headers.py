"""IPv4 and IPv6 headers without options, and the TCP segments that the user stack protects."""

import ipaddress
import struct

from .bundle import IP_HEADER_BYTES, TCP_HEADER_BYTES

TCP, ESP, AH, IPCOMP = 6, 50, 51, 108
IP_IN_IP = {4: 4, 6: 41}
_HOP_LIMIT, _DONT_FRAGMENT, _ACK = 64, 0x4000, 0x10


def version(packet: bytes) -> int:
    return packet[0] >> 4


def has_header(packet: bytes) -> bool:
    """The other functions take only packets for which this holds."""
    if not packet or version(packet) not in IP_HEADER_BYTES:
        return False
    return len(packet) >= IP_HEADER_BYTES[version(packet)]


def header_of(packet: bytes) -> bytes:
    return packet[: IP_HEADER_BYTES[version(packet)]]


def protocol(packet: bytes) -> int:
    return packet[9 if version(packet) == 4 else 6]


def addresses(packet: bytes) -> bytes:
    """Return the source, and the destination after it."""
    return packet[12:20] if version(packet) == 4 else packet[8:40]


def packed(source: str, destination: str) -> bytes:
    return ipaddress.ip_address(source).packed + ipaddress.ip_address(destination).packed


def blank(both_addresses: bytes, identifier: int = 0) -> bytes:
    """Return a header for `rewritten` to complete."""
    if len(both_addresses) == 8:
        fields = struct.pack("!B3xHHB3x", 0x45, identifier % 2**16, _DONT_FRAGMENT, _HOP_LIMIT)
    else:
        fields = struct.pack("!B6xB", 0x60, _HOP_LIMIT)
    return fields + both_addresses


def rewritten(header: bytes, next_protocol: int, body_bytes: int) -> bytes:
    new = bytearray(header)
    if version(header) == 6:
        struct.pack_into("!HB", new, 4, body_bytes, next_protocol)
    else:
        struct.pack_into("!H", new, 2, len(header) + body_bytes)
        struct.pack_into("!BH", new, 9, next_protocol, 0)
        struct.pack_into("!H", new, 10, _checksum(bytes(new)))
    return bytes(new)


def immutable(header: bytes) -> bytes:
    """Zero what routers may change, and AH therefore leaves out (RFC 4302, 3.3.3.1)."""
    if version(header) == 6:
        return b"\x60\0\0\0" + header[4:7] + b"\0" + header[8:]
    return header[:1] + b"\0" + header[2:6] + b"\0\0\0" + header[9:10] + b"\0\0" + header[12:]


def tcp_packet(both_addresses: bytes, number: int, offset_bytes: int, data: bytes) -> bytes:
    """Return a stream's packet `number`. Its fields are made up, but compress like real ones."""
    segment = bytearray(
        struct.pack("!HHII", 49_731, 41_237, 0x3A5C_91E7 + offset_bytes, 0x7D24_C6B9)
        + struct.pack("!BBH4x", TCP_HEADER_BYTES // 4 << 4, _ACK, 502)
        + struct.pack("!4BII", 1, 1, 8, 10, 0x5E81_F342 + number // 8, 0x9B67_2DA8)
        + data
    )
    pseudo_header = both_addresses + struct.pack("!HH", TCP, len(segment))
    struct.pack_into("!H", segment, 16, _checksum(pseudo_header + segment))
    return rewritten(blank(both_addresses, number), TCP, len(segment)) + segment


def _checksum(data: bytes) -> int:
    # The one's complement sum of 16-bit words is the whole number modulo 0xffff.
    return -int.from_bytes(data + b"\0" * (len(data) % 2), "big") % 0xFFFF
