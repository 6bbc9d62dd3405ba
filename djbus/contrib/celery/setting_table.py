"""What becomes of each of Celery's settings. One that a later Celery adds is reported."""

from fnmatch import fnmatchcase
from typing import Any

_HONOURED = """
    accept_content enable_utc imports include timezone beat_schedule beat_scheduler result_*
    task_acks_late task_always_eager task_annotations task_create_missing_queues
    task_inherit_parent_priority task_default_queue task_default_rate_limit task_default_priority
    task_eager_propagates task_ignore_result task_store_eager_result task_queues task_routes
    task_reject_on_worker_lost task_remote_tracebacks task_repr_maxlevels task_serializer
    task_soft_time_limit task_time_limit task_store_errors_even_if_ignored task_track_started
    task_allow_error_cb_on_chord_header worker_concurrency worker_pool worker_disable_rate_limits
    worker_max_memory_per_child worker_max_tasks_per_child task_retry_on_worker_lost
"""
# A result backend that the project keeps reads these.
_OF_BACKENDS = """
    arangodb_* azureblockblob_* cache_* cassandra_* cosmosdbsql_* couchbase_* database_*
    elasticsearch_* gcs_* mongodb_* redis_* s3_*
"""
# These tune a broker or the insides of a worker, or turn off what djbus does not do anyway.
_MOOT = """
    broker_* control_* event_* beat_max_loop_interval beat_schedule_filename beat_sync_every
    beat_remote_control_max_tick_age task_compression task_create_missing_queue_*
    task_default_delivery_mode task_default_queue_type task_default_exchange
    task_default_routing_key task_publish_retry* task_queue_max_priority
    worker_cancel_long_running_tasks_on_connection_loss worker_deduplicate_successful_tasks
    worker_detect_quorum_queues worker_disable_prefetch worker_enable_prefetch_count_reduction
    worker_enable_remote_control worker_eta_task_limit worker_hijack_root_logger worker_log_color
    worker_lost_wait worker_pool_putlocks worker_pool_start_method worker_proc_alive_timeout
    worker_redirect_stdouts worker_state_db worker_timer*
"""
_QUIET = (_HONOURED + _OF_BACKENDS + _MOOT).split()
_ADVICE = {
    "beat_cron_starting_deadline": "A missed tick runs once, however late. To skip it, move the "
    'entry to DJBUS["RECURRING_TASKS"], with "missed": "skip".',
    "beat_enable_remote_control worker_pool_restarts": "Use manage.py bus, or the dashboard.",
    "security_*": "Jobs are not signed. The database's own permissions guard them.",
    "task_acks_on_*": "A job that fails or times out is dead, and can "
    "be redriven. After a crash, acks_late decides.",
    "task_default_exchange_type worker_direct": "There are no exchanges. Route by queue name.",
    "task_protocol": "Jobs use protocol 2.",
    "task_send_sent_event worker_send_task_events": "There are no events for Flower. The "
    "dashboard and /metrics show every job.",
    "worker_agent worker_consumer": "Use the signal worker_process_init or worker_ready.",
    "worker_autoscaler": 'Set "processes" in DJBUS["WORKERS"], and scale by adding hosts.',
    "worker_*soft_shutdown*": 'DJBUS["DRAIN"] is how long running jobs get to finish.',
    "worker_*log_* worker_redirect_stdouts_level": "Django's LOGGING decides what is printed.",
    "worker_prefetch_multiplier": "A worker reserves only jobs that it will start within moments.",
}
UNKNOWN = "djbus does not know this setting."


def advice(name: str, conf: Any) -> str | None:
    """What to tell a project that has changed the setting, if anything."""
    if fnmatchcase(name, "result_*expires") and not conf.result_backend:
        return 'A result is kept as long as its job: see DJBUS["KEEP_FINISHED"].'
    if any(fnmatchcase(name, pattern) for pattern in _QUIET):
        return None
    for patterns, text in _ADVICE.items():
        if any(fnmatchcase(name, pattern) for pattern in patterns.split()):
            return text
    return UNKNOWN
