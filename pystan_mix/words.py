"""Small pieces of English that messages share."""


def counted(count: int, noun: str) -> str:
    """Return "1 chain" or "1,000 chains"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
