"""Decodes text files that were saved on any system."""

import codecs
import json


def _decode_as_cp1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("cp1252", _decode_as_cp1252)


def decoder_for(head: bytes) -> codecs.IncrementalDecoder:
    """Returns a decoder, which never fails, for a file that starts with `head`.

    A log may mix UTF-8 with Windows-1252, so that is decided byte by byte.
    """
    # Its detection holds for any text that starts with a BOM or a Latin character.
    encoding = json.detect_encoding(head)
    errors = "cp1252" if encoding.startswith("utf-8") else "replace"
    return codecs.getincrementaldecoder(encoding)(errors)
