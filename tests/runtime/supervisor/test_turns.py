"""In a fleet, about one worker claims for each hint, and no hint is lost if that one cannot."""

import signal
from collections import Counter
from types import SimpleNamespace

import pytest
from django.db.models import F

from djbus.conf.schema import WorkerGroup
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.models import Process
from djbus.runtime.scheduler.scheduler import _Duty
from djbus.runtime.supervisor.relay import Relay
from djbus.runtime.supervisor.rota import Rota
from djbus.runtime.worker.claimer import Claimer
from djbus.store import hints
from djbus.store.fleet import peers, processes
from djbus.store.hints import Hints, Turn
from tests.project.tasks import hold, mark
from tests.support.commands import WORKERS_ONLY
from tests.support.jobs import returned
from tests.support.waiting import wait_for

HOSTS = 24
TWO_WORKERS = (WorkerGroup(),) * 2


class Child:
    """What a relay sees of a child. It keeps the hints that it is sent."""

    def __init__(self, host, number, group):
        self.host, self.name, self.group, self.is_healthy = host, f"{host}/{number}", group, True
        flags = {"quiet": 0, "draining": 0, "slowed_by": 0}
        self.shared = SimpleNamespace(ready=1, idle=1, held=0, running=[0] * 4, **flags)
        self.told = []
        self.channel = SimpleNamespace(
            send=lambda one: self.told.append(Hints.decode(one.encode()))
        )

    def peer(self):
        queues = self.group and frozenset(self.group.queues)
        return peers.Peer(self.name, self.host, queues, "same", True)


class Fleet:
    def __init__(self, hosts=HOSTS, groups=TWO_WORKERS, poll=1):
        self.hosts = {
            f"h{n}": [Child(f"h{n}", *child) for child in enumerate([*groups, None])]
            for n in range(hosts)
        }
        self.children = [child for children in self.hosts.values() for child in children]
        self.rotas = {host: Rota(host) for host in self.hosts}
        self.relays = {host: Relay(rota, poll) for host, rota in self.rotas.items()}
        for rota in self.rotas.values():
            rota.follow([child.peer() for child in self.children])

    def notify(self, *payloads):
        for child in self.children:
            child.told.clear()
        for host, relay in self.relays.items():
            relay.pass_on(list(payloads), self.hosts[host])
        return self

    def given(self, turn):
        workers = [child for child in self.children if child.group]
        return [child for child in workers if any(turn in one.turn for one in child.told)]


def hint(place, **facts):
    one = Hints()
    one.add("default", place)
    vars(one).update(facts)
    return one.encode()


def test_one_worker_is_called_for_each_job_and_one_on_another_host_backs_it_up():
    fleet, firsts = Fleet(), Counter()
    for place in range(1000):
        fleet.notify(hint(place))
        [first], [backup] = fleet.given(Turn.FIRST), fleet.given(Turn.BACKUP)
        assert first.host != backup.host
        assert sum(len(child.told) for child in fleet.children if child.group) == 2
        firsts[first.host] += 1
    assert len(firsts) == HOSTS
    assert max(firsts.values()) < 100


@pytest.mark.parametrize(("jobs", "called"), [(2, 2), (5, 5), (48, 48), (10_000, 48)])
def test_a_burst_calls_as_many_workers_as_it_has_jobs(jobs, called):
    assert len(Fleet().notify(hint(1, jobs=jobs)).given(Turn.FIRST)) == called


def test_notifications_that_arrive_together_each_have_their_turn():
    fleet, payloads = Fleet(), [hint(place) for place in range(5)]
    singly = {fleet.notify(one).given(Turn.FIRST)[0].host for one in payloads}
    assert {child.host for child in fleet.notify(*payloads).given(Turn.FIRST)} == singly


def test_a_single_host_takes_no_turns():
    assert len(Fleet(1).notify(hint(1)).given(Turn.EVERYONE)) == 2


@pytest.mark.parametrize("payloads", [[], ["nonsense"], ["[[],null,false,[],[1e999,[],0]]"]])
def test_every_worker_looks_if_hints_were_missed_or_make_no_sense(payloads):
    workers = [child for child in Fleet().notify(*payloads).children if child.group]
    assert all(child.told[0].vague for child in workers)


