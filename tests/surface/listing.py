"""The public surface as text, one fact to a line, so that an addition changes no other line."""

import dataclasses
import inspect
from itertools import takewhile

import djbus
from djbus import exceptions, models, testing, urls
from djbus.cli.exits import Exit
from djbus.conf import schema
from djbus.insight.jobs import filters
from djbus.insight.jobs import shapes as job_shapes
from djbus.mcp.tools import TOOLS
from djbus.tasks import options
from djbus.tasks.batches import Counts
from djbus.tasks.execution.current_job import Cause
from djbus.tasks.results import Result
from djbus.templatetags.djbus import register
from tests.surface import inventory, json_keys, reason_codes
from tests.telemetry.scrapes import Scrape

# The classes that a project calls. It is only handed instances of the others.
CONSTRUCTED = ("Backoff", "Batch", "Concurrency", "Ordered", "RateLimit", "Unique")
# The members that the docs name. A class may have others, which are private.
MEMBERS = {
    djbus.Task: "aenqueue aget_result enqueue get_result using",
    Result: "duplicate",
    djbus.CurrentJob: "aresults attempt batch cancelled cause id labels last_attempt max_attempts "
    "progress queue_name results stopping tick "
    "chunk step atomic_step sleep receive call each astep aatomic_step asleep areceive acall aeach",
    Cause: "code error job_id message outcome task",
    djbus.NewJob: "args kwargs labels task",
    djbus.Batch: "acounts cancel counts extend id name",
    Counts: "failed pending succeeded total",
    djbus.Event: "headers id payload published_at replayed_from topic",
    djbus.Reason: "code facts",
    djbus.Health: "reasons verdict",
    djbus.Stream: "asend batch job parts send url",
    testing.Sent: "data event stream",
}
MODELS = (
    "DeadJob DeployTask DeployTaskRun FailedEvent FinishedJob Job Lock Process PublishedEvent "
    "Queue RecurringTask"
)
DEFAULTS = {
    "DJBUS": schema.Settings(),
    'DJBUS["BACKOFF"]': djbus.Backoff(),
    'DJBUS["BREAKER"]': schema.Breaker(),
    'DJBUS["STREAMS"]': schema.Streams(),
    'DJBUS["WORKERS"]["*"]': schema.WorkerGroup(),
}


def text():
    """It scrapes the metrics, whose labels show only if each has a sample, and adds rows."""
    sections = {
        "Names": _names(),
        "Members": _members(),
        "Options": _options(),
        "Testing": (f"testing.{one}{_call(getattr(testing, one))}" for one in testing.__all__),
        "Exceptions": _exceptions(),
        "Signals": (f"signals.{name}" for name in inventory.signals()),
        "Models": (f"models.{name}" for name in MODELS.split() if hasattr(models, name)),
        "Settings": _settings(),
        "System checks": inventory.check_ids(),
        "Commands": _commands(),
        "States of --state": (f"--state {state}" for state in job_shapes.STATES),
        "Exit codes": (f"exit {code.value}: {code.name.lower()}" for code in Exit),
        "Routes": (f"djbus:{one.name} /{one.pattern}" for one in urls.urlpatterns),
        "Filters of the dashboard": (f"?{name}=" for name in filters.NAMES),
        "Permissions": (f"djbus.{name}" for name, _ in models.Activity._meta.permissions),
        "Template tags": _tags(),
        "Reason codes": (f"reason {code}" for code in reason_codes.read()),
        "Metrics": _metrics(),
        "MCP tools": _tools(),
        "Keys of --json": json_keys.read(),
    }
    return "\n".join(
        "".join(f"{line}\n" for line in [f"# {title}", *sorted(lines)])
        for title, lines in sections.items()
    )


def _call(function, skip=0):
    """Without annotations, which each version of Python prints in its own way."""
    parameters = list(inspect.signature(function).parameters.values())[skip:]
    bare = [one.replace(annotation=one.empty, default=_stable(one.default)) for one in parameters]
    return str(inspect.Signature(bare)).replace("Ellipsis", "...")


def _stable(default):
    return ... if type(default) is object else default


def _names():
    for name in djbus.__all__:
        one = getattr(djbus, name)
        is_called = not inspect.isclass(one) or name in CONSTRUCTED
        yield f"djbus.{name}{_call(one) if is_called else ''}"


def _members():
    for owner, names in MEMBERS.items():
        annotated = {name for base in owner.__mro__ for name in inspect.get_annotations(base)}
        for name in names.split():
            member = getattr(owner, name, None)
            if inspect.isfunction(member):
                yield f"{owner.__name__}.{name}{_call(member, skip=1)}"
            elif hasattr(owner, name) or name in annotated:
                yield f"{owner.__name__}.{name}"


def _options():
    yield from (f"@task({name}=)" for name in options.OF_DECORATOR)
    yield from (f"using({name}=)" for name in options.OF_USING)


def _exceptions():
    for name, error in inspect.getmembers(exceptions, inspect.isclass):
        if issubclass(error, djbus.BusError):
            yield f"exceptions.{name}{_call(error) if '__init__' in vars(error) else ''}"
            bases = takewhile(lambda base: base is not Exception, error.__mro__[1:])
            yield from (f"exceptions.{name} derives from {base.__name__}" for base in bases)


def _settings():
    for path, keys in inventory.settings().items():
        for key in keys:
            line = f'{path}["{key}"]'
            if path in DEFAULTS and key != "WORKERS":
                default = getattr(DEFAULTS[path], key.lower())
                line += "" if dataclasses.is_dataclass(default) else f" = {default!r}"
            yield line


def _commands():
    for words, actions in inventory.commands().items():
        places = [_place(one) for one in actions if not one.option_strings]
        yield " ".join([words, *places])
        for action in actions:
            values = [""] if action.nargs == 0 else action.choices or ["VALUE"]
            for flag in action.option_strings:
                yield from (f"{words} {flag} {value}".strip() for value in values)


def _place(action):
    name = action.metavar or action.dest.upper()
    return {"?": f"[{name}]", "*": f"[{name}...]", "+": f"{name}..."}.get(action.nargs, name)


def _tags():
    for name, compiler in register.tags.items():
        takes_context = "context" in inspect.signature(compiler).parameters
        yield f"{{% {name} %}} {_call(compiler, skip=takes_context)}"


def _metrics():
    for family in Scrape().families:
        name = family.name + "_total" * (family.type == "counter")
        labels = sorted(family.samples[0].labels.keys() - {"le"})
        yield f"{family.type} {name}{{{','.join(labels)}}}"


def _tools():
    for tool in TOOLS:
        yield f"tool {tool.__name__}{_call(tool, skip=1)}"
