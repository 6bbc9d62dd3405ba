"""The parameters of a task, less `context`, and templates over them such as "shop:{shop_id}"."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from string import Formatter
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format

    # Annotations are evaluated late there, and may name what only a type checker imports.
    _SIGNATURE_OPTIONS = {"annotation_format": Format.STRING}
else:
    _SIGNATURE_OPTIONS: dict[str, Any] = {}

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def _receiver_of(func: Callable[..., Any]) -> Callable[..., Any]:
    """Look through each wrapper that is known to hand on its arguments untouched."""
    found: Callable[..., Any] = inspect.unwrap(func, stop=lambda one: not _only_forwards(one))
    return found


def _only_forwards(wrapper: Any) -> bool:
    """Say whether `*args` and `**kwargs` are all it takes, and go only to the wrapped function.

    A signature cannot tell this wrapper from one that adds an argument, so its source is read.
    """
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(wrapper.__code__))).body
        enclosed = inspect.getclosurevars(wrapper).nonlocals
    except (AttributeError, OSError, SyntaxError, TypeError, ValueError):
        return False
    if not isinstance(definition, ast.FunctionDef | ast.AsyncFunctionDef):
        return False
    taken = definition.args
    if taken.posonlyargs or taken.args or taken.kwonlyargs or not (taken.vararg and taken.kwarg):
        return False
    args, kwargs = taken.vararg.arg, taken.kwarg.arg
    forwarding = {
        f"{name}(*{args}, **{kwargs})"
        for name, value in enclosed.items()
        if value is wrapper.__wrapped__
    }
    nodes = list(ast.walk(definition))
    calls = sum(isinstance(one, ast.Call) and ast.unparse(one) in forwarding for one in nodes)
    uses = sum(isinstance(one, ast.Name) and one.id in (args, kwargs) for one in nodes)
    return calls > 0 and uses == 2 * calls


def signature_of(func: Callable[..., Any], *, follow_wrapped: bool = True) -> inspect.Signature:
    """`inspect.signature`, without evaluating the annotations."""
    return inspect.signature(func, follow_wrapped=follow_wrapped, **_SIGNATURE_OPTIONS)


def _signature(func: Callable[..., Any], takes_context: bool, *, inner: bool) -> inspect.Signature:
    signature = signature_of(func, follow_wrapped=inner)
    parameters = list(signature.parameters.values())
    has_context = takes_context and parameters and parameters[0].kind in _POSITIONAL
    return signature.replace(parameters=parameters[1:] if has_context else parameters)


class Parameters:
    """A decorator may supply or consume arguments, so its signature decides whether a call fits.

    If it takes *args, the function that it wraps gives them their names.
    """

    def __init__(self, func: Callable[..., Any], takes_context: bool) -> None:
        func = _receiver_of(func)
        self._called = _signature(func, takes_context, inner=False)
        outer = self._called.parameters.values()
        forwards = any(one.kind is one.VAR_POSITIONAL for one in outer)
        self._signature = _signature(func, takes_context, inner=True) if forwards else self._called
        self._all = list(self._signature.parameters.values())
        variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        self._consumed = [
            one
            for one in outer
            if one.kind not in variadic and one.name not in self._signature.parameters
        ]
        named = [*self._all, *self._consumed]
        self.names = [one.name for one in named if one.kind is not one.VAR_KEYWORD]
        self.takes_any_name = any(one.kind is one.VAR_KEYWORD for one in outer)
        # Only the shape of a call decides whether it fits, and a task sees few shapes.
        self.signature_error = lru_cache(maxsize=256)(self._signature_error)

    def _signature_error(self, positional: int, *keywords: str) -> str | None:
        try:
            self._called.bind(*[None] * positional, **dict.fromkeys(keywords))
        except TypeError as error:
            return str(error)
        return None

    def by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """Each argument under its parameter's name, however it was passed, with the defaults."""
        return {**kwargs, **self.bind(args, kwargs).arguments}

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError:
            bound = self._bind_decorated(args, kwargs) or self._called.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def _bind_decorated(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> inspect.BoundArguments | None:
        """Name the arguments of a call that a decorator changes, if their places are certain."""
        if self._signature is self._called:
            return None
        parameters = self.listed()
        try:
            if not any(one.kind is one.VAR_KEYWORD for one in parameters):
                parameters.append(inspect.Parameter("_others", inspect.Parameter.VAR_KEYWORD))
            bound = inspect.Signature(parameters).bind_partial(*args, **kwargs)
        except (TypeError, ValueError):
            return None
        # The decorator may put a missing argument before the others, or after them.
        needed = (one for one in parameters if one.kind in _POSITIONAL and one.default is one.empty)
        return None if args and any(one.name not in bound.arguments for one in needed) else bound

    def called_with(self) -> list[inspect.Parameter]:
        """The parameters that decide whether a call fits."""
        return list(self._called.parameters.values())

    def listed(self) -> list[inspect.Parameter]:
        """Each parameter that a caller can give a value, in order."""
        return sorted([*self._consumed, *self._all], key=lambda one: one.kind)

    def name_at(self, index: int) -> str:
        if index < len(self._all) and self._all[index].kind in _POSITIONAL:
            return repr(self._all[index].name)
        return f"number {index + 1}"


parameters_of = lru_cache(maxsize=4096)(Parameters)


def _takes_item(item: object, /) -> None: ...


class ItemParameters(Parameters):
    """A job of a chunked task has one argument, `item`, whatever the function calls their list."""

    def __init__(self, func: Callable[..., Any], name: str = "item") -> None:
        super().__init__(_takes_item, False)
        self.of_list = Parameters(func, False)
        self.names = [name]
        self._all = [self._all[0].replace(name=name)]
        self._signature = self._called = inspect.Signature(self._all)

    def _signature_error(self, positional: int, *keywords: str) -> str | None:
        if positional == 1 and not keywords:
            return None
        given = f"the keyword {keywords[0]!r}" if keywords else f"{positional} arguments"
        return f"it runs in chunks, so a job takes one {self.names[0]}, by position, not {given}"

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> inspect.BoundArguments:
        if len(args) != 1 or kwargs:
            return super().bind(args, kwargs)
        # Items come in great numbers, and `Signature.bind` is slow.
        return inspect.BoundArguments(self._signature, {self.names[0]: args[0]})


item_parameters_of = lru_cache(maxsize=4096)(ItemParameters)


def check_template(template: str, parameters: Parameters, *also: str) -> None:
    """Raise a ValueError that completes the sentence "<name> ..." if it could never be filled."""
    try:
        fields = list(_fields(template))
    except ValueError as error:
        raise ValueError(f"is not a valid template ({error}); write a brace as two") from None
    names = list(dict.fromkeys([*parameters.names, *also]))
    for field in fields:
        name = re.split(r"[.\[]", field)[0]
        if "._" in field:
            raise ValueError(f"reads a private attribute in {{{field}}}")
        if name not in names and not (parameters.takes_any_name and name.isidentifier()):
            usable = ", ".join(names) or "none"
            raise ValueError(f"names {{{name}}}, which is not a parameter; it can use: {usable}")
        if name in also and name not in parameters.names and not field.startswith(f"{name}["):
            raise ValueError(f"names {{{field}}}; pick one by writing {{{name}[name]}}")


def _fields(template: str) -> Iterator[str]:
    for _, field, layout, conversion in Formatter().parse(template):
        if field is not None:
            Formatter().convert_field("", conversion)
            yield field
            yield from _fields(layout or "")


class _NoMethods(Formatter):
    """A method would be written with its address in memory, which differs for every job."""

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if callable(value):
            raise TypeError("a template cannot call a method")
        return super().convert_field(value, conversion)


def fill_template(template: str, arguments: Mapping[str, Any]) -> str:
    try:
        if "." in template:
            return _NoMethods().vformat(template, (), arguments)
        return template.format_map(arguments)
    except (LookupError, AttributeError, TypeError, ValueError, OverflowError) as error:
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"cannot be filled in from these arguments ({cause})") from None
