"""The forms that are made of a task's signature."""

from collections.abc import Callable, Mapping
from typing import Any

from django import forms
from django.http import QueryDict

from djbus.conf import values
from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.manual import scalars
from djbus.manual.signatures import CLEARED, Faults, Field, Signature
from djbus.manual.texts import Typed
from djbus.models import RecurringTask
from djbus.recurring import entries, scheduling
from djbus.tasks.bulk import JobSpec
from djbus.tasks.entries import entry_settings

# A parameter may have any name, such as "next" or "action", which the form needs for itself.
_PREFIX = "arg-"
_CLEAR = f"{_PREFIX}clear-"
# This names the secrets that had been typed, which a page that comes back does not have.
TYPED_SECRETS = "typed-secret"


class _Argument(forms.Field):
    """It only draws a field. `Signature` reads the text, as it does for the shell."""

    def __init__(self, field: Field, *, is_again: bool) -> None:
        hints = [field.kind.hint]
        if field.is_secret and field.kind.choices:
            named = ", ".join(text for text, _label in field.kind.choices)
            hints.append(gettext("Choose from: %(choices)s.") % {"choices": named})
        if field.keeps_unseen_value:
            hints.append(gettext("Leave it empty to keep the value that it has."))
        elif not field.is_required and not field.text and field.kind.control != "checkbox":
            hints.append(gettext("It can be left empty."))
        super().__init__(
            label=field.name,
            required=field.is_required,
            initial=field.text,
            widget=_widget(field, is_again),
            help_text=" ".join(hints).strip(),
        )

    def clean(self, value: Any) -> Any:
        return value


def _widget(field: Field, is_again: bool) -> forms.Widget:
    if field.is_secret:
        # htmx keeps the element that was typed in, so the server need not send the secret back.
        return forms.PasswordInput({"autocomplete": "new-password", "hx-preserve": is_again})
    if field.kind.control == "checkbox":
        return forms.CheckboxInput(check_test=lambda value: value in (True, "true"))
    if choices := list(field.kind.choices):
        is_listed = field.text in dict(choices)
        if field.kind.takes_none or not is_listed:
            choices.insert(0, ("", "—"))
        if field.text and not is_listed:
            choices.append((field.text, field.text))
        return forms.Select(choices=choices)
    if field.kind.control == "lines" or "\n" in field.text:
        return forms.Textarea({"rows": 3, "spellcheck": "false"})
    return forms.TextInput({"autocomplete": "off"})


class CallForm(forms.Form):
    # The call, once the form is valid and has a signature.
    job: JobSpec | None = None

    def __init__(self, data: QueryDict | None, signature: Signature | None, **more: Any) -> None:
        super().__init__(data, **more)
        self._signature, self._posted = signature, data or QueryDict()
        self._leaves = signature.leaves() if signature else []
        for one in self._leaves:
            self.fields[_PREFIX + one.name] = _Argument(one, is_again=self.is_bound)
            if one.can_be_cleared:
                label = gettext("Clear %(name)s") % {"name": one.name}
                self.fields[_CLEAR + one.name] = forms.BooleanField(label=label, required=False)

    def replaces_unseen_value(self) -> bool:
        unseen = (one.name for one in self._leaves if one.keeps_unseen_value)
        names = (start + name for name in unseen for start in (_PREFIX, _CLEAR))
        return any(self._posted.get(name, "").strip() for name in names)

    def typed_secrets(self) -> list[tuple[str, str]]:
        secrets = (one.name for one in self._leaves if one.is_secret)
        return [(TYPED_SECRETS, name) for name in secrets if self._posted.get(_PREFIX + name)]

    def clean(self) -> None:
        typed: dict[str, Any] = {}
        faults = {}
        for one in self._leaves:
            text = self.cleaned_data.get(_PREFIX + one.name)
            if isinstance(text, bool):
                text = str(text).lower()
            if text is not None:
                typed[one.name] = Typed(text.replace("\r\n", "\n"))
            if self.cleaned_data.get(_CLEAR + one.name):
                typed[one.name] = CLEARED
                if text and text.strip():
                    faults[one.name] = gettext("Type a new value or clear it, not both.")
        try:
            self.job = self._signature.read(typed) if self._signature else None
        except Faults as error:
            faults |= error.by_name
        for name in self._posted.getlist(TYPED_SECRETS):
            if typed.get(name) == "":
                faults[name] = gettext("Type it again, as a secret is never sent back to the page.")
        for name, fault in faults.items():
            # What a dataclass refuses as a whole stands beside its first field.
            first = next(one for one in self._leaves if f"{one.name}.".startswith(f"{name}."))
            self.add_error(_PREFIX + first.name, fault)


class _Option(forms.CharField):
    """A field that one of the readers of `djbus.schedule` cleans."""

    def __init__(self, reader: Callable[[object], object], **more: Any) -> None:
        super().__init__(**more)
        self._reader = reader

    def clean(self, value: Any) -> Any:
        try:
            return self._reader(super().clean(value))
        except ValueError as error:
            raise forms.ValidationError(f"{self.label} {str(error).rstrip('.')}.") from None


class ScheduleForm(CallForm):
    key = _Option(
        values.name, label=_("Key"), help_text=_("The name of this schedule on the Recurring page.")
    )
    schedule = _Option(
        entries.READERS["schedule"],
        label=_("Schedule"),
        help_text=_("Such as 0 8 * * MON-FRI, @daily or every 30 minutes."),
    )
    timezone = _Option(entries.READERS["timezone"], label=_("Time zone"))
    missed = forms.ChoiceField(
        label=_("Missed ticks"),
        choices=[
            ("once", _("Catches up once.")),
            ("skip", _("Skips missed ticks.")),
            ("all", _("Catches up on each missed tick.")),
        ],
    )
    overlap = forms.BooleanField(label=_("Run even if the last job has not ended"), required=False)
    description = _Option(
        entry_settings.description, label=_("Description"), required=False, max_length=1000
    )

    def __init__(
        self,
        data: QueryDict | None,
        signature: Signature | None,
        initial: Mapping[str, Any],
        *,
        is_new: bool,
    ) -> None:
        super().__init__(data, signature, initial=initial)
        if not is_new:
            del self.fields["key"]
        # The timing comes last, next to the runs that it gives.
        self.order_fields([name for name in self.fields if name.startswith(_PREFIX)])

    def clean(self) -> None:
        with scalars.lasting():
            super().clean()

    def clean_key(self) -> str:
        key: str = self.cleaned_data["key"]
        if scheduling.is_in_settings(key) or RecurringTask.objects.filter(key=key).exists():
            raise forms.ValidationError(gettext("Another entry has that key."))
        return key

    def options(self) -> dict[str, Any]:
        return {name: self.cleaned_data[name] for name in (*entries.READERS, "description")}


class TaskForm(forms.Form):
    task = forms.ChoiceField(label=_("Task"))

    def __init__(self, paths: list[str]) -> None:
        super().__init__()
        self.fields["task"].choices = [(one, one) for one in paths]  # type: ignore[attr-defined]
