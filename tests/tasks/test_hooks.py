from djbus.tasks.hooks import Hook


def test_latest_value_counts_in_whatever_order_they_are_removed():
    hook = Hook()
    for value in "abc":
        hook.register(value)

    remaining = []
    for value in "bca":
        hook.unregister(value)
        remaining.append(hook.current)

    assert remaining == ["c", "a", None]
