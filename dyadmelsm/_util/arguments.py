"""Holding a public call's arguments to its annotations, before any work is done."""

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Iterator, KeysView, Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache, wraps
from itertools import islice
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, ForwardRef, Literal, TypeAliasType, Union, get_args, get_origin

import numpy as np
import pandas as pd

from dyadmelsm._util.seeds import check_seed
from dyadmelsm.errors import NOUNS, REMEDIES, ArgumentError, suggestion

_DICTS = (Mapping, dict)
_LISTS = (Iterable, Collection, Sequence, list, set, frozenset, tuple)
_MOST_ITEMS = 100  # of a list or a dict that are looked at
_LONGEST_SHOWN = 60
_PLURALS = {str: "strings", int: "whole numbers", float: "numbers"}


def checks_arguments[T: Callable[..., Any]](public: T) -> T:
    """Decorates a function, or a class for its constructor and each of its own public methods.

    An argument that its annotation does not allow raises an `ArgumentError`. A single string is
    taken as a list of one. Annotations are read at the first call, so importing costs nothing.
    """
    if not isinstance(public, type):
        return _checking(public, public.__name__)
    for name, member in list(vars(public).items()):
        is_constructor = name == "__init__" and not is_dataclass(public)
        if name.startswith("_") and not is_constructor:
            continue
        if isinstance(member, classmethod):
            setattr(public, name, classmethod(_checking(member.__func__, name)))
        elif inspect.isfunction(member):
            setattr(public, name, _checking(member, public.__name__ if is_constructor else name))
    return public


def passed_on[T: Callable[..., Any]](function: T, call: str) -> T:
    """For a function that gets the ``**options`` of the public `call`, which its errors name."""
    return _checking(function, call)


def _checking(function: Any, call: str) -> Any:
    @wraps(function)
    def checked(*positional: Any, **named: Any) -> Any:
        signature, annotations = _read(function)
        bound = _bound(call, signature, positional, named)
        for name, value in bound.arguments.items():
            if name in annotations and value is not signature.parameters[name].default:
                bound.arguments[name] = _accepted(call, name, value, annotations[name])
        check_seed(bound.arguments.get("random_seed"))
        return function(*bound.args, **bound.kwargs)

    checked.checks_arguments = True  # type: ignore[attr-defined]
    return checked


@cache
def _read(function: Any) -> tuple[inspect.Signature, dict[str, Any]]:
    signature, annotations = inspect.signature(function), {}
    for name, parameter in signature.parameters.items():
        is_single = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        if is_single and parameter.annotation is not parameter.empty:
            annotations[name] = _evaluated(parameter.annotation, function.__globals__)
    return signature, annotations


class _Unimported:
    """Stands for a class that its module imports only for type checking. It is known by name."""


def _evaluated(annotation: Any, names: dict[str, Any]) -> Any:
    stand_ins: dict[str, type] = {}
    while isinstance(annotation, str):
        try:
            annotation = eval(annotation, names, stand_ins)
        except NameError as error:
            stand_ins[str(error.name)] = type(str(error.name), (_Unimported,), {})
        except (AttributeError, TypeError):
            return Any
    return annotation


def _bound(
    call: str, signature: inspect.Signature, positional: tuple, named: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*positional, **named)
    except TypeError as error:
        known = [name for name in signature.parameters if name not in ("self", "cls")]
        takes_any = any(x.kind is x.VAR_KEYWORD for x in signature.parameters.values())
        unknown = [name for name in named if name not in known and not takes_any]
        if unknown and known:
            problem = f'has no argument "{unknown[0]}". {suggestion(unknown[0], known)}'
        elif known:
            problem = f"takes {', '.join(known)}: {error}."
        else:
            problem = "takes no arguments."
        raise ArgumentError(f"{call}() {problem}") from None


def _accepted(call: str, name: str, value: Any, annotation: Any) -> Any:
    if _fits(value, annotation):
        return _plain(value, annotation)
    if isinstance(value, str) and _fits([value], annotation):
        return [value]
    wanted = list(dict.fromkeys(_in_words(each) for each in _options(annotation)))
    wanted = [each for each in wanted if each != "None"] or wanted
    choice = " or ".join(filter(None, [", ".join(wanted[:-1]), wanted[-1]]))
    problem = f"In {call}(), {name} must be {choice}, not {_shown(value)}."
    raise ArgumentError(" ".join([problem, *_remedies(value, annotation)[:1]]))


def _plain(value: Any, annotation: Any) -> Any:
    """NumPy's and pandas' objects as Python's own, unless they are asked for as they are."""
    if isinstance(value, np.integer | np.floating | np.bool_):
        return value.item()
    if not isinstance(value, np.ndarray | pd.Index | pd.Series | KeysView | Iterator):
        return value
    kinds = [get_origin(each) or each for each in _options(annotation) if _is_a(value, each)]
    if any(kind not in (*_DICTS, *_LISTS) for kind in kinds):
        return value
    if kinds[0] in _DICTS:
        return dict(value.items())  # type: ignore[union-attr]
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _options(annotation: Any) -> list[Any]:
    """The members of a union, with aliases opened."""
    if isinstance(annotation, TypeAliasType):
        try:
            return _options(annotation.__value__)
        except NameError:
            return [Any]
    if get_origin(annotation) in (Union, UnionType):
        return [option for each in get_args(annotation) for option in _options(each)]
    return [NoneType if annotation is None else annotation]