def test_each_kind_of_worker_is_called_since_a_hint_may_stand_for_jobs_of_any_queue():
    groups = [WorkerGroup(queues=("default",)), WorkerGroup(queues=("mail",))]
    fleet = Fleet(groups=[*groups, WorkerGroup(standby=5)]).notify(hint(1))
    assert Counter(child.group for child in fleet.given(Turn.FIRST)) == Counter(groups)
    assert len(fleet.given(Turn.EVERYONE)) == HOSTS


@pytest.mark.parametrize("state", [{"held": 1}, {"quiet": 1}, {"draining": 1}])
def test_a_host_calls_its_freest_worker(state):
    fleet = Fleet()
    [usual] = fleet.notify(hint(1)).given(Turn.FIRST)
    vars(usual.shared).update(state)
    [other] = fleet.notify(hint(1)).given(Turn.FIRST)
    assert (other.host, other is usual) == (usual.host, False)


def test_workers_that_are_busy_or_seldom_poll_are_told_too():
    assert len(Fleet(poll=60).notify(hint(1)).given(Turn.LAST)) == 2 * HOSTS - 2
    fleet = Fleet()
    for child in fleet.children:
        child.shared.idle = 0
    assert len(fleet.notify(hint(1)).given(Turn.LAST)) == 2 * HOSTS - 2


def test_a_host_that_is_full_or_draining_is_passed_over():
    fleet = Fleet(3)
    [full] = fleet.notify(hint(1)).given(Turn.FIRST)
    [draining] = fleet.notify(hint(2, unable={full.name})).notify(hint(1)).given(Turn.FIRST)
    [last] = fleet.notify(hint(3, unable={draining.host})).notify(hint(1)).given(Turn.FIRST)
    assert len({full.host, draining.host, last.host}) == 3
    assert fleet.rotas[full.host].rank(frozenset("*"), hint(1), now=1e12) == 0

    fleet.notify(hint(4, unable={last.name}))
    assert fleet.given(Turn.FIRST) == []
    assert len(fleet.given(Turn.EVERYONE)) == 6


def test_hosts_that_have_not_heard_of_a_death_still_agree_on_the_backup():
    fleet = Fleet()
    [dead], [backup] = fleet.notify(hint(1)).given(Turn.FIRST), fleet.given(Turn.BACKUP)
    fleet.rotas[backup.host].pass_over([dead.host], 0)
    assert backup in fleet.notify(hint(1)).given(Turn.FIRST)


def test_two_schedulers_keep_the_full_pace_and_one_hears_of_plain_jobs():
    def told(payload):
        return [one.host for one in Fleet().notify(payload).children if one.told and not one.group]

    assert told(hint(1)) == ["h0"]
    assert told(Hints(due_in=0).encode()) == ["h0", "h1"]

    fleet = Fleet()
    schedulers = [children[-1] for children in fleet.hosts.values()]
    for unable, paces in [((), [0, 0, 24, 24]), (["h0"], [0, 0, 0, 23])]:
        fleet.notify(hint(1, unable=set(unable)))
        for one in schedulers:
            fleet.relays[one.host].pace([one])
        assert [one.shared.slowed_by for one in schedulers[:4]] == paces


def test_a_scheduler_leaves_its_duties_only_to_those_with_the_same_code_that_hear():
    rota, own = Rota("own"), peers.Peer("own/0", "own", None, "new", True)
    others = [peers.Peer(f"{n}/0", n, None, "new", True) for n in "abc"]
    rota.follow([*others, own])
    assert rota.scheduler_place == (3, 4)
    rota.follow([others[0]._replace(duties="old"), others[1]._replace(hears=False), own])
    assert rota.scheduler_place == (0, 2)


def test_a_slowed_duty_goes_on_with_a_backlog_and_catches_up_once_it_is_needed():
    duty = _Duty(float, due=101, ran_at=100, delay=1)
    assert (duty.next_at(24), duty.next_at(0)) == (124, 101)
    assert _Duty(float, due=100, ran_at=100, delay=0).next_at(24) == 100
    assert _Duty(float, due=101, ran_at=100, delay=1, longest_gap=3).next_at(24) == 103


