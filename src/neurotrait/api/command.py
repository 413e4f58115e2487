"""What every public function has in common."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from neurotrait.wording import python_wording

if TYPE_CHECKING:
    from neurotrait.tables.result import ResultTable as ResultTable
else:  # the command line reads the annotations, and must not import pandas
    ResultTable = Any

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def command(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Have a function's errors name its arguments. The command line shows them with its flags."""

    @wraps(function)
    def worded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        given = signature(function).bind(*arguments, **options)
        given.apply_defaults()
        with python_wording(given.arguments):
            return function(*arguments, **options)

    return worded
