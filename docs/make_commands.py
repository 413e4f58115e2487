"""Write commands.md from the commands' signatures and docstrings."""

import inspect
import re
from pathlib import Path

import neurotrait
from neurotrait.api.commands import STEPS

PAGE = Path(__file__).with_name("commands.md")
OPENING = """# Commands

Each is also a Python function with the same options, such as `neurotrait.fmri.study(...)`.
`make_commands.py` writes this page from the text that `--help` shows.
"""


def section(name, function):
    summary, _, parameters = inspect.getdoc(function).partition("Parameters\n----------\n")
    texts = dict(re.findall(r"(\w+)\n((?: {4}.*\n?)+)", parameters))
    lines = [f"## {name}\n", summary.strip(), "\n| Option | Default | Meaning |\n|---|---|---|"]
    for key, own in inspect.signature(function).parameters.items():
        option = f"--{key.replace('_', '-')}" if own.kind is own.KEYWORD_ONLY else key.upper()
        default = "required" if own.default is own.empty else own.default
        default = " ".join(map(str, default)) if isinstance(default, tuple) else default
        default = "" if default is None or default is False else default
        lines.append(f"| `{option}` | {default} | {' '.join(texts[key].split())} |")
    return "\n".join(lines) + "\n"


def text():
    commands = STEPS | {name: getattr(neurotrait, name) for name in ("run", "report", "demo")}
    return "\n".join([OPENING, *(section(*item) for item in commands.items())])


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
