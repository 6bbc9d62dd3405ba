"""What the dialogs ask."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from djbus.conf import values
from djbus.exceptions import PayloadError
from djbus.operations import edits


class QueueField(forms.CharField):
    def __init__(self) -> None:
        super().__init__(
            label=_("To another queue"),
            required=False,
            help_text=_("Leave it empty to keep the queue."),
        )

    def clean(self, value: Any) -> str | None:
        try:
            return values.name(name) if (name := super().clean(value)) else None
        except ValueError as error:
            raise forms.ValidationError(_("The name %(fault)s.") % {"fault": error}) from None


class Confirmation(forms.Form):
    pass


class PauseForm(forms.Form):
    reason = forms.CharField(
        label=_("Reason"),
        required=False,
        max_length=500,
        help_text=_("Shown to everyone who wonders why these jobs wait."),
    )


class RedriveForm(forms.Form):
    most = forms.IntegerField(
        label=_("At most"),
        required=False,
        min_value=1,
        max_value=10**9,
        help_text=_("The oldest go first. Leave it empty for all."),
    )
    queue = QueueField()


class EditForm(forms.Form):
    payload = forms.CharField(
        label=_("Arguments"), widget=forms.Textarea({"rows": 12, "spellcheck": "false"})
    )
    queue = QueueField()

    def clean_payload(self) -> str:
        try:
            return edits.read_arguments(self.cleaned_data["payload"])
        except PayloadError as error:
            raise forms.ValidationError(str(error)) from None
