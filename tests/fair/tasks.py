import time

import djbus
from tests.project.ledger import Ledger


def weight_of(weight):
    return weight


@djbus.task(fair=djbus.Fair("{tenant}", weight=weight_of))
def work(tenant, seconds=0.01, weight=1):
    with Ledger().run(tenant):
        time.sleep(seconds)


unkeyed = work.using(fair=False)
