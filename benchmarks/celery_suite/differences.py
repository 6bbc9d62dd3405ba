"""The tests that cannot pass on djbus, by what they look into."""

KINDS = {
    "They use remote control": [
        "test_revoke_by_stamped_headers_no_match",
        "test_revoke_keeps_state_of_task_started_elsewhere",
        "test_revoked_by_headers_",
    ],
    "They look into the broker or into Redis": [
        "test_asyncresult_forget_cancels_subscription",
        "test_asyncresult_get_cancels_subscription",
        "test_task_sent_event_respects_publish_retry_limit",
    ],
    "They listen for task_received, from a worker in the test's own process": [
        "test_replaced_task_nesting_chain",
        "test_replaced_task_nesting_level_",
        "test_signal_bound_method_receivers",
    ],
}


def kind_of(test: str) -> str | None:
    return next((kind for kind, names in KINDS.items() if any(n in test for n in names)), None)
