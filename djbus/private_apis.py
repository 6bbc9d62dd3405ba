"""The undocumented parts of Django, psycopg, asgiref and Python's own library that djbus needs.

A new version of any of them may change these, so `tests/test_private_apis.py` tries each.
"""

import atexit
import contextlib
import contextvars
import functools
import inspect
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, TextIO

import psycopg
from asgiref.sync import SyncToAsync, ThreadSensitiveContext, _restore_context
from django.core.management.base import OutputWrapper
from django.db import Error, connections, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.postgresql.base import DatabaseWrapper
from django.db.utils import DatabaseErrorWrapper
from django.dispatch import Signal
from django.http import HttpResponseBase
from django.views.decorators import debug
from psycopg import generators
from psycopg.adapt import AdaptersMap
from psycopg.pq import TransactionStatus
from psycopg.pq.abc import PGresult

CommitHook = Callable[[], object]


def is_under_test_runner() -> bool:
    """Whether `setup_test_environment` is in force, as under Django's runner and pytest-django."""
    state = getattr(sys.modules.get("django.test.utils"), "_TestState", None)
    return hasattr(state, "saved_data")


def is_in_test_case(connection: BaseDatabaseWrapper) -> bool:
    """Whether a `django.test.TestCase` holds the transaction, which will then never commit."""
    blocks = connection.atomic_blocks
    return bool(blocks and getattr(blocks[0], "_from_testcase", False))


def can_hook_commit(connection: BaseDatabaseWrapper) -> bool:
    """Whether Django runs `on_commit` hooks here. It does not in a manual transaction."""
    in_block = connection.in_atomic_block
    return bool(connection.commit_on_exit if in_block else connection.get_autocommit())


def commit_hooks(connection: BaseDatabaseWrapper) -> list[tuple[object, CommitHook, bool]]:
    """The list that Django keeps, with (savepoints, hook, whether it is robust) for each."""
    return connection.run_on_commit  # type: ignore[return-value]


def alias_that_raised(error: BaseException) -> str | None:
    """The alias of the connection for which Django made this error out of the driver's."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code is DatabaseErrorWrapper.__exit__.__code__:
            return getattr(getattr(frame.f_locals.get("self"), "wrapper", None), "alias", None)
    return None


def watches_queries(connection: BaseDatabaseWrapper) -> bool:
    """Whether Django logs this connection's queries, or has replaced `cursor` to forbid them."""
    return connection.queries_logged or "cursor" in vars(connection)


def forget_transaction(connection: BaseDatabaseWrapper) -> None:
    """Django would keep a connection that is closed inside `atomic`, and refuse its queries."""
    connection.in_atomic_block = connection.closed_in_transaction = False
    connection.needs_rollback = False
    connection.atomic_blocks, connection.savepoint_ids = [], []


def atomic_depth(connection: BaseDatabaseWrapper) -> int:
    """How many `atomic` blocks are open within the transaction's outermost."""
    return len(connection.savepoint_ids)


def on_new_wrapper(receiver: Callable[[BaseDatabaseWrapper], None]) -> None:
    """Django sends no signal as it makes a thread's wrapper for an alias."""
    create = connections.create_connection

    def create_and_tell(alias: str) -> BaseDatabaseWrapper:
        receiver(wrapper := create(alias))
        return wrapper

    connections.create_connection = create_and_tell  # type: ignore[method-assign]


def configure_session(connection: BaseDatabaseWrapper) -> None:
    """Set the time zone and the role, which Django leaves to its pool if it has one."""
    if getattr(connection, "pool", None):
        connection._configure_connection(connection.connection)  # type: ignore[attr-defined]
    connection.init_connection_state()


def await_results(raw: psycopg.Connection[Any]) -> list[PGresult]:
    """The results of what was sent with libpq's `send_query`."""
    results: list[PGresult] = raw.wait(generators.execute(raw.pgconn))
    return results


