"""The secrets of a job or of an event, in a process that has it at hand."""

from djbus.store.claims import Claim
from djbus.tasks import registry
from djbus.tasks.serialization.secret_arguments import SecretArguments
from djbus.tasks.serialization.secret_values import Call, ChunkScrubber, Scrubber


def scrubber(task: str, call: str | Call) -> Scrubber:
    """`call` is the job's payload, or its arguments."""
    found = SecretArguments.find(task)
    if not found.versions and (renamed := registry.renamed_from(task)):
        found = SecretArguments.of(renamed)
    return Scrubber(found, call)


def of_claim(claim: Claim) -> Scrubber:
    """For the leader of a chunk, it hides the secrets of every item."""
    own = scrubber(claim.task, claim.payload)
    if claim.members:
        return ChunkScrubber(own.secret, [item.payload for item in claim.members])
    return own


def of_events(*parts: object) -> Scrubber:
    """Each part is an event, or a payload or headers."""
    return Scrubber(SecretArguments(), (parts, {}))
