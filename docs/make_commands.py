"""Write commands.md from the commands' signatures and docstrings."""

import inspect
import re
from pathlib import Path

from neurotrait.cli import COMMANDS
from neurotrait.options import flag_of

PAGE = Path(__file__).with_name("commands.md")
OPENING = """# Commands

Each is also a [Python function](api.md) with the same options.
`make_commands.py` writes this page from the text that `--help` shows.
"""
TABLE_HEAD = "\n| Option | Default | Meaning |\n|---|---|---|"


def text():
    """Return the whole page."""
    sections = [section(name, function) for name, function in COMMANDS.items()]
    return "\n".join([OPENING, *sections])


def section(name, function):
    """Return a command's heading, its summary and the table of its options."""
    summary, _, rest = inspect.getdoc(function).partition("Parameters\n----------\n")
    parameters, _, _ = rest.partition("Returns\n-------\n")
    meanings = dict(re.findall(r"(\w+)\n((?: {4}.*\n?)+)", parameters))
    lines = [f"## {name}\n", summary.strip(), TABLE_HEAD]
    for parameter in inspect.signature(function).parameters.values():
        meaning = " ".join(meanings[parameter.name].split())
        lines.append(f"| `{as_typed(parameter)}` | {shown_default(parameter)} | {meaning} |")
    return "\n".join(lines) + "\n"


def as_typed(parameter):
    """Return a parameter's flag, or its placeholder if it is given by position."""
    if parameter.kind is parameter.KEYWORD_ONLY:
        return flag_of(parameter.name)
    return parameter.name.upper()


def shown_default(parameter):
    """Return a parameter's default as the table shows it."""
    default = parameter.default
    if default is parameter.empty:
        return "required"
    if default is None or default is False:
        return ""
    if isinstance(default, tuple):
        return " ".join(map(str, default))
    return str(default)


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
