"""Rewording an error for Python callers, who write `folds=3` where a command has `--folds 3`.

Every message is written once, with the command line's flags. Only the flags of neurotrait's own
commands are reworded, so another program's, or a column called `--age`, stays as it is.

The words after a flag are taken for its value, up to the end of the clause or a word of `PROSE`.
So a message that goes on from a flag with any other word needs that word added there.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from neurotrait.errors import InputError, shorten

PROSE = (
    "a", "and", "cannot", "cohort", "column", "columns", "compares", "does", "excludes", "exists",
    "failed", "for", "gives", "has", "if", "is", "leaves", "matches", "mends", "must", "need",
    "needs", "no", "on", "or", "out", "requires", "says", "specified", "table", "takes", "that",
    "to", "was", "whose", "would",
)  # fmt: skip
"""The words with which messages go on after a flag or its value."""

_ARGUMENTS: set[str] = set()
_SWITCHES: set[str] = set()

# These patterns stay text, as compiling them would slow the start of every command.
_FLAG = r"(?<![^\s(])--(?P<name>[A-Za-z]+(?:-[A-Za-z]+)*)(?![\w/=-]|\.\w)"
_COMMAND = r"`(?P<group>fmri|eeg) (?P<name>[a-z]+)(?: (?P<flags>--[^`]+))?`"
_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]\d+)?|nan|-?inf"

_END = r"(?=[.,:;)]*(?:\s|$))"
"""Looks ahead for the end of a word, which may have punctuation after it."""
_WORD = rf"(?!--|\(|(?:{'|'.join(PROSE)}){_END})\S*?[^\s.,:;)]{_END}"
"""One word of a value: not a flag, an opening bracket or a word of `PROSE`."""
_WORDS = rf"{_WORD}(?: {_WORD})*"
_VALUES = (
    rf" '(?P<value>[^']+)'{_END}",  # --select 'file=*.csv'
    rf" (?P<value>{_WORDS}(?:, {_WORDS})*)(?=: )",  # --models svm, ridge: give ...
    rf" (?P<value>{_WORDS})",  # --score-for healthy control
)
_CONDITION = rf" (?P<value>(?={_WORD})(?:(?!--|[.,:] )[^=])*[^\s=]=\S*?[^\s.,:;)]){_END}"
"""Anything in this clause up to an equals sign, and one word more: --where Age (years)=VALUE"""

_TAKE_PAIRS = ("band", "crop")
_TAKE_CONDITIONS = ("where", "test_where", "codes")
_EXPLAINED_BY_FLAG = ("--select", "--id-column")
"""Answers to a question about the user's files, which the docs explain under these names."""
_NAMELESS_TABLE = " the data frame"
_PROSE_AS_VALUE = {"time_axis": ["columns"]}


def learn_arguments(command: Callable[..., Any]) -> None:
    """Note a command's arguments. Any message may name them, even one of another command."""
    for name, annotation in command.__annotations__.items():
        _ARGUMENTS.add(name)
        if annotation is bool:
            _SWITCHES.add(name)


@contextmanager
def python_wording(given: Mapping[str, Any]) -> Iterator[None]:
    """Have any `InputError` name arguments instead of flags. `given` holds the caller's arguments.

    In nested calls, such as a plan and its step, only the innermost rewords the error.
    """
    try:
        yield
    except InputError as error:
        if not error.is_reworded:
            message = error.for_command_line
            error.reword(in_python(message, given) + _what_to_look_up(message, given))
        raise


def in_python(message: str, given: Mapping[str, Any]) -> str:
    """Write each flag, with its value if one follows, and each command as Python does."""

    def as_function(command: re.Match[str]) -> str:
        function = f"{command['group']}.{command['name']}"
        if command["flags"]:
            return f"`{function}({in_python(command['flags'], {})})`"
        return f"`{function}`"

    message = re.sub(_COMMAND, as_function, message)
    reworded = ""
    position = 0
    for flag in _our_flags(message, given):
        if flag.start() < position:  # it lies in the last flag's value
            continue
        between = message[position : flag.start()]
        if position > 0 and between == " ":  # as in --C 1 --gamma scale
            between = ", "
        name = flag["name"].replace("-", "_")
        argument, length = _argument(name, message[flag.end() :], given.get(name))
        reworded += between + argument
        position = flag.end() + length
    return reworded + message[position:]


def _what_to_look_up(message: str, given: Mapping[str, Any]) -> str:
    """Return a sentence to add if the message asks for an argument that the caller has not used."""
    for flag in _our_flags(message, given):
        if flag[0] in _EXPLAINED_BY_FLAG and not given.get(flag["name"].replace("-", "_")):
            return f" The docs explain this argument as {flag[0]}."
    return ""


def _our_flags(message: str, given: Mapping[str, Any]) -> Iterator[re.Match[str]]:
    """Find the flags that stand for arguments, and are not part of what the caller wrote."""
    quoted = []
    for argument in given.values():
        for text in _texts(argument):
            if "--" in text:
                quoted += [range(*quote.span()) for quote in re.finditer(re.escape(text), message)]
    for flag in re.finditer(_FLAG, message):
        is_argument = flag["name"].replace("-", "_") in _ARGUMENTS
        is_mistyped_in_plan = message[: flag.start()].endswith("Unknown option: ")
        is_quoted = any(flag.start() in span for span in quoted)
        if (is_argument or is_mistyped_in_plan) and not is_quoted:
            yield flag


def _argument(name: str, following: str, given: Any) -> tuple[str, int]:
    """Return the argument, and how many of the `following` characters were its value."""
    if following.startswith(_NAMELESS_TABLE):
        return f"`{name}`", len(_NAMELESS_TABLE)
    texts = [*_texts(given), *_PROSE_AS_VALUE.get(name, [])]
    known = _longest(following, [rf" (?P<value>{re.escape(text)}){_END}" for text in texts])
    guessed = _longest(following, [*_VALUES, _CONDITION] if name in _TAKE_CONDITIONS else _VALUES)
    if known and (guessed is None or known.end() >= guessed.end()):
        return f"{name}={known['value']!r}", known.end()
    if guessed:
        return f"{name}={_literal(name, guessed['value'])}", guessed.end()
    if _means_true(name, following, given):
        return f"{name}=True", 0
    return f"`{name}`", 0


def _means_true(name: str, following: str, given: Any) -> bool:
    """Whether a flag without a value is a switch that is on, and not just an argument's name."""
    takes_text_here = isinstance(given, str)  # a study's drop_shared does, but not predict's
    return name in _SWITCHES and not takes_text_here and not following.startswith(" must ")


def _longest(text: str, patterns: Iterable[str]) -> re.Match[str] | None:
    """Return the longest match at the start of a text, or of equals the first."""
    matches = [re.match(pattern, text) for pattern in patterns]
    return max((match for match in matches if match), key=re.Match.end, default=None)


def _literal(name: str, value: str) -> str:
    """Write a value from the command line as a number, a pair of numbers or a string."""
    if name in _TAKE_PAIRS:
        return f"({value.replace(' ', ', ')})"
    if re.fullmatch(_NUMBER, value):
        return value
    return repr(value)


def _texts(argument: Any) -> list[str]:
    """Return an argument's texts and paths, in each form in which a message may show them."""
    values = argument if isinstance(argument, list | tuple) else [argument]
    texts = []
    for value in values:
        if isinstance(value, str | os.PathLike):
            text = os.fspath(value)
            texts += [text, shorten(text), str(Path(text))]
    return texts
