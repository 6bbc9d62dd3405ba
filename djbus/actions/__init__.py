"""Everything that an operator can do, each declared once.

The dashboard, the command line, the public API and Activity take an action's name, states and
words from here. The write itself is in `operations`.
"""

# ruff: noqa: F403
from djbus.actions.entries import *
from djbus.actions.events import *
from djbus.actions.jobs import *
from djbus.actions.limits import *
from djbus.actions.manual import *
from djbus.actions.processes import *
from djbus.actions.queues import *
from djbus.actions.record import ALL as ALL
from djbus.actions.record import Action as Action
from djbus.actions.record import JobAction as JobAction
from djbus.actions.record import Wording as Wording
from djbus.actions.record import pattern as pattern
from djbus.actions.steps import *
from djbus.actions.workflows import *

ON_JOBS = {name: action for name, action in ALL.items() if isinstance(action, JobAction)}
