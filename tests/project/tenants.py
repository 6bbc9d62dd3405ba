"""Tasks that switch schema and never switch back."""

from django.db import connection

import djbus
from tests.project.tasks import mark


def enter_tenant(name):
    with connection.cursor() as cursor:
        cursor.execute("SET search_path = tenant")
        cursor.execute("INSERT INTO visit VALUES (%s)", [name])
    child = mark.enqueue(f"child of {name}")
    child.refresh()
    djbus.enqueue_many([djbus.job(mark, f"sibling of {name}")])


@djbus.task(max_attempts=1)
def visit(name):
    enter_tenant(name)


@djbus.task(max_attempts=1, atomic=True)
def visit_atomically(name):
    enter_tenant(name)
