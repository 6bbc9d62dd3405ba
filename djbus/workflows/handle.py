from djbus.tasks.batches import Batch as Batch
from djbus.tasks.batches import Counts as Counts
