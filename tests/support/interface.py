"""What the program offers, read from its help."""

import functools
import re

from support.packages import output_of
from support.tranche import BINARY


@functools.cache
def flags_by_verb(verb=""):
    """Such as {"": {"--version", ...}, "token create": {"--admin", ...}}."""
    options, _, verbs = output_of(BINARY, *verb.split(), "--help").partition("\nSubcommands:\n")
    found = {verb: {name for names in re.findall(r"^  (-\S+)", options, re.M) for name in names.split(",")}}
    for inner in re.findall(r"^  (\w+)", verbs, re.M):
        found |= flags_by_verb(f"{verb} {inner}".strip())
    return found
