"""A job's graph as SVG. The boxes hold HTML, which can wrap and shorten its text."""

from collections.abc import Iterable

from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from djbus.conf.language import gettext as _
from djbus.dashboard import links
from djbus.dashboard.components import markup
from djbus.dashboard.components.graph_layout import BOX_HEIGHT, Box, arrange
from djbus.insight.base.wording import JobId, Phrase, last_word, listed, number, say
from djbus.insight.workflows.graphs import Fold, Graph, Node


def svg(graph: Graph) -> SafeString:
    drawing = arrange(graph)
    arrow = '<svg x="{}%" y="{}"><polygon points="-4,-7 4,-7 0,0"></polygon></svg>'
    return format_html(
        '<svg class="bus-graph" width="{0}" height="{1}" role="group" '
        'aria-labelledby="graph-title">'
        '<g aria-hidden="true"><svg viewBox="0 0 100 {1}" preserveAspectRatio="none">{2}</svg>{3}'
        "</g>{4}</svg>",
        drawing.width,
        drawing.height,
        format_html_join("", '<path d="{}"></path>', ([path] for path in drawing.paths)),
        format_html_join("", arrow, ((f"{box.middle:.2f}", box.top) for box in drawing.arrows)),
        format_html_join("", "{}", ([_box(graph, box)] for box in drawing.boxes)),
    )


def _box(graph: Graph, box: Box) -> SafeString:
    item = box.item
    return format_html(
        '<foreignObject x="{}%" y="{}" width="{}%" height="{}">{}</foreignObject>',
        f"{box.left:.2f}",
        box.top,
        f"{box.width:.2f}",
        BOX_HEIGHT,
        _node(graph, item) if isinstance(item, Node) else _fold(graph, item),
    )


def _node(graph: Graph, node: Node) -> SafeString:
    # The edges, for those who do not see them.
    before = [a for a, b in graph.edges if b == node.id]
    after = say(_("after %(jobs)s"), jobs=listed(before)) if before else ""
    text = format_html(
        '<b>{}</b> <span>{}</span> <small>{}</small> <span class="visually-hidden">{}</span>',
        node.id,
        _title(node.state),
        last_word(node.task)[:100],
        after,
    )
    if node.state == "gone":
        return format_html('<div class="bus-node bus-quiet">{}</div>', text)
    return format_html(
        '<a class="bus-node bus-{}" href="{}" title="{}" aria-current="{}">{}</a>',
        markup.tone_of(node.state),
        links.to("job", node.id),
        node.task[:300],
        "page" if node.id == graph.job else "false",
        text,
    )


def _fold(graph: Graph, fold: Fold) -> SafeString:
    title = _("%(n)s more") % {"n": fold.jobs}
    detail = ", ".join(_tally(state, jobs) for state, jobs, _one in fold.states)
    if _is_beyond(graph, fold):
        title = _("Earlier jobs") if fold.level < 0 else _("Later jobs")
        detail = _("Next: %(jobs)s") % {"jobs": detail}
    text = format_html("<b>{}</b> <small>{}</small>", title, detail)
    if first := next((one for _state, _jobs, one in fold.states if one), None):
        return format_html(
            '<a class="bus-node bus-fold" href="{}">{}</a>', links.to("job", first), text
        )
    return format_html('<div class="bus-node bus-fold">{}</div>', text)


def _is_beyond(graph: Graph, fold: Fold) -> bool:
    return fold.level not in graph.levels.values()


def _title(state: str) -> str:
    return _("Not kept") if state == "gone" else markup.title_of(state)


def _tally(state: str, jobs: int) -> str:
    return _("%(n)s %(state)s") % {"n": number(jobs), "state": _title(state).lower()}


def note(graph: Graph, fold: Fold) -> Phrase:
    """What a fold holds, in full and with a link for each state."""
    parts: list[object] = []
    for state, jobs, one in fold.states:
        pattern = _("%(jobs)s (job %(id)s)") if jobs == 1 else _("%(jobs)s (such as job %(id)s)")
        tally = _tally(state, jobs)
        parts.append(say(pattern, jobs=tally, id=JobId(one)) if one else tally)
    unread = fold.jobs.value - sum(jobs for _state, jobs, _one in fold.states)
    if unread or fold.jobs.more:
        rest = _("others not looked at") if fold.jobs.more else _("%(n)s not looked at")
        parts.append(say(rest, n=number(unread)))
    if fold.above and fold.below:
        pattern = _("%(n)s more after %(above)s or before %(below)s: %(states)s.")
    elif fold.below:
        pattern = _("%(n)s more before %(below)s: %(states)s.")
    else:
        pattern = _("%(n)s more after %(above)s: %(states)s.")
    sides = {"above": fold.above, "below": fold.below}
    anchors = {side: _jobs(ids) for side, ids in sides.items() if ids}
    phrase = say(pattern, n=fold.jobs, states=listed(parts), **anchors)
    return phrase + say(_("The graph may go on beyond.")) if _is_beyond(graph, fold) else phrase


def _jobs(ids: Iterable[int]) -> Phrase:
    named = [JobId(one) for one in sorted(ids)]
    return say(_("jobs %(ids)s") if named[1:] else _("job %(ids)s"), ids=listed(named))
