from django.utils import timezone

import djbus


@djbus.task
def tell_time(*given):
    return timezone.now(), *given


@djbus.task(max_attempts=2, backoff=djbus.Backoff(base=600, cap=600))
def fail_once():
    if djbus.current_job().attempt == 1:
        raise djbus.Retry(600)


@djbus.task(rate_limit=djbus.RateLimit(2, per=3600))
def rationed():
    pass


@djbus.task
def wait_and_see(until):
    job = djbus.current_job()
    job.sleep("for a while", "1h")
    job.sleep("until then", until)
    return job.receive("orders.approved", timeout="1d") is not None


@djbus.task
async def tell_time_async():
    return timezone.now()
