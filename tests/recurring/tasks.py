import djbus
from tests.project.ledger import Ledger


@djbus.task
def which_tick():
    return djbus.current_job().tick


@djbus.task
def record_tick(name):
    Ledger().record("tick", name, tick=djbus.current_job().tick.timestamp())


@djbus.task(queue_name="reports", labels={"shop": "{shop_id}"})
def report(shop_id, since=None):
    return shop_id, since
