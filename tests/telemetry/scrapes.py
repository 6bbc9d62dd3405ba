"""Metrics as prometheus-client's own parser reads them."""

from prometheus_client.parser import text_string_to_metric_families

from djbus.telemetry import metrics

TOKEN = "k3y-of-the-tests-0123456789"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


class Scrape:
    """`Scrape()("jobs", queue="mail", state="ready")` is that figure."""

    def __init__(self, body=None):
        self.families = list(text_string_to_metric_families((body or metrics.scrape()).decode()))
        self.samples = [sample for family in self.families for sample in family.samples]

    def matching(self, name, **labels):
        named = (one for one in self.samples if one.name == f"djbus_{name}")
        return [one for one in named if labels.items() <= one.labels.items()]

    def __call__(self, name, **labels):
        [sample] = self.matching(name, **labels)
        return sample.value

    def by(self, label, name, **labels):
        return {one.labels[label]: one.value for one in self.matching(name, **labels)}

    @property
    def counters(self):
        rising = (one for one in self.families if one.type in ("counter", "histogram"))
        return {(s.name, *s.labels.values()): s.value for one in rising for s in one.samples}
