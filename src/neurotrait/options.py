"""The types of options, and their checks, which Python, the command line and plans share."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Literal,
    Self,
    TypeAlias,
    Union,
    get_args,
    get_origin,
    get_type_hints,
)

from cyclopts import Parameter

from neurotrait.errors import InputError, check_range, shorten

PARAMETER = Parameter(negative=(), name_transform=lambda name: name.replace("_", "-"))
"""How arguments become flags: `--C` keeps its capital, and no switch gets a `--no-` twin."""
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
"""The environment in which the numerical libraries start no threads."""
MARGIN = 0.1
"""The largest gap between subgroups that counts as no difference, unless the user sets one."""

PathLike = str | os.PathLike
Columns = Annotated[Sequence[str], Parameter(consume_multiple=True)]

# The command line is derived from the annotations at run time. It can give only paths and text,
# and must not import pandas or NumPy, so only type checkers see what else Python may pass.
if TYPE_CHECKING:
    import mne
    import nibabel as nib
    import numpy as np
    import pandas as pd

    Table: TypeAlias = PathLike | pd.DataFrame
    Tables: TypeAlias = Table | Sequence[Table]
    Codes: TypeAlias = Sequence[str] | Mapping[str, Mapping[Any, str | None]]
    _Scan: TypeAlias = np.ndarray | pd.DataFrame | nib.dataobj_images.DataobjImage
    Scans: TypeAlias = PathLike | Mapping[Any, _Scan | Sequence[_Scan]]
    Recordings: TypeAlias = PathLike | Mapping[Any, mne.io.BaseRaw | Sequence[mne.io.BaseRaw]]
else:
    Table = Scans = Recordings = PathLike
    Tables = Sequence[PathLike]
    Codes = Sequence[str]


@dataclass(frozen=True)
class Between:
    """The range of an option's numbers, ends included: `Annotated[int, Between(2, 10)]`."""

    low: float
    high: float


Seed = Annotated[int, Between(0, 2**32 - 1)]
Jobs = Annotated[int, Between(1, 1024)] | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base of every command's options, which are checked against their annotations.

    Each value is also brought to its annotated type. So the command line, Python and a plan give
    equal options: one value becomes a tuple of one, text a `Path`, and a NumPy number a plain one.
    A subclass adds any further checks in its own `__post_init__`.
    """

    def __post_init__(self) -> None:
        annotations = get_type_hints(type(self), include_extras=True)
        for field in fields(self):
            given = getattr(self, field.name)
            value = _checked(flag_of(field.name), given, annotations[field.name])
            object.__setattr__(self, field.name, value)

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Take each field from a command's arguments, which may hold others too.

        A field that the command does not offer keeps its default.
        """
        offered = [field.name for field in fields(cls) if field.name in arguments]
        return cls(**{name: arguments[name] for name in offered})


def flag_of(name: str) -> str:
    """Return the command line's spelling of an argument's name."""
    return "--" + name.replace("_", "-")


def _checked(flag: str, value: Any, annotation: Any) -> Any:
    """Return a value as the type that `annotation` names, or refuse it."""
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if origin in (Union, UnionType):
        return _checked_union(flag, value, parts)
    if origin is Annotated:
        return _checked_with_rules(flag, value, *parts)
    if origin is tuple:
        return _checked_tuple(flag, several(value), parts)
    if origin is Literal:
        return _checked_choice(flag, value, parts)
    if annotation is bool:
        return _checked_switch(flag, value)
    if annotation in (int, float):
        return _checked_number(flag, value, annotation)
    if annotation is str:
        return _checked_text(flag, value)
    if annotation is Path:
        return _checked_path(flag, value)
    return value


def _checked_union(flag: str, value: Any, types: tuple[Any, ...]) -> Any:
    if value is None and NoneType in types:
        return None
    others = [kind for kind in types if kind is not NoneType]
    if len(others) > 1:  # whatever reads a table or a recording checks it, in any of its forms
        return value
    return _checked(flag, value, others[0])


def _checked_with_rules(flag: str, value: Any, annotation: Any, *rules: Any) -> Any:
    value = _checked(flag, value, annotation)
    for rule in rules:
        if isinstance(rule, Between):
            check_range(flag, value, rule.low, rule.high)
    return value


def _checked_tuple(flag: str, values: list[Any], types: tuple[Any, ...]) -> tuple[Any, ...]:
    if types[-1] is Ellipsis:
        return tuple(_checked(flag, value, types[0]) for value in values)
    if len(values) != len(types):
        raise InputError(f"{flag} takes {len(types)} values, but has {_shown(values)}.")
    return tuple(_checked(flag, value, kind) for value, kind in zip(values, types, strict=True))


def _checked_choice(flag: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if not isinstance(value, Hashable) or value not in choices:
        allowed = ", ".join(map(repr, choices))
        raise InputError(f"{flag} must be one of {allowed}, but is {_shown(value)}.")
    return choices[choices.index(value)]  # in its own type: 19, and not 19.0


def _checked_switch(flag: str, value: Any) -> bool:
    """Refuse text above all, as "no" would count as true."""
    if value is None:
        return False
    return _checked_choice(flag, value, (True, False))


def _checked_number(flag: str, value: Any, number_type: type) -> Any:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise InputError(f"{flag} must be a number, but is {_shown(value)}.")
    if number_type is int and not isinstance(value, Integral) and not float(value).is_integer():
        raise InputError(f"{flag} must be a whole number, but is {value}.")
    return number_type(value)


def _checked_text(flag: str, value: Any) -> str:
    """Also take a path, or a cell of a data frame, such as the class 1 or True."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    is_numpy_scalar = getattr(value, "shape", None) == ()
    if not isinstance(value, str | Real) and not is_numpy_scalar:
        raise InputError(f"{flag} must be text, but is {_shown(value)}.")
    return str(value)


def _checked_path(flag: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{flag} must be a path, but is {_shown(value)}.")
    return Path(value)


def _shown(value: Any) -> str:
    return shorten(repr(value))


def lazy(package: str, **modules: str) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, for names whose modules take seconds to import."""

    def find(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{modules[name]}"), name)

    return find


def several(value: Any) -> list[Any]:
    """Accept one value where an option takes several. Text and a data frame are one value."""
    is_data_frame = hasattr(value, "columns")
    if isinstance(value, str) or is_data_frame or not isinstance(value, Iterable):
        return [value]
    return list(value)
