import djbus
from tests.project.ledger import Ledger


@djbus.task
def export_orders():
    djbus.current_job().progress(40, 100, "orders")
    Ledger().hold("export")


@djbus.task(max_attempts=1)
def charge(order, token=None):
    raise TimeoutError(f"The bank did not answer about order {order}.")


@djbus.task(backoff=3600)
def reconcile_the_ledgers_of_every_regional_subsidiary_with_the_head_office(text):
    raise ConnectionError(text)
