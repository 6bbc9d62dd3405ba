from datetime import UTC
from functools import partial

from django.utils.formats import date_format
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.conf.language import gettext
from djbus.conf.language import gettext_lazy as _
from djbus.dashboard import layout, links
from djbus.dashboard.access import Visit
from djbus.dashboard.components import entry_tables, markup
from djbus.dashboard.components.tables import column
from djbus.dashboard.layout import Content, page
from djbus.insight.base.snapshot import Snapshot
from djbus.insight.base.wording import Moment, Name, listed
from djbus.insight.entries import schedule_words, schedules
from djbus.insight.entries.schedules import EntryView

_MOST_NAMED = 10


class RecurringTable(entry_tables.EntryTable):
    caption = _("Recurring tasks")
    kind = "recurring"

    key = column(_("Entry"), "bus-wide bus-phrase bus-entry")
    schedule = column(_("Schedule"), "bus-phrase")
    reason = column(_("State"), "bus-sentence")
    next_ticks = column(_("Next runs"), "bus-time bus-ticks")
    last_run = column(_("Last run"), "bus-time")
    actions = column(_("Actions"), "bus-actions")

    def render_schedule(self, record: EntryView) -> SafeString:
        definition, notes = record.definition, []
        if (definition["missed"], definition["overlap"]) != ("once", True):
            notes.append(schedule_words.policies(definition))
        if not record.in_settings:
            notes.append(gettext("Made by djbus.schedule."))
        return markup.with_aside(schedule_words.in_words(definition), " ".join(notes))

    def render_next_ticks(self, record: EntryView) -> SafeString:
        zone = schedules.zone_of(record.definition) or UTC
        has_seconds = any(tick.at.second for tick in record.next_ticks)
        layout = markup.day_and_time() + (":s T" if has_seconds else " T")
        times = (
            [markup.time_element(tick.at, date_format(tick.at.astimezone(zone), layout))]
            for tick in record.next_ticks
        )
        return format_html_join("", "<div>{}</div>", times) or markup.words(None)

    def render_last_run(self, record: EntryView) -> SafeString:
        if (view := record.last_run) is None:
            return markup.words(None)
        badge = markup.badge(view.state)
        if view.job_is_kept:
            url, about = links.to("job", view.run.job_id), gettext("job %(id)s")
            link = '<a href="{}">{}<span class="visually-hidden">, {}</span></a>'
            badge = format_html(link, url, badge, about % {"id": view.run.job_id})
        return markup.with_aside(badge, Moment(view.run.at, self.now))


@page("recurring")
def recurring(visit: Visit, snapshot: Snapshot) -> Content:
    search, key = visit.typed("q"), visit.typed("key")
    shown = schedules.page(snapshot, search, key, layout.page_number(visit))
    entries = RecurringTable(visit, shown)
    entries.now = snapshot.now
    history = schedules.history(snapshot, key, layout.page_number(visit, entry_tables.RUNS_PAGE))
    trigger = partial(schedules.trigger, now=snapshot.now)
    lacking = [Name(one) for one in schedules.not_yet_declared()]
    context = {
        "key": key,
        "search": search,
        "searchable": not key and (search or shown.has_more or shown.number > 1),
        "lacking": lacking and listed(lacking[:_MOST_NAMED], more=len(lacking) > _MOST_NAMED),
        "entries": entries,
        "runs": entry_tables.run_table(visit, snapshot, "recurring", history, trigger),
    }
    title = key and gettext("Recurring task %(key)s") % {"key": key}
    return Content("recurring", context, title)
