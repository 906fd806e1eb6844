"""Sizes as people type them."""

import re

from rngbench_game.errors import UsageError

_SIZE = re.compile(r"(\d{1,15}(?:\.\d+)?) ?(?:([kmgt])i?)?b?", re.IGNORECASE | re.ASCII)


def parse_size(text: str) -> int:
    """Bytes. As in Docker, every unit is binary: 1g, 1GB and 1 GiB are the same."""
    if not (match := _SIZE.fullmatch(text.strip())):
        raise UsageError(f"{text!r:.40} is not a size. Write it like 512m or 4g.")
    return round(float(match[1]) * (1 << 10 * " kmgt".index((match[2] or " ").lower())))
