"""Rules a text out of a flood of output, in half the time that Python takes to search it."""

from __future__ import annotations

import ctypes
import sys

WORTH_SIFTING = 16 << 10  # bytes in one piece
_WORD, _PAGE = ctypes.sizeof(ctypes.c_wchar), 4096
_wmemchr = ctypes.CDLL(None).wmemchr
_wmemchr.argtypes, _wmemchr.restype = [ctypes.c_void_p, ctypes.c_uint32, ctypes.c_size_t], ctypes.c_void_p


class Sieve:
    def __init__(self) -> None:
        # Kept from piece to piece, because the C library would give so large a block back to the kernel each time.
        self._room: ctypes.Array[ctypes.c_char] | None = None

    def may_hold(self, piece: bytes, text: bytes) -> bool:
        """Says whether the piece must be searched: it is small, or has the text's first bytes and its first word."""
        if len(piece) < WORTH_SIFTING:
            return True
        return all(byte in piece for byte in text[:8]) and (len(text) < _WORD or self._has_word(piece, text[:_WORD]))

    def _has_word(self, piece: bytes, word: bytes) -> bool:
        """Looks for the word with `wmemchr`. That compares only aligned words, so it also gets shifted copies."""
        if self._room is None or len(self._room) < len(piece) + _PAGE:
            self._room = ctypes.create_string_buffer(2 * len(piece))
        source, room = ctypes.cast(ctypes.c_char_p(piece), ctypes.c_void_p).value or 0, ctypes.addressof(self._room)
        # Some AMD processors copy ten times slower to nearly the same place in another page.
        copy = room + (source + _PAGE // 2 - room) % _PAGE
        wanted = int.from_bytes(word, sys.byteorder)
        for shift in range(_WORD):
            size = len(piece) - shift
            if _wmemchr(ctypes.memmove(copy, source + shift, size) if shift else source, wanted, size // _WORD):
                return True
        return False
