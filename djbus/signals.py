"""The steps in a job's life that Django's three task signals do not cover.

Each is sent after the step is stored, with the class of the job's backend as the sender and the
job's `task_result`. An error in a receiver is logged and changes nothing. See docs/signals.md.
"""

from django.dispatch import Signal

# An attempt failed and another will follow. Also given: `error`, and `delay` in seconds.
job_retrying = Signal()
# The task raised Snooze. Also given: `delay` in seconds.
job_snoozed = Signal()
# It gave up its thread to go on later. Also given: `step`, the name of the step that it waits at,
# or None if it stopped between two.
job_suspended = Signal()
# One of its steps is stored as done. Also given: `step`, its name, and its `kind`.
step_finished = Signal()
# Its worker does not have its task, so it waits for newer code. Also given: `error` and `delay`.
job_postponed = Signal()
# It went to the dead-letter queue. Also given: `error` and `cause`.
job_died = Signal()
job_redriven = Signal()
# It was redriven from a step. Also given: `step`, its name, and its `number`.
job_rewound = Signal()
# It was redriven past the row that its `each` died at. Also given: `row`, that row's label.
row_skipped = Signal()
# Also given: `error`, if its `discard_on` covered one, or else None.
job_discarded = Signal()
# It runs, and was asked to stop. Also given: `by`.
job_cancel_requested = Signal()
job_cancelled = Signal()
job_expired = Signal()
# An attempt ran past its timeout. Also given: `error`.
job_timed_out = Signal()
# A crash or a shutdown cut an attempt off. Also given: `error`.
job_interrupted = Signal()
# A call made no new job, as this one holds its unique key.
job_deduplicated = Signal()
# An operator took a key from the job. Also given: `kind`, `key` and `by`.
key_released = Signal()
# An operator had it run now.
job_hurried = Signal()

# A deploy or recurring entry made the job. Also given: its `key`, and `by`, which names the
# operator who had it run now and is otherwise None. The first is also given `version` (None with
# `every_deploy`) and `revision`, and the second `tick` (None when run by an operator).
deploy_task_enqueued = Signal()
recurring_task_enqueued = Signal()
# These have no `task_result`. Given: `kind`, which is "deploy" or "recurring", `key` and `by`.
entry_enabled = Signal()
entry_disabled = Signal()

# An operator ended a delivery without running it. Also given: `by`.
delivery_marked_handled = Signal()
# An operator gave a delivery to another subscriber. Also given: `former`, its name, and `by`.
delivery_rerouted = Signal()

# It has no `task_result`. Given: the `event`, and the names of its `subscribers`.
event_published = Signal()
# It waits in another database. Given: the `event`, and `using`, that database's alias.
event_outboxed = Signal()
# Given: `subscriber`, its name, and `by`.
subscriber_retired = Signal()

# These have no `task_result`, and are given the `batch`. The first is sent each time that its last
# pending member ends. The second is also given `by`.
batch_finished = Signal()
batch_cancelled = Signal()

# It has no `task_result`. Given: the `stream`, and the message's `event` and `data`.
stream_sent = Signal()

# It has no `task_result`. Given: `key`, the newest `tick` skipped, and the `cause`, which is
# "missed" or "overlap".
tick_skipped = Signal()

# These have no `task_result`. They are given `queue` and `by`, and the first also `reason`.
queue_paused = Signal()
queue_resumed = Signal()
queue_deleted = Signal()
# As the first two, with `task`, its path, in place of `queue`.
task_paused = Signal()
task_resumed = Signal()
# Likewise, with `key`, the text of a fair key.
key_paused = Signal()
key_resumed = Signal()
# Given: `key`, `by`, and `weight`, which is None when that of its jobs is put back.
key_weight_changed = Signal()

# Given `task` and `queue`, one of them None; the first also `pause`, in seconds, and `failures`.
breaker_opened = Signal()
breaker_closed = Signal()

# Sent in the supervisor, and given `process`, the id of its child.
process_started = Signal()
process_stalled = Signal()
# Also given: `cause`, which is "max_jobs", "max_memory_mb", "max_lifetime", "stuck", "stalled" or
# "operator".
process_replaced = Signal()
# Also given: `crashed`.
process_stopped = Signal()
# Sent in the child itself, before it does any work. Given: `process` and `role`.
process_initialized = Signal()
# An operator sent a command to a process. Given: `process`, `by`, and `order`, which is "quiet",
# "unquiet" or "stop".
process_ordered = Signal()
# Sent in the scheduler that rescued the jobs of a silent process. Given: `process` and `job_ids`.
process_lost = Signal()

# Given `process`, the supervisor's own id.
supervisor_started = Signal()
supervisor_draining = Signal()
supervisor_stopped = Signal()

# Sent in one scheduler of the fleet as a problem opens, and as it is over. Given: the `alert`.
alert_changed = Signal()
# A try at sending failed. Given: the `alert`, the name of the `destination`, and the `cause`.
alert_failed = Signal()
