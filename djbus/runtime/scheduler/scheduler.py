"""The scheduler's loop over its periodic duties. Any number of hosts may run them at once.

In a fleet, two schedulers keep the full pace, and all the others together add about one more.
"""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import monotonic

import psycopg
from django.db import connections

from djbus.db.loop import Loop
from djbus.db.session import Session
from djbus.deploy.firing import Deployer
from djbus.events.relay import Relay
from djbus.limits import breakers, waking
from djbus.recurring.ticking import Ticker
from djbus.runtime import extension, manifest
from djbus.runtime.process import rescue
from djbus.runtime.process.child_loop import ChildLoop
from djbus.runtime.process.spawn import ChildConfig
from djbus.store import hints, logs, sequences, upkeep
from djbus.store.fleet import processes, task_sessions
from djbus.store.hints import LOOK_AGAIN, Hints
from djbus.store.upkeep import ROLL_UP_EVERY
from djbus.streams import log
from djbus.tasks.reporting import operator_signals
from djbus.workflows import followups

_RESCUE_BATCH = 1000
_LONGEST_OUTBOX_WAIT = 0.25
# Unless it has more to do, a duty rests for at least this many times what it took.
_REST = 5
# A ticker that has not looked for 5 s takes itself to have been down, and may skip ticks.
_LONGEST_TICK_GAP = 3.0
# The SQLSTATEs of a lost connection, a read-only server, exhausted resources and a shutdown.
_OUTAGES = ("08", "25006", "53", "57P")


@dataclass
class _Duty:
    # `run` gives the seconds until it should run again.
    run: Callable[[], float]
    due: float = 0.0
    rests_until: float = 0.0
    # The longest that a scheduler may leave it to others.
    longest_gap: float = math.inf
    ran_at: float = -math.inf
    # What `run` last gave.
    delay: float = 0.0

    def next_at(self, slowed_by: int) -> float:
        gap = max(self.delay, 1) * slowed_by if slowed_by and self.delay > 0 else 0
        return max(self.due, self.rests_until, self.ran_at + min(gap, self.longest_gap))


class _OutboxLoop(Loop):
    """The thread for one outbox, so that trouble with that database holds up no duty.

    The relay is safe to cut off at any point, so it simply ends with its process.
    """

    name = "outbox relay"

    def __init__(self, config: ChildConfig, alias: str) -> None:
        self._relay = Relay(alias)
        self._session = Session("relay", config.schema)
        self._wait = min(config.settings.poll, _LONGEST_OUTBOX_WAIT)

    def step(self) -> float:
        return 0 if self._relay.step(self._session) else self._wait


