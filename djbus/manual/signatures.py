"""A task's signature as a list of fields, and the call that their texts make."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from django.views.decorators.debug import sensitive_variables

from djbus import conf
from djbus.conf.language import gettext as _
from djbus.exceptions import InvalidOption
from djbus.manual import kinds, members
from djbus.manual.kinds import Kind, Unsupported
from djbus.manual.members import COMPUTED, NOTHING, Member
from djbus.manual.scalars import Unreadable
from djbus.manual.texts import Typed
from djbus.tasks.bulk import JobSpec
from djbus.tasks.definition import OwnTask
from djbus.tasks.serialization import codec, secret_values
from djbus.tasks.serialization.secret_arguments import SecretArguments

# How many dataclasses inside each other are shown field by field. Deeper ones are typed as JSON.
_DEEPEST = 3
# In place of a field's text, this drops the value that is stored for it.
CLEARED: Any = object()


class Faults(Exception):
    """What is wrong with each field, by its name."""

    def __init__(self, by_name: dict[str, str]) -> None:
        self.by_name = by_name


@dataclass(frozen=True)
class Field:
    # For a field of a dataclass, its path: "parcel.size".
    name: str
    kind: Kind
    # The default, or what a schedule has stored.
    value: Any
    # What the field starts out with. It is empty if the value is secret or cannot be written.
    text: str
    is_secret: bool
    parts: Sequence["Field"] = ()
    # Whether it is a part of a dataclass that may be left out as a whole.
    is_in_optional: bool = False
    # What it becomes once a stored value is cleared. It is NOTHING if there must be a value.
    when_cleared: Any = NOTHING

    @property
    def keeps_unseen_value(self) -> bool:
        """Whether leaving it empty stands for a value that it does not show."""
        is_empty = isinstance(self.value, str | list | tuple | set | dict | None) and not self.value
        is_known = self.value is not NOTHING and self.value is not COMPUTED
        return is_known and not self.text and not is_empty

    @property
    def can_be_cleared(self) -> bool:
        return self.keeps_unseen_value and self.when_cleared is not NOTHING

    @property
    def is_required(self) -> bool:
        may_be_empty = self.kind.takes_none or self.kind.control == "checkbox"
        return self.value is NOTHING and not (may_be_empty or self.is_in_optional)

    def leaves(self) -> Iterator["Field"]:
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.leaves()


class Signature:
    def __init__(self, task: OwnTask, stored: Mapping[str, Any] | None = None) -> None:
        """`stored` has the arguments of a call that is being edited, by name."""
        self.task, self._secret = task, SecretArguments.of(task)
        self._stored = stored or {}
        self._members = members.of_task(task)
        self.fields: list[Field] = []
        for member in self._members:
            value = self._stored.get(member.name, member.default)
            try:
                self.fields.append(
                    self._field(member, value, "", self._secret.has_name(member.name))
                )
            except Unsupported:
                if value is NOTHING:
                    fault = _(
                        "%(task)s needs %(name)s, whose type cannot be typed in. "
                        "Give it a default, or use djbus.register_type."
                    )
                    raise InvalidOption(
                        fault % {"task": task.module_path, "name": member.name}
                    ) from None

    def leaves(self) -> list[Field]:
        return [leaf for field in self.fields for leaf in field.leaves()]

    def _field(
        self, member: Member, value: Any, prefix: str, is_secret: bool, is_in_optional: bool = False
    ) -> Field:
        kind, name = kinds.of(member.annotation), prefix + member.name
        if is_secret and member.annotation in (Any, Any | None):
            # A password of digits is still text.
            kind = replace(kinds.of(str), takes_none=member.annotation is not Any)
        parts = []
        if kind.record and name.count(".") < _DEEPEST:
            is_given = isinstance(value, kind.record)
            is_optional = not is_given and (is_in_optional or kind.takes_none or value is COMPUTED)
            for one in members.of_class(kind.record):
                own = getattr(value, one.name, one.default) if is_given else one.default
                hidden = is_secret or self._secret.matches(one.name)
                with suppress(Unsupported):
                    parts.append(self._field(one, own, f"{name}.", hidden, is_optional))
        # A yes or a no gives nothing away, and a password field could not ask for one.
        is_secret = is_secret and kind.control != "checkbox"
        text = "" if is_secret or parts else self._text(kind, value)
        cleared = None if kind.takes_none else member.default
        cleared = cleared if name.partition(".")[0] in self._stored else NOTHING
        return Field(name, kind, value, text, is_secret, parts, is_in_optional, cleared)

    def _text(self, kind: Kind, value: Any) -> str:
        if value is None or value is NOTHING or value is COMPUTED:
            return ""
        # A default need not be of the type that its annotation names.
        with suppress(Exception):
            # The keys of `**kwargs` are names of arguments, which a task can mark as secret.
            is_marked = isinstance(value, Mapping) and any(map(self._secret.has_name, value))
            if not (is_marked or any(secret_values.inside(self._secret, value))):
                return kind.write(value)
        return ""

    @sensitive_variables()
    def read(self, typed: Mapping[str, Any]) -> JobSpec:
        """Make the call, or raise `Faults`. Each value is `Typed` text, or parsed JSON."""
        faults: dict[str, str] = {}
        found = {field.name: _read(field, typed, faults) for field in self.fields}
        if faults:
            raise Faults(faults)
        given = {name: one for name, one in found.items() if one is not NOTHING}
        return self._call({**self._stored, **given})

    def _call(self, given: Mapping[str, Any]) -> JobSpec:
        """Pass each argument by name if it can be, so that it survives a change of their order."""
        listed = self.task.parameters.listed()
        rest = [given.get(one.name, ()) for one in listed if one.kind is one.VAR_POSITIONAL]
        args: list[Any] = []
        kwargs: dict[str, Any] = {}
        for one in listed:
            if one.kind is one.POSITIONAL_ONLY or (one.kind < one.VAR_POSITIONAL and any(rest)):
                args.append(given.get(one.name, one.default))
            elif one.kind is one.VAR_POSITIONAL:
                args.extend(rest[0])
            elif one.kind is one.VAR_KEYWORD:
                kwargs = {**given.get(one.name, {}), **kwargs}
            elif one.name in given:
                kwargs[one.name] = given[one.name]
        return JobSpec(self.task.original, args, kwargs)


def _is_unchanged(field: Field, typed: Mapping[str, Any]) -> bool:
    given = typed.get(field.name, NOTHING)
    if field.kind.control == "checkbox" and given == "false" and not field.text:
        return field.is_in_optional
    return given is NOTHING or (isinstance(given, Typed) and given.strip() == field.text.strip())


def _read(field: Field, typed: Mapping[str, Any], faults: dict[str, str]) -> Any:
    """Give NOTHING for a field that is left to its default."""
    try:
        if field.parts and field.name not in typed:
            return _read_record(field, typed, faults)
        return _read_value(field, typed)
    except Unreadable as error:
        # The advice on an object may quote its keys, or the words of its class.
        may_tell = field.is_secret and field.kind.control == "lines" and typed.get(field.name) != ""
        faults[field.name] = _("This cannot be read.") if may_tell else str(error)
    except RecursionError:
        faults[field.name] = _("This is nested more than %s levels deep.") % codec.DEEPEST
    return NOTHING


def _read_record(field: Field, typed: Mapping[str, Any], faults: dict[str, str]) -> Any:
    assert field.kind.record
    leaves = list(field.leaves())
    if all(_is_unchanged(one, typed) for one in leaves):
        if field.value is not NOTHING:
            return NOTHING
        if field.kind.takes_none:
            return None
    boxes = [one for one in leaves if one.kind.control != "checkbox"]
    is_unseen = all(one.keeps_unseen_value for one in boxes)
    if field.kind.takes_none and not is_unseen and all(typed.get(one.name) == "" for one in boxes):
        return None
    before, given = len(faults), {}
    for part in field.parts:
        value = _read(part, typed, faults)
        if (value := part.value if value is NOTHING else value) is not COMPUTED:
            given[part.name.rpartition(".")[2]] = value
    try:
        return kinds.build(field.kind.record, given) if len(faults) == before else NOTHING
    except Unreadable:
        # The class's own words may quote a secret that was kept, or tell of it.
        if any(one.keeps_unseen_value and _is_unchanged(one, typed) for one in leaves):
            raise Unreadable(_("This cannot be read.")) from None
        raise


def _read_value(field: Field, typed: Mapping[str, Any]) -> Any:
    kind, given = field.kind, typed.get(field.name, NOTHING)
    if given is CLEARED:
        return field.when_cleared
    if field.value is not NOTHING and _is_unchanged(field, typed):
        # The value itself is passed, since its text may be less exact.
        return field.value if field.text and given is not NOTHING else NOTHING
    if isinstance(given, str):
        if len(given) > conf.current().max_payload:
            raise Unreadable(_('The text is longer than DJBUS["MAX_PAYLOAD"].'))
        if codec.UNSTORABLE.search(given):
            raise Unreadable(_("The text has a character that cannot be stored."))
    is_blank = given is NOTHING or (isinstance(given, Typed) and not given.strip())
    if kind.takes_none and (is_blank or given is None):
        return None
    if is_blank and not (kind.takes_empty and field.value is not NOTHING):
        raise Unreadable(_("This needs a value."))
    return kind.read(given)