def _fits(value: Any, annotation: Any) -> bool:
    return any(_is_a(value, option) for option in _options(annotation))


def _is_a(value: Any, option: Any) -> bool:
    kind, inner = get_origin(option) or option, get_args(option)
    if kind is Literal:
        return any(isinstance(value, type(each)) and value == each for each in inner)
    if kind is Any or isinstance(kind, str | ForwardRef) or not isinstance(kind, type):
        return True
    if kind is bool:
        return isinstance(value, Integral | np.bool_) and value in (0, 1)
    if kind in (int, float):
        return isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if kind in _DICTS:
        return isinstance(value, Mapping | pd.Series) and _all_fit(dict(value).values(), inner[1:])
    if kind in _LISTS:
        return _is_list(value, inner, is_tuple=kind is tuple)
    if kind is pd.DataFrame:
        return isinstance(value, kind) or type(value).__module__.startswith("polars")
    if issubclass(kind, _Unimported):
        return kind.__name__ in _class_names(value)
    return isinstance(value, kind)


def _is_list(value: Any, inner: tuple, is_tuple: bool) -> bool:
    if isinstance(value, str | bytes | Mapping | pd.DataFrame) or not isinstance(value, Iterable):
        return False
    if not isinstance(value, Collection):
        return True  # looking into a generator would use it up
    if is_tuple and inner and inner[-1] is not ...:
        return len(value) == len(inner) and all(map(_fits, value, inner))
    return _all_fit(value, inner[:1])


def _all_fit(values: Iterable[Any], annotations: tuple) -> bool:
    return all(_fits(x, each) for each in annotations for x in islice(values, _MOST_ITEMS))


def _class_names(value: Any) -> list[str]:
    return [kind.__name__ for kind in type(value).__mro__]


def _in_words(option: Any) -> str:
    kind, inner = get_origin(option) or option, get_args(option)
    if kind is Literal:
        return " or ".join(map(_shown, inner))
    if kind is tuple and len(inner) == 2 and inner[1] is not ...:
        return "a pair (lower, upper)" if float in _options(inner[0]) else "a pair"
    if kind in (*_DICTS, *_LISTS):
        is_dict = kind in _DICTS
        items = _options(inner[is_dict])[0] if inner else Any
        name = getattr(get_origin(items) or items, "__name__", "")
        plural = _PLURALS.get(items) or (name in NOUNS and f"{NOUNS[name].removeprefix('a ')}s")
        return ("a dict" if is_dict else "a list") + (f" of {plural}" if plural else "")
    plain = {
        NoneType: "None",
        bool: "True or False",
        int: "a whole number",
        float: "a number",
        str: "a string",
        os.PathLike: "a path",
    }
    return plain.get(kind) or NOUNS.get(kind.__name__, f"a {kind.__name__}")


def _shown(value: Any) -> str:
    if noun := next((NOUNS[name] for name in _class_names(value) if name in NOUNS), ""):
        return noun
    if isinstance(value, str):
        text = f'"{value}"'
    elif isinstance(value, Real | NoneType):
        text = str(value)
    elif isinstance(value, list | tuple | dict):
        brackets = {list: "[]", tuple: "()"}.get(type(value), "{}")
        pairs = value.items() if isinstance(value, dict) else zip(value)
        items = (": ".join(map(_shown, pair)) for pair in islice(pairs, _MOST_ITEMS))
        text = f"{brackets[0]}{', '.join(items)}{brackets[1]}"
    else:
        return f"an object of type {type(value).__name__}"
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def _remedies(value: Any, annotation: Any) -> list[str]:
    """For the slips that are commonly made, also with the items of a list or a dict."""
    found = []
    for option in _options(annotation):
        kind, inner = get_origin(option) or option, get_args(option)
        wanted = getattr(kind, "__name__", "")
        found += [REMEDIES[x, wanted] for x in _class_names(value) if (x, wanted) in REMEDIES]
        if isinstance(value, str) and kind in (bool, int, float) and _reads_as(value, kind):
            found.append("Leave out the quotes.")
        if inner and isinstance(value, dict | list | tuple) and kind in (*_DICTS, *_LISTS):
            items = value.values() if isinstance(value, dict) else value
            of_items = inner[kind in _DICTS]
            wrong = (x for x in islice(items, _MOST_ITEMS) if not _fits(x, of_items))
            found += [remedy for x in wrong for remedy in _remedies(x, of_items)]
            if kind in _DICTS and not isinstance(value, dict):
                found += [remedy for x in value[:1] for remedy in _remedies(x, option)]
    return found


def _reads_as(text: str, kind: type) -> bool:
    if kind is bool:
        return text.lower() in ("true", "false")
    return text.lstrip("-").replace(".", "", 1).isdigit()