def before_each_transaction(
    raw: psycopg.Connection[Any], hook: Callable[[psycopg.Connection[Any]], None]
) -> None:
    """Call the hook just before a transaction begins, or a statement that is one by itself.

    The hook may run queries. It may leave libpq believing that a transaction is open, which the
    answer to the next statement corrects.
    """
    kind, libpq = type(raw), raw.pgconn
    entered_pipeline, is_unsent = None, False

    def call() -> None:
        nonlocal entered_pipeline
        pipeline = entered_pipeline = raw._pipeline
        if pipeline:
            raw._pipeline = None
            libpq.exit_pipeline_mode()
        try:
            hook(raw)
        finally:
            raw._pipeline = pipeline
        if pipeline:
            libpq.enter_pipeline_mode()

    def begin_statement() -> bytes:
        call()
        return kind._get_tx_start_command(raw)

    def start_query() -> Iterator[Any]:
        nonlocal is_unsent
        is_unsent = False
        if not raw.autocommit:
            yield from kind._start_query(raw)
        # The statements of one pipeline share a transaction.
        elif libpq.transaction_status == TransactionStatus.IDLE and (
            raw._pipeline is None or raw._pipeline is not entered_pipeline
        ):
            call()
            is_unsent = True

    def wait(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_unsent
        try:
            return kind.wait(raw, *args, **kwargs)
        except Exception:
            # psycopg refused the statement's parameters, so no answer has come to correct libpq.
            is_open = libpq.transaction_status == TransactionStatus.INTRANS
            if is_unsent and is_open and not raw._pipeline:
                libpq.send_query(b"")
                kind.wait(raw, generators.execute(libpq))
            raise
        finally:
            is_unsent = False

    vars(raw).update(
        lock=threading.RLock(),
        wait=wait,
        _start_query=start_query,
        _get_tx_start_command=begin_statement,
    )


def call_transaction_hook(raw: psycopg.Connection[Any]) -> None:
    """A statement that is sent without a cursor must call the hook itself."""
    if "_start_query" in vars(raw):
        raw.wait(raw._start_query())


def begin_if_due(raw: psycopg.Connection[Any]) -> None:
    """psycopg sends BEGIN only with a transaction's first statement through a cursor."""
    with raw.lock:
        raw.wait(raw._start_query())


def client_state_restorer(raw: psycopg.Connection[Any]) -> Callable[[Any], None]:
    """Gives a function that brings back a connection's options, handlers and adapters of now.

    It leaves the connection in autocommit mode.
    """
    names = ["row_factory", "cursor_factory", "server_cursor_factory", "_begin_statement"]
    names += ["_isolation_level", "_read_only", "_deferrable"]
    options = {name: getattr(raw, name) for name in names} | {"_autocommit": True}
    preparing, adapters = (raw.prepare_threshold, raw._prepared.prepared_max), raw.adapters
    notice, notify = raw._notice_handlers.copy(), raw._notify_handlers.copy()
    raw._adapters = AdaptersMap(adapters)

    def restore(raw: psycopg.Connection[Any]) -> None:
        vars(raw).update(options)
        if preparing[0] is None and raw.prepare_threshold is not None:
            raw._prepared.clear()
        raw._prepared.prepare_threshold, raw._prepared.prepared_max = preparing
        raw._notice_handlers[:], raw._notify_handlers[:] = notice, notify
        raw._adapters = AdaptersMap(adapters)
        if raw._notifies_backlog:
            raw._notifies_backlog.clear()

    return restore


def take_pools() -> list[object]:
    """Make Django forget its pools without closing them, and give them."""
    pools: dict[str, object] = DatabaseWrapper._connection_pools  # type: ignore[attr-defined]
    taken = list(pools.values())
    pools.clear()
    return taken


def close_connections_whose_setup_fails() -> None:
    """Django keeps a connection that broke as it was set up, and sends no signal of it."""
    connect = BaseDatabaseWrapper.connect

    @functools.wraps(connect)
    def guarded(connection: BaseDatabaseWrapper) -> None:
        try:
            connect(connection)
        except BaseException:
            if connection.connection is not None:
                with contextlib.suppress(Error):
                    connection.close()
            raise

    BaseDatabaseWrapper.connect = guarded  # type: ignore[method-assign,assignment]


def condition_sql(owner: Any, model: type[models.Model], editor: Any) -> str | None:
    """The condition of a check constraint, a unique constraint or an index."""
    is_check = isinstance(owner, models.CheckConstraint)
    sql: str | None = (owner._get_check_sql if is_check else owner._get_condition_sql)(
        model, editor
    )
    return sql


def receivers_of(signal: Signal, sender: type) -> tuple[list[Any], list[Any]]:
    """The sync receivers and the async ones."""
    return signal._live_receivers(sender)


def has_receiver_besides(signal: Signal, known: object) -> bool:
    receivers = signal.receivers
    try:
        return len(receivers) > 1 or receivers[0][0][0] != id(known)
    except IndexError:
        return False


def set_return_value(task_result: object, value: object) -> None:
    object.__setattr__(task_result, "_return_value", value)


def keep_out_of_log(response: HttpResponseBase) -> None:
    """Django logs every response with a 5xx status as an error, and mails `ADMINS` about it."""
    response._has_been_logged = True  # type: ignore[attr-defined]


def sensitive_variables_of(function: Callable[..., Any]) -> list[str]:
    """The names that `@sensitive_variables` marks on a function, with "*" if it marks all."""
    names: list[str] = []
    of_coroutines = vars(debug)["coroutine_functions_to_sensitive_variables"]
    layer: Any = function
    while layer is not None:
        if code := getattr(layer, "__code__", None):
            if code.co_name == "sensitive_variables_wrapper":
                # The wrapper sets its attribute only when it is called.
                names += inspect.getclosurevars(layer).nonlocals["variables"] or ["*"]
            marked = of_coroutines.get(hash(f"{code.co_filename}:{code.co_firstlineno}"), ())
            names += ["*"] if marked == "__ALL__" else marked
        layer = getattr(layer, "__wrapped__", None)
    return names


def stream_of(wrapper: OutputWrapper) -> TextIO:
    """What a management command's `stdout` or `stderr` writes to."""
    stream: TextIO = wrapper._out
    return stream


def sync_context() -> ThreadSensitiveContext | None:
    """The object by which asgiref picks the thread for `sync_to_async`. Each request has one."""
    return SyncToAsync.thread_sensitive_context.get(None)


def new_sync_context(executor: ThreadPoolExecutor) -> ThreadSensitiveContext:
    context = ThreadSensitiveContext()
    SyncToAsync.context_to_thread_executor[context] = executor
    return context


def enter_sync_context(context: ThreadSensitiveContext) -> None:
    SyncToAsync.thread_sensitive_context.set(context)


def sync_thread() -> Executor | None:
    """The executor that asgiref has made for the current context, if it can make another."""
    context = sync_context()
    if context is None or getattr(context, "_executor", None):
        return None
    return SyncToAsync.context_to_thread_executor.get(context)


def end_sync_thread() -> None:
    if context := sync_context():
        SyncToAsync.context_to_thread_executor.pop(context).shutdown(wait=False)


def adopt_locals() -> None:
    """asgiref shows a `Local`, such as Django's time zone, only to the thread that owns it."""
    _restore_context(contextvars.copy_context())


def add_thread(pool: ThreadPoolExecutor) -> None:
    """Start one more thread than the pool was made with."""
    pool._max_workers += 1
    # The pool counts a thread as idle once for each call that it has finished.
    while pool._idle_semaphore.acquire(blocking=False):
        continue
    ThreadPoolExecutor.submit(pool, int)


def run_exit_handlers() -> None:
    """Call what `atexit` has, the newest first, in a fork that will end without returning."""
    atexit._run_exitfuncs()