@pytest.mark.django_db
def test_peers_are_only_the_processes_that_can_be_relied_on():
    def host(name, own=None, **child):
        setup = {"duties": "d", "listens": True}
        facts = {"setup": setup, "ready": True} | (own or {})
        child = {"queues": ("*",), "ready": True} | child
        rows = [
            processes.Registration(name, None, "supervisor", name, 1, "", **facts),
            processes.Registration(f"{name}/0", name, "worker", name, 2, "", **child),
        ]
        processes.beat(Caller(), rows, 600)

    host("well")
    host("deaf", {"condition": "deaf"})
    host("polling", {"setup": {"duties": "d"}})
    host("burst or old release", {"setup": None})
    host("draining", {"draining": True})
    host("starting", ready=False)
    host("quiet", condition="quiet")
    host("standby", setup={"standby": 5})
    host("late")
    Process.objects.filter(host="late").update(beat_at=F("beat_at") - F("lease") * 0.6)

    found = peers.receive(*Caller().run(peers.REQUEST))
    hears = {one.supervisor: one.hears for one in found}
    assert hears == {"well": True, "deaf": False, "polling": False}


@pytest.mark.parametrize("turn", [Turn.FIRST, Turn.BACKUP])
def test_a_worker_with_no_room_passes_on_only_what_is_still_ready(transactional_db, turn):
    listener = Session("listener", "")
    claimer = Claimer(Caller(), "full", WorkerGroup(queues=("default",)), poll=60)

    def passed_on(now):
        listener.execute(f"LISTEN {hints.CHANNEL}")
        claimer.on_hints(Hints(turn=turn), now)
        for later in (1, 2):
            claimer.plan(0, now + later)
        listener.execute(f"NOTIFY {hints.CHANNEL}, 'end'")
        payloads = listener.notifications(10)
        listener.close()
        return list(map(Hints.decode, payloads[:-1]))

    mark.using(queue_name="other").enqueue("not served")
    assert passed_on(100) == []
    mark.enqueue("left")
    [left] = passed_on(200)
    assert ([queue for queue, _ in left.places], left.unable) == (["default"], {"full"})


@pytest.mark.django_db
@pytest.mark.parametrize(("turn", "within"), [(Turn.BACKUP, 0.05), (Turn.LAST, 1)])
def test_a_later_turn_makes_no_claim_unless_the_job_is_still_there(turn, within):
    claimer = Claimer(Caller(), "later", WorkerGroup(), poll=60)
    claimer.plan(4, 100)
    claimer.on_hints(Hints.decode(hint(1, turn=turn)), 110)
    assert not claimer.plan(4, 110)[0].ranges
    assert 110 < claimer.next_at(110) <= 110 + within
    assert not claimer.plan(4, 112)[0].ranges

    mark.enqueue("untaken")
    claimer.on_hints(Hints(turn=turn), 120)
    assert claimer.plan(4, 120 + within)[0].ranges


def test_no_wake_up_is_lost_to_hosts_that_are_busy_frozen_or_dead(site, ledger):
    """Nothing polls or misses a heartbeat within the test, so only hints can start its jobs."""
    project = site(DJBUS={"POLL": 600, "LEASE": 600})
    hosts = [project.runbus(WORKERS_ONLY, "--threads", "1", "--processes", "1") for _ in range(3)]
    wait_for(lambda: len(peers.receive(*Caller().run(peers.REQUEST))) == 3, interval=0.15)
    pids = {host.workers()[0].pid: host for host in hosts}
    for host in hosts:
        # A change of condition makes a heartbeat, with which a host reads its peers.
        for wish in ("quiet", None):
            Process.objects.filter(pid=host.pid).update(wish=wish)
            hints.send_now(Caller(), Hints(vague=True))
            wait_for(lambda: (host.workers()[0].condition or None) == wish)  # noqa: B023

    def run_some(name):
        for number in range(6):
            assert returned(mark.enqueue(f"{name}{number}"))

    for name in "abc":
        hold.enqueue(name)
    busy = [pids[start.pid] for start in wait_for(lambda: ledger.starts()[2:] and ledger.starts())]
    ledger.release(ledger.started()[0])
    run_some("busy")

    busy[1].signal(signal.SIGSTOP, group=True)
    busy[2].kill()
    run_some("alone")
