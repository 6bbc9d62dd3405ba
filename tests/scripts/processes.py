"""Watching processes that a test has started."""

import psutil


def alive(processes):
    return [process for process in processes if is_alive(process)]


def is_alive(process):
    # In a container nothing may reap an orphan, and it stays a zombie.
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
