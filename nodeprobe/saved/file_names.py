"""What the path of a saved file says about it."""

import re

COMPRESSED = r"\.(?:gz|bz2|xz|zst|zstd)"
TAR = rf"\.(?:tar(?:{COMPRESSED})?|tgz|tbz2?|txz|tzst)"
ARCHIVE = rf"(?:{TAR}|\.zip)"

_DESKTOP_FILE = re.compile(r"(?:^|/)(?:\._[^/]*|\.DS_Store|Thumbs\.db|desktop\.ini)$")
_LOGIN_RECORD = re.compile(r"(?:^|/)(?:lastlog|faillog|tallylog|[buw]tmp)(?:[-.][^/]*)?$")


def is_desktop_file(path: str) -> bool:
    """Whether macOS or Windows added it to a folder, as they do beside any files."""
    return bool(_DESKTOP_FILE.search(path))


def is_login_record(path: str) -> bool:
    """Every /var/log has these. They are binary, and say nothing of a join."""
    return bool(_LOGIN_RECORD.search(path))
