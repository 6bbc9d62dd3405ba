"""Chunked tasks for the tests of the claim."""

import djbus
from djbus import Chunk


@djbus.task(chunk=Chunk(10, wait=600))
def index(items):
    return [len(items)] * len(items)


@djbus.task(chunk=Chunk(10, wait=600, key="{item[0]}"))
def by_shop(items):
    return [len(items)] * len(items)


@djbus.task(chunk=Chunk(10, wait=600), fair="{item[0]}")
def by_tenant(items):
    return [len(items)] * len(items)


@djbus.task(chunk=Chunk(10, wait=0.2))
def soon(items):
    return [len(items)] * len(items)
