"""The tests that cannot pass on djbus, by what they look into."""

KINDS = {
    "They use remote control": [
        "test_revoke_by_stamped_headers_no_match",
        "test_revoked_by_headers_",
    ],
    "They look into the broker or into Redis": [
        "test_asyncresult_forget_cancels_subscription",
        "test_asyncresult_get_cancels_subscription",
        "test_chord_on_error",
        "test_task_sent_event_respects_publish_retry_limit",
    ],
    "They skip unless the backend is one of Celery's key-value stores": [
        "test_join_native_timeout_zero_",
        "test_simple_chord_with_a_delay_in_group_save",
    ],
    "They listen for task_received, from a worker in the test's own process": [
        "test_all_tasks_of_canvas_are_stamped",
        "test_err_linking_stamped_sig",
        "test_linking_stamped_sig",
        "test_replace_merge_stamps",
        "test_replaced_task_nesting_chain",
        "test_replaced_task_nesting_level_",
        "test_signal_bound_method_receivers",
        "test_stamping_workflow",
        "test_stamps_remain_on_task_retry",
        "test_task_received_has_access_to_stamps",
    ],
}


def kind_of(test: str) -> str | None:
    return next((kind for kind, names in KINDS.items() if any(n in test for n in names)), None)
