"""`current_job().cause`."""

from collections.abc import Mapping
from typing import Any, Self


class Cause(str):
    """Why the job that an `on_failure` is for did not succeed. It is a sentence, with facts."""

    job_id: str
    task: str
    # "dead", "cancelled", "discarded" or "expired".
    outcome: str
    # For a dead job, how it died, such as "exhausted" or "crashed". For another, "dependency",
    # "batch", "key_full", or else its outcome.
    code: str
    # The dotted class path and the text of a dead job's last error.
    error: str | None
    message: str | None

    @classmethod
    def of(cls, about: Mapping[str, Any]) -> Self:
        outcome, code, error = about["outcome"], about["code"], about["error"]
        ending = outcome if code == outcome else f"{outcome} ({code})"
        detail = f": {error.rpartition('.')[2]}: {about['message']}" if error else "."
        cause = cls(f"Job {about['job']} ended as {ending}{detail}")
        cause.job_id, cause.task = str(about["job"]), about["task"]
        cause.outcome, cause.code = outcome, code
        cause.error, cause.message = error, about["message"]
        return cause
