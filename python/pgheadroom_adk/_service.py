"""The session service."""

import asyncio
import json
import weakref
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from google.adk.errors.input_validation_error import InputValidationError
from google.adk.events.event import Event
from google.adk.platform.time import get_time
from google.adk.platform.uuid import new_uuid
from google.adk.sessions.base_session_service import BaseSessionService, GetSessionConfig, ListSessionsResponse
from google.adk.sessions.session import Session

from . import _options, _rows
from ._bridge import Bridge

# No session is ever at this revision, so an append that expects it can only be a repeat.
_NO_REVISION = "-1000000"


@dataclass(frozen=True)
class SessionPage:
    """Part of a list of sessions. `next` is what to pass as `after` for the next page, if there is one."""

    sessions: list[Session]
    next: str | None


class PostgresSessionService(BaseSessionService):
    """Sessions in PostgreSQL, on the tables of `DatabaseSessionService`. It connects on first use.

    Args:
        db_url: A URL as SQLAlchemy or psql takes it. Its query may hold any of the options below.
        uri: The same, under the name that `adk web` and `adk api_server` use. They pass `agents_dir` too.
        pool_size: Connections for each process. Default: 8.
        backlog: The most callers that may wait for one. Default: 50 times `pool_size`.
        acquire_timeout: Seconds to wait for one. Default: 2.
        lock_timeout: Seconds to wait for a lock. Default: 2.
        timeout: Seconds for a whole operation. Default: 30.
        take_turns: Appends after what others have written, in place of raising `StaleSessionError`.
        row_level_security: Turns it on, by application. `DatabaseSessionService` then finds no sessions.
    """

    def __init__(
        self,
        db_url: str | None = None,
        *,
        uri: str | None = None,
        agents_dir: str | None = None,
        pool_size: int | None = None,
        backlog: int | None = None,
        acquire_timeout: float | None = None,
        lock_timeout: float | None = None,
        timeout: float | None = None,
        take_turns: bool | None = None,
        row_level_security: bool | None = None,
    ) -> None:
        url = db_url or uri
        if not isinstance(url, str) or not url:
            raise ValueError("db_url must be a URL as a string, such as postgresql://app@localhost/agents")
        given = {
            "pool_size": pool_size,
            "backlog": backlog,
            "acquire_timeout": acquire_timeout,
            "lock_timeout": lock_timeout,
            "timeout": timeout,
            "take_turns": take_turns,
            "row_level_security": row_level_security,
        }
        url, self._options = _options.read(url, given)
        self._bridge = Bridge(url, self._options)
        # By the loop and the `Session` object, whose appends each need the revision that the last one left.
        self._turns: weakref.WeakValueDictionary[tuple[int, int], asyncio.Lock] = weakref.WeakValueDictionary()

    async def prepare_tables(self) -> None:
        """Connects and sets the tables up now, so that a wrong URL stops a server at its start."""
        await self._bridge.call(lambda engine, inbox: engine.open(inbox))

    async def close(self) -> None:
        """Closes the connections once the calls under way have ended. A later call opens new ones."""
        await self._bridge.call(lambda engine, inbox: engine.close(inbox))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def metrics(self) -> str:
        """This process's pool and lock waits, in Prometheus' text format. Empty until it has connected."""
        return self._bridge.engine.metrics()

    async def create_session(
        self, *, app_name: str, user_id: str, state: dict[str, Any] | None = None, session_id: str | None = None
    ) -> Session:
        names, text, at = (app_name, user_id, session_id or new_uuid()), _rows.state_json(state), get_time()
        row = await self._bridge.call(lambda engine, inbox: engine.create(inbox, names, text, _rows.micros(at)))
        return await _rows.session(app_name, row)

    async def get_session(
        self, *, app_name: str, user_id: str, session_id: str, config: GetSessionConfig | None = None
    ) -> Session | None:
        last, after = (config.num_recent_events, config.after_timestamp) if config else (None, None)
        if last is not None and last < 0:
            raise InputValidationError("num_recent_events must be 0 or more")
        names, since = (app_name, user_id, session_id), None if after is None else _rows.micros(after)
        row = await self._bridge.call(lambda engine, inbox: engine.get(inbox, names, last, since))
        return None if row is None else await _rows.session(app_name, row)

    async def list_sessions(self, *, app_name: str, user_id: str | None = None) -> ListSessionsResponse:
        return ListSessionsResponse(sessions=(await self._list(app_name, user_id, None, None)).sessions)

    async def list_sessions_page(
        self, *, app_name: str, user_id: str | None = None, size: int = 100, after: str | None = None
    ) -> SessionPage:
        """Part of `list_sessions`. A session that is written between two pages moves, and may be in both or neither."""
        return await self._list(app_name, user_id, size, after)

    async def _list(self, app_name: str, user_id: str | None, size: int | None, after: str | None) -> SessionPage:
        rows, rest = await self._bridge.call(lambda engine, inbox: engine.list(inbox, app_name, user_id, size, after))
        return SessionPage(await _rows.each(partial(_rows.session, app_name), rows), rest)

    async def delete_session(self, app_name: str, user_id: str, session_id: str) -> None:
        await self._bridge.call(lambda engine, inbox: engine.delete(inbox, (app_name, user_id, session_id)))

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        return dict(
            json.loads(await self._bridge.call(lambda engine, inbox: engine.user_state(inbox, app_name, user_id)))
        )

    async def append_event(self, session: Session, event: Event) -> Event:
        await self._append(session, [event])
        return event

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Stores all of them or none."""
        await self._append(session, events)
        return list(events)

    async def _append(self, session: Session, events: list[Event]) -> None:
        """`session` changes once the events are known to be stored, also when the task is cancelled."""
        events = [event for event in events if not event.partial]
        if not events:
            return
        names, rows = (session.app_name, session.user_id, session.id), [_rows.event_row(event) for event in events]

        def commit(answer: tuple[str, int] | None) -> None:
            if answer is None:
                return
            (revision, repeated), had = answer, _rows.revision(session)
            # Each event is one revision. Repeats that the object has not missed are in its state already.
            old = repeated if had is not None and int(revision) - int(had) < len(events) else 0
            known = {event.id for event in session.events} if repeated else set()
            for event, ((_, _, at, _), _) in zip(events[old:], rows[old:], strict=True):
                if event.id not in known:
                    self._apply_temp_state(session, event)
                    self._commit_event_to_session(session, self._trim_temp_delta_state(event))
                    session.last_update_time = at / 1_000_000
            session._storage_update_marker = _rows.MARKER + revision

        turn = self._turns.setdefault((id(asyncio.get_running_loop()), id(session)), asyncio.Lock())
        await turn.acquire()
        try:
            expected = None if self._options.take_turns else await self._revision(session)
        except BaseException:
            turn.release()
            raise
        await self._bridge.settle(
            lambda engine, inbox: engine.append(inbox, names, expected, rows), commit, turn.release
        )

    async def _revision(self, session: Session) -> str:
        if (revision := _rows.revision(session)) is not None:
            return revision
        last = GetSessionConfig(num_recent_events=1)
        stored = await self.get_session(
            app_name=session.app_name, user_id=session.user_id, session_id=session.id, config=last
        )
        return await self._revision(stored) if stored and _rows.is_current(session, stored) else _NO_REVISION
