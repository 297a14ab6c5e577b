"""Lists and counts as they read in a sentence."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 scene" or "3 scenes"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def joined(words: Iterable[str], conjunction: str = "and") -> str:
    """One or more words as a phrase, such as "age, sex and site"."""
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last