class Scheduler(ChildLoop):
    def __init__(self, config: ChildConfig) -> None:
        super().__init__(config)
        self._settings = config.settings
        self._promotion = _Duty(self._promote)
        deploys = () if config.burst else config.declared
        deployer = Deployer(deploys, config.revision, config.settings.lease)
        self._ticking = _Duty(
            partial(Ticker(config.declared).step, self.session), longest_gap=_LONGEST_TICK_GAP
        )
        self._waking = _Duty(self._wake)
        self._freed: set[str] = set()
        self._swept_to = self._rechecked_to = ""
        self._steps_swept_to = self._logs_swept_to = self._fingerprinted_to = 0
        self._followups = _Duty(self._run_followups)
        self._lost_sessions = _Duty(
            partial(task_sessions.end_lost, self.session, config.schema, config.settings.lease),
            longest_gap=0,
        )
        self._duties = [
            # This is first, because the others take numbers from the sequences.
            _Duty(self._keep_sequences),
            _Duty(self._rescue),
            self._lost_sessions,
            _Duty(self._expire),
            self._promotion,
            self._waking,
            self._followups,
            _Duty(self._sweep),
            _Duty(self._recheck),
            _Duty(self._sweep_steps),
            _Duty(self._sweep_logs),
            _Duty(self._reconcile),
            self._ticking,
            *(_Duty(run, longest_gap=0) for run in extension.current().duties()),
            _Duty(partial(deployer.step, self.session)),
            _Duty(self._prune),
            _Duty(self._discard_dead),
            _Duty(self._fingerprint_dead),
            _Duty(self._place_stream_events),
            _Duty(self._roll_up, due=monotonic() + 1),
            _Duty(self._prune_statistics, due=monotonic() + 10),
            _Duty(self._track_vacuum_lag, due=monotonic() + 10),
        ]
        self._rescue_every = min(self._settings.lease / 4, 1)
        self._awake_at = monotonic()
        # The database may only just have come back, with living hosts yet to reconnect.
        self._trust_beats_at = monotonic() + min(self._settings.lease / 4, 3)
        self._rescue_is_pending = False
        self._look_again_at = 0.0
        has_alerts = bool(self._settings.alerts.destinations)
        self._alerts = extension.alert_watch.require()(config.burst) if has_alerts else None

    def serve(self) -> None:
        super().serve()
        if self._alerts:
            self._alerts.stop()

    def start(self) -> None:
        if self._alerts:
            self._alerts.start()
        for alias in self._settings.outboxes:
            loop = _OutboxLoop(self.config, alias)
            threading.Thread(target=loop.run, name="relay", daemon=True).start()

    def is_finished(self) -> bool:
        return bool(self.shared.draining)

    def on_hints(self, hints: Hints) -> None:
        self._look_again_at = monotonic() + LOOK_AGAIN
        soon = min(monotonic() + hints.due_in, self._look_again_at)
        self._promotion.due = min(self._promotion.due, soon)
        self._followups.due = min(self._followups.due, 0 if hints.followups else soon)
        self._freed |= hints.keys
        if hints.due_in < math.inf:
            self._waking.due = min(self._waking.due, monotonic() + hints.due_in)

    def step(self) -> float:
        self._notice_suspension()
        slowed_by = self.shared.slowed_by
        for duty in self._duties:
            if (began := monotonic()) >= duty.next_at(slowed_by):
                try:
                    delay = duty.run()
                except Exception as error:
                    self._failed(duty, error, monotonic() - began)
                    raise
                finally:
                    # Receivers and middleware may have opened Django connections.
                    connections.close_all()
                now = monotonic()
                rest = min((now - began) * _REST, self._rescue_every) if delay > 0 else 0
                duty.due, duty.rests_until = now + delay, now + rest
                duty.ran_at, duty.delay = now, delay
        more_ticks = self._ticking.due <= monotonic()
        self.shared.idle = not (self._rescue_is_pending or more_ticks)
        if not self.shared.ready:
            # The supervisor relays no hints to a child that is starting, so look once more.
            self.shared.ready = True
            self.on_hints(Hints(due_in=0))
        return min(duty.next_at(slowed_by) for duty in self._duties) - monotonic()

    def _failed(self, duty: _Duty, error: Exception, took: float) -> None:
        state = getattr(error, "sqlstate", None) or "08"
        outage = isinstance(error, psycopg.Error) and state.startswith(_OUTAGES)
        if outage or duty.run == self._rescue:
            # Whatever cut this process off may have kept live hosts from beating too.
            self._trust_beats_at = monotonic() + self._settings.lease
        else:
            # A duty that keeps failing must leave time for the others.
            duty.rests_until = monotonic() + max(took * _REST, self._rescue_every)

    def _keep_sequences(self) -> float:
        sequences.keep(self.session)
        return sequences.KEEP_EVERY

    def _promote(self) -> float:
        look_in = self._next_look_in()
        promotion = upkeep.promote(self.session)
        hints.send(self.session, promotion.hints)
        return min(promotion.next_in, look_in)

    def _run_followups(self) -> float:
        look_in = self._next_look_in()
        found = followups.run(self.session)
        if found.hints:
            self.on_hints(found.hints)
            hints.send(self.session, found.hints)
        found.announce(self.session)
        return min(found.next_in, look_in)

    def _next_look_in(self) -> float:
        # A look before `_look_again_at` could miss the job of a held-back hint, so one is owed.
        owed_in = self._look_again_at - monotonic()
        return min(self._settings.poll, owed_in if owed_in > 0 else math.inf)

    def _wake(self) -> float:
        freed, self._freed = self._freed, set()
        return self._send_hints(waking.wake(self.session, freed))

    def _recheck(self) -> float:
        self._rechecked_to = followups.recheck(self.session, self._rechecked_to)
        return 1 if self._rechecked_to else 3

    def _sweep_steps(self) -> float:
        self._steps_swept_to = upkeep.sweep_steps(self.session, self._steps_swept_to)
        return 2 if self._steps_swept_to else 5

    def _sweep_logs(self) -> float:
        self._logs_swept_to = logs.sweep(self.session, self._logs_swept_to)
        return 2 if self._logs_swept_to else 10

    def _sweep(self) -> float:
        found = waking.wake(self.session, (), self._swept_to)
        self._swept_to = found.cursor
        self._waking.due = min(self._waking.due, monotonic() + self._send_hints(found))
        return 0 if found.has_backlog else 1

    def _send_hints(self, found: waking.WakeResult) -> float:
        hints.send(self.session, found.admit_result.hints)
        return max(found.next_in, 0)

    def _expire(self) -> float:
        expired = upkeep.expire(self.session)
        operator_signals.dropped(self.session, "expired", expired)
        return 0 if len(expired) == upkeep.EXPIRE_BATCH else 2

    def _reconcile(self) -> float:
        manifest.reconcile(self.session)
        return min(self._settings.lease / 4, 5)

    def _prune(self) -> float:
        keep = self._settings.keep_finished
        return 0 if upkeep.prune(self.session, keep) else min(max(keep / 2, 1), 10)

    def _discard_dead(self) -> float:
        discarded = upkeep.discard_dead(self.session, self._settings.keep_dead)
        operator_signals.dropped(self.session, "discarded", discarded, set(discarded))
        return 0 if len(discarded) == upkeep.EXPIRE_BATCH else 5

    def _fingerprint_dead(self) -> float:
        self._fingerprinted_to = upkeep.fingerprint_dead(self.session, self._fingerprinted_to)
        return 0.05 if self._fingerprinted_to else 3600

    def _track_vacuum_lag(self) -> float:
        upkeep.track_vacuum_lag(self.session)
        return 30

    def _place_stream_events(self) -> float:
        return min(log.place(self.session).next_in, 5)

    def _roll_up(self) -> float:
        return 0 if upkeep.roll_up(self.session, ROLL_UP_EVERY * 0.9) else ROLL_UP_EVERY

    def _prune_statistics(self) -> float:
        if self._settings.breaker is None:
            breakers.close_all(self.session)
        return 0 if upkeep.prune_statistics(self.session) else 600

    def _notice_suspension(self) -> None:
        lease, now = self._settings.lease, monotonic()
        if now - self._awake_at > lease * 0.75:
            # The host was suspended, and its own supervisor has not had time to beat yet.
            self._trust_beats_at = now + lease
        self._awake_at = now

    def _rescue(self) -> float:
        """Give back the jobs of processes whose heartbeat has been silent for a lease."""
        self._notice_suspension()
        lease, now = self._settings.lease, monotonic()
        if self._trust_beats_at - now > lease / 4:
            return self._rescue_every

        orphans = processes.orphans(self.session, lease, _RESCUE_BATCH)
        self._rescue_is_pending = bool(orphans) and now < self._trust_beats_at
        if self._rescue_is_pending:
            return min(self._trust_beats_at - now, self._rescue_every)
        stored = rescue.store(self.session, rescue.setbacks_of(self.session, orphans))
        if orphans:
            self._lost_sessions.due = 0
        rescue.announce_lost(orphans, stored)
        rescue.announce(self.session, stored)
        return 0 if len(stored.setbacks) == _RESCUE_BATCH else self._rescue_every
