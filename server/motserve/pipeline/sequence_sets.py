"""Reading a video's sequence parameter sets, which say how much memory its decoder will take before it takes any.

The fields are those of H.264 section 7.3.2.1.1 and H.265 section 7.3.2.2.1, up to the ones that we need.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from motserve_client.video.codecs import SEQUENCE_SETS, is_annex_b, nal_units

MAX_SET_BYTES = 4096
MAX_REFERENCES = 16
MAX_IDS = 32
SAMPLES_A_PIXEL = (1, 1.5, 2, 3)  # By `chroma_format_idc`: grey, 4:2:0, 4:2:2 and 4:4:4.
H264_HIGH_PROFILES = {44, 83, 86, 100, 110, 118, 122, 128, 138, 144, 244}
MACROBLOCK = 16


class SequenceSet(NamedTuple):
    """The size is the coded one, before any cropping."""

    id: int
    width: int
    height: int
    bytes_a_pixel: float
    references: int
    """How many pictures the decoder keeps for later ones to refer to."""

    @property
    def picture_bytes(self) -> int:
        return int(self.width * self.height * self.bytes_a_pixel)


def sets_in_packet(codec: str, configuration: bytes, data: bytes) -> list[SequenceSet]:
    """Those that can be read."""
    return _read_all(
        codec, (unit for kind, unit in nal_units(codec, configuration, data) if kind == SEQUENCE_SETS[codec])
    )


def sets_in_configuration(codec: str, configuration: bytes) -> list[SequenceSet]:
    """Likewise, of an avcC or hvcC record or of Annex B."""
    if is_annex_b(configuration):
        return sets_in_packet(codec, b"", configuration)
    return _read_all(codec, _sets_in_record(codec, memoryview(configuration)))


def _sets_in_record(codec: str, record: memoryview) -> Iterator[memoryview]:
    """An avcC record starts with one list of sequence sets, and an hvcC record has a list for each type of unit."""
    at, lists = (6, 1) if codec == "h264" else (23, int.from_bytes(record[22:23]))
    for _ in range(lists):
        if codec == "h264":
            kind, count = SEQUENCE_SETS[codec], int.from_bytes(record[5:6]) & 31
        else:
            kind, count, at = int.from_bytes(record[at : at + 1]) & 63, int.from_bytes(record[at + 1 : at + 3]), at + 3
        for _ in range(min(count, 2 * MAX_IDS)):
            start = at + 2
            at = start + int.from_bytes(record[at:start])
            if kind == SEQUENCE_SETS[codec]:
                yield record[start:at]


def _read_all(codec: str, units: Iterator[memoryview]) -> list[SequenceSet]:
    found = []
    for _, unit in zip(range(MAX_IDS), units, strict=False):
        with contextlib.suppress(ValueError, IndexError):  # FFmpeg refuses it too.
            found.append(_read_h264(_Bits(unit[1:])) if codec == "h264" else _read_h265(_Bits(unit[2:])))
    return [each for each in found if each.id < MAX_IDS and each.references <= MAX_REFERENCES]


class _Bits:
    """Reading past the end raises ValueError."""

    def __init__(self, unit: memoryview) -> None:
        data = bytes(unit[:MAX_SET_BYTES]).replace(b"\0\0\3", b"\0\0")  # The 3 only breaks up a start code.
        self._bits, self._at = f"{int.from_bytes(data):0{8 * len(data)}b}", 0

    def take(self, count: int) -> int:
        self._at += count
        return int(self._bits[self._at - count : self._at], 2)

    def number(self) -> int:
        """An Exp-Golomb code."""
        return self.take(2 * (self._bits.index("1", self._at, self._at + 33) - self._at) + 1) - 1

    def skip_numbers(self, count: int) -> None:
        for _ in range(count):
            self.number()


def _bytes_a_pixel(chroma_format: int, extra_bits: int) -> float:
    return SAMPLES_A_PIXEL[chroma_format] * (2 if extra_bits else 1)


def _read_h264(bits: _Bits) -> SequenceSet:
    profile, identifier, chroma_format, extra_bits = bits.take(24) >> 16, bits.number(), 1, 0
    if profile in H264_HIGH_PROFILES:
        if (chroma_format := bits.number()) == 3:
            bits.take(1)  # separate_colour_plane_flag
        extra_bits = bits.number() + bits.number()
        if bits.take(2) & 1:  # seq_scaling_matrix_present_flag
            for index in range(12 if chroma_format == 3 else 8):
                if bits.take(1):
                    _skip_scaling_list(bits, 16 if index < 6 else 64)
    bits.number()  # log2_max_frame_num_minus4
    if (order_type := bits.number()) == 0:
        bits.number()
    elif order_type == 1:
        bits.take(1)
        bits.skip_numbers(2)
        bits.skip_numbers(bits.number())
    references, _allows_gaps, columns, rows = bits.number(), bits.take(1), bits.number() + 1, bits.number() + 1
    rows *= 1 if bits.take(1) else 2  # Unless frame_mbs_only_flag is set, they are a field's.
    size = _bytes_a_pixel(max(chroma_format, 1), extra_bits)  # FFmpeg gives grey pictures colour planes.
    return SequenceSet(identifier, columns * MACROBLOCK, rows * MACROBLOCK, size, references)


def _skip_scaling_list(bits: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        code = bits.number()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:  # The rest repeat the last.
            return


def _read_h265(bits: _Bits) -> SequenceSet:
    sub_layers = bits.take(8) >> 1 & 7
    bits.take(96)  # The general profile, tier and level.
    present = [bits.take(2) for _ in range(8 if sub_layers else 0)][:sub_layers]
    for flags in filter(None, present):
        bits.take((88 if flags & 2 else 0) + (8 if flags & 1 else 0))
    identifier = bits.number()
    if (chroma_format := bits.number()) == 3:
        bits.take(1)  # separate_colour_plane_flag
    width, height = bits.number(), bits.number()
    bits.skip_numbers(4 if bits.take(1) else 0)  # The conformance window.
    extra_bits = bits.number() + bits.number()
    bits.number()  # log2_max_pic_order_cnt_lsb_minus4
    bits.skip_numbers(3 * sub_layers if bits.take(1) else 0)  # Only the highest sub-layer counts.
    return SequenceSet(identifier, width, height, _bytes_a_pixel(chroma_format, extra_bits), bits.number())
