"""The codes that `djbus.why` and `djbus.health` can give, read from the source that makes them."""

import ast
import inspect
from pathlib import Path
from textwrap import dedent

from djbus import insight
from djbus.insight.jobs.reasons import limit_reasons
from djbus.insight.queues.reads import QueueState
from djbus.models import FinishedJob

_OF_JOBS = ("waiting_reasons", "outcome_reasons", "chain_reasons", "limit_reasons")
# Expressions that pass on a code which was made elsewhere.
_RELAYS = ("reason.code",)


def read():
    codes = set()
    for path in Path(insight.__file__).parent.rglob("*.py"):
        if path.parent.name == "doctor":
            continue
        # Which argument of each call is the code. Batches and entries have private reasons.
        makers = {"finding": 1} | ({"Reason": 0} if path.stem in _OF_JOBS else {})
        for function in _all(ast.FunctionDef, ast.parse(path.read_text())):
            for call in _all(ast.Call, function):
                if (place := makers.get(ast.unparse(call.func))) is not None:
                    codes |= _values(call.args[place], function)
    return sorted(codes)


def _all(kind, tree):
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def _values(node, function):
    match node:
        case ast.Constant(code):
            return {code}
        case ast.IfExp(_, one, other):
            return _values(one, function) | _values(other, function)
        case ast.Name(name) if sources := list(_bound_to(name, function)):
            return {code for source in sources for code in _values(source, function)}
        case ast.Attribute(_, "reason_code"):
            getter = ast.parse(dedent(inspect.getsource(QueueState.reason_code.fget)))
            return {code for end in _all(ast.Return, getter) for code in _values(end.value, getter)}
        case ast.Call(ast.Attribute(_, "code"), [ast.Constant(paused)]):
            return {"breaker_open", f"{paused}_paused"}
        case ast.Call(ast.Attribute(ast.Name("_CODES"), "get"), [_, default]):
            return {*limit_reasons._CODES.values(), *_values(default, function)}
        case ast.Attribute(ast.Name("job"), "state"):
            return set(FinishedJob.Outcome.values)
    assert ast.unparse(node) in _RELAYS, f"Teach {__name__} the values of `{ast.unparse(node)}`."
    return set()


def _bound_to(name, function):
    """What is assigned to the name, alone or as the first of a tuple."""
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Name(target) | ast.Tuple([ast.Name(target), *_])], value):
                yield from [value] * (target == name)
            case ast.For(ast.Tuple([ast.Name(target), *_]), ast.Tuple(rows)) if target == name:
                yield from (row.elts[0] for row in rows)
