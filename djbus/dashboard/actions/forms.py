"""The fields that some dialogs have."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils import timezone

from djbus.conf import values
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard.actions.edits import whole_arguments, whole_payload
from djbus.exceptions import PayloadError
from djbus.insight.base import moments
from djbus.insight.jobs.reads import JobView
from djbus.limits.kinds import LEAST_WEIGHT, MOST_WEIGHT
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


class PauseForm(forms.Form):
    reason = forms.CharField(
        label=_("Reason"),
        required=False,
        max_length=500,
        help_text=_("Shown to everyone who wonders why these jobs wait."),
    )
    until = forms.CharField(label=_("Until"), required=False, max_length=100)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["until"].help_text = _(
            "Such as 2h, 18:00 or tomorrow 9am, in %(zone)s time. Leave it empty to pause until "
            "resumed."
        ) % {"zone": timezone.get_current_timezone_name()}

    def clean_until(self) -> datetime | float | None:
        try:
            return moments.end(self.cleaned_data["until"], timezone.now())
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class WeightForm(forms.Form):
    weight = forms.FloatField(
        label=_("Weight"),
        required=False,
        min_value=LEAST_WEIGHT,
        max_value=MOST_WEIGHT,
        help_text=_("Leave it empty to put back the weight that its jobs have."),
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

    # The dead job, whose keys follow its arguments and whose hidden values are kept.
    job: JobView | None = None

    def clean_payload(self) -> dict[str, object]:
        if (job := self.job) is None:
            return {}
        try:
            typed = whole_arguments(job, self.cleaned_data["payload"])
            return edits.with_keys(job.id, edits.read_arguments(typed))
        except PayloadError as error:
            raise forms.ValidationError(job.scrub(str(error))) from None


class PayloadForm(forms.Form):
    payload = forms.CharField(
        label=_("Payload"), widget=forms.Textarea({"rows": 12, "spellcheck": "false"})
    )

    # The delivery, whose hidden values are kept.
    job: JobView

    def clean_payload(self) -> object:
        try:
            return edits.read_payload(whole_payload(self.job, self.cleaned_data["payload"]))
        except PayloadError as error:
            raise forms.ValidationError(self.job.scrub(str(error))) from None


class PublishForm(forms.Form):
    topic = forms.ChoiceField(label=_("Topic"))
    payload = forms.CharField(
        label=_("Payload"),
        required=False,
        widget=forms.Textarea({"rows": 6, "spellcheck": "false"}),
        help_text=_("JSON. Leave it empty for none."),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["topic"].choices = self.initial["choices"]  # type: ignore[attr-defined]

    def clean_payload(self) -> object:
        try:
            return edits.read_payload(self.cleaned_data["payload"] or "null")
        except PayloadError as error:
            raise forms.ValidationError(str(error)) from None


class StepForm(forms.Form):
    step = forms.ChoiceField(label=_("Step"))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["step"].choices = self.initial["choices"]  # type: ignore[attr-defined]


class SubscriberForm(forms.Form):
    subscriber = forms.ChoiceField(label=_("Subscriber"))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["subscriber"].choices = [(one, one) for one in self.initial["choices"]]  # type: ignore[attr-defined]
