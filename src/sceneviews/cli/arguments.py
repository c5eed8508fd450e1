"""From what a user types to the overrides that Hydra gets."""

import os
import re

PATH_KEY = re.compile(
    r"output_dir|cache_dir|dataset\.(path|root|lists)|features\d?\.(weights|name)|views\.impulse_responses"
)
_TEXT_KEY = re.compile(r"dataset\.columns\.\w+|views\.group|fusion\.view|adapt|splits\.(leave_out|keep_together)")
_PLAIN = re.compile(r"[\w./,-]*|(['\"]).*\1|.*\$\{.*", re.ASCII)


def prepared(arguments: list[str]) -> list[str]:
    """Hydra's grammar rejects accents, brackets and more in a bare value, and paths and column names have them."""
    result = []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        awkward = not _PLAIN.fullmatch(value) or ("," in value and (os.path.exists(value) or key.endswith("_dir")))
        if equals and awkward and (PATH_KEY.fullmatch(key) or _TEXT_KEY.fullmatch(key)):
            escaped = re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + "\\'" * bool(found[2]), value)
            argument = f"{key}='{escaped}'"
        result.append(argument)
    return result
