"""PETLINK's two streams: 32-bit words that name a bin, and 64-bit packets that name crystals."""

import numpy as np

from lowpet_data.listmode.records import RecordLayout, WordLayout

PROMPT_BIT = 1 << 30
ADDRESS_MASK = PROMPT_BIT - 1
TIME_TAG = 1 << 31
WORDS = WordLayout(
    np.dtype("<u4"),
    clock_bits=29,
    time_tags=range(TIME_TAG, TIME_TAG + (1 << 29)),
    prompts=range(PROMPT_BIT, TIME_TAG),
)
# Of a packet, read as one number. The top bits of its two words are always 0 and 1.
_FIRST_TOP, _SECOND_TOP, _TAG_BIT, _PROMPT_OR_LONG_TAG = 1 << 31, 1 << 63, 1 << 30, 1 << 62
_PAYLOAD = 0xFFFF << 32 | 0xFFFF


class _Packets(RecordLayout):
    """A short tag holds a 32-bit tag word, half in each of its words. A long one tells no time."""

    dtype, clock_bits = np.dtype("<u8"), WORDS.clock_bits

    def is_tag(self, records: np.ndarray) -> np.ndarray:
        return records.astype(np.uint32) >= _TAG_BIT

    def is_prompt(self, records: np.ndarray) -> np.ndarray:
        return records & (_TAG_BIT | _PROMPT_OR_LONG_TAG) == _PROMPT_OR_LONG_TAG

    def is_time(self, tags: np.ndarray) -> np.ndarray:
        return (tags & _PROMPT_OR_LONG_TAG == 0) & WORDS.is_time(_payload(tags))

    def ticks(self, time_tags: np.ndarray) -> np.ndarray:
        return WORDS.ticks(_payload(time_tags))

    def with_ticks(self, time_tags: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        words = WORDS.with_ticks(_payload(time_tags), ticks).astype(self.dtype)
        return time_tags & ~np.uint64(_PAYLOAD) | words >> 16 << 32 | words & 0xFFFF

    def is_in_step(self, records: np.ndarray) -> bool:
        return records.min() >= _SECOND_TOP and not np.bitwise_or.reduce(records) & _FIRST_TOP


def _payload(tags: np.ndarray) -> np.ndarray:
    return (tags >> 32 << 16 | tags & 0xFFFF).astype(np.uint32)


LAYOUTS = {32: WORDS, 64: _Packets()}
