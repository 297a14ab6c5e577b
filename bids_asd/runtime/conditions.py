"""The conditions of --where, such as `age<18`. They are parsed, and never run as code."""

import re
from typing import NamedTuple

_CONDITION = re.compile(r"(?P<column>[^<>=!]+)(?P<operator><=|>=|!=|==|<|>|=)(?P<value>[^<>=!]+)")
_TYPOGRAPHY = str.maketrans(
    {"\N{LESS-THAN OR EQUAL TO}": "<=", "\N{GREATER-THAN OR EQUAL TO}": ">=", "\N{MINUS SIGN}": "-"}
)


class Condition(NamedTuple):
    """A `column`, one of the `operator`s `<`, `<=`, `>`, `>=`, `=` and `!=`, and the `value` as it was typed."""

    column: str
    operator: str
    value: str

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Read one condition, or raise a `ValueError` that shows how to write it."""
        found = _CONDITION.fullmatch(text.translate(_TYPOGRAPHY))
        column, value = (found[part].strip().strip("'\"") if found else "" for part in ("column", "value"))
        if not found or not column or not value:
            raise ValueError(f"{text!r} is not one condition such as sex=M or 'age<18'; a shell needs the quotes")
        return cls(column, "=" if found["operator"] == "==" else found["operator"], value)

    def __str__(self) -> str:
        return "".join(self)
