from djbus.dashboard.access import Visit
from djbus.dashboard.layout import Content, page
from djbus.insight.snapshot import Snapshot


@page("jobs")
def batches(visit: Visit, snapshot: Snapshot) -> Content:
    return Content("notice", {"notice": ""}, "Batches")


@page("jobs")
def batch(visit: Visit, snapshot: Snapshot, number: int) -> Content:
    return Content("notice", {"notice": ""}, "Batch")
