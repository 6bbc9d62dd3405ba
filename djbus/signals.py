"""The steps in a job's life that Django's three task signals do not cover.

Each is sent after the step is stored, with `djbus.Backend` as the sender and the job's
`task_result`. An error in a receiver is logged and changes nothing.
"""

from django.dispatch import Signal

# An attempt failed and another will follow. Also given: `error`, and `delay` in seconds.
job_retrying = Signal()
# The task raised Snooze. Also given: `delay` in seconds.
job_snoozed = Signal()
job_redriven = Signal()
job_discarded = Signal()
job_cancelled = Signal()
# An operator had it run now.
job_hurried = Signal()

# These have no `task_result`. They are given `queue` and `by`, and the first also `reason`.
queue_paused = Signal()
queue_resumed = Signal()
