"""What every public function has in common."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from neurotrait.wording import learn_arguments, python_wording

if TYPE_CHECKING:
    from neurotrait.tables.result import ResultTable as ResultTable
else:  # the command line reads the annotations, and must not import pandas
    ResultTable = Any

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def command(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Have a function's errors name its arguments. The command line shows them with its flags."""
    learn_arguments(function)

    @wraps(function)
    def worded(*positional: _Arguments.args, **keywords: _Arguments.kwargs) -> _Result:
        by_position = dict(zip(signature(function).parameters, positional, strict=False))
        with python_wording(by_position | keywords):
            return function(*positional, **keywords)

    return worded
