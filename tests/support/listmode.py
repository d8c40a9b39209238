"""List-mode files written from the formats' descriptions, without lowpet's writers."""

import numpy as np

HEADER = """!INTERFILE:=
!originating system:=2008
%SMS-MI header name space:=PETLINK bin address
name of data file := {name}
%study date (yyyy:mm:dd):=2024:03:01
%study time (hh:mm:ss GMT+00:00):=00:10:00
isotope name:=F-18
tracer activity at time of injection (Bq):=4.65e+007
%tracer injection date (yyyy:mm:dd):=2024:02:29
%tracer injection time (hh:mm:ss GMT+00:00):=23:30:00
start horizontal bed position (mm):=-12.5
number of rings:=4
image duration (sec):={seconds}
%total listmode word counts:={words}
%LM event and tag words format (bits):=32
%number of projections:=9
%number of views:=8
%comment:=kept as it is
"""
TIME, PROMPT, GATE = 0b100 << 29, 1 << 30, 0b1110 << 28


def numbered_words(ms=100, per_ms=50):
    """A time tag for each ms. Event n has address n, so its ms is n // per_ms."""
    events = np.arange(ms * per_ms, dtype=np.uint32).reshape(ms, per_ms)
    events[:, per_ms // 5 :] |= PROMPT
    words = np.column_stack([TIME + np.arange(ms), events]).astype("<u4").ravel()
    return np.insert(words, len(words) // 2, GATE + 7)


def petlink(folder, words=None, *, name="scan.l", seconds=0.1, edit=lambda text: text):
    words = numbered_words() if words is None else words
    words.tofile(folder / name)
    header = folder / f"{name}.hdr"
    header.write_bytes(edit(HEADER.format(name=name, seconds=seconds, words=len(words))).encode())
    return header


def addresses(path):
    words = np.fromfile(path, "<u4")
    return words[words < 1 << 31] % PROMPT


def safir(path, records):
    path.write_bytes(b"MUPET CListModeData\0junk-follows" + np.array(records, "<u8").tobytes())
    return path


def safir_event(a, b, delayed=False):
    """Each side is (ring, detector, layer)."""
    return a[0] | b[0] << 8 | a[1] << 16 | b[1] << 32 | a[2] << 48 | b[2] << 52 | delayed << 62


def safir_time(ms):
    return 1 << 63 | ms
