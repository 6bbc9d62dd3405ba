from shop.tasks import done

import djbus


@djbus.subscribe("traffic.#")
def receive(event):
    done(event.headers["name"], event.payload)


@djbus.subscribe("stock.#", queue_name="parked")
def receive_parked(event):
    done(event.headers["name"], event.payload)
