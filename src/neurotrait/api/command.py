"""What every public function has in common."""

from collections.abc import Callable
from functools import wraps
from inspect import signature
from typing import Any, Literal, ParamSpec, TypeVar, get_args, get_origin

from neurotrait.errors import InputError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def checks_choices(command: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a command refuse, in Python too, a value that is not among an option's choices."""
    choices = {
        name: allowed
        for name, parameter in signature(command).parameters.items()
        if (allowed := _choices(parameter.annotation))
    }

    @wraps(command)
    def checked(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Result:
        for name, value in options.items():
            if name in choices and value not in choices[name]:
                allowed = ", ".join(repr(choice) for choice in choices[name])
                raise InputError(f"{name}={value!r} is not a choice. Give one of {allowed}.")
        return command(*arguments, **options)

    return checked


def _choices(annotation: Any) -> tuple[Any, ...]:
    """Return the values that an annotation allows, or nothing if it does not list them."""
    if annotation is bool:  # the text "no" would count as true
        return True, False, None
    if get_origin(annotation) is Literal:
        return get_args(annotation)
    match get_args(annotation):
        case (listed, other) if other is type(None) and _choices(listed):
            return *_choices(listed), None
    return ()
