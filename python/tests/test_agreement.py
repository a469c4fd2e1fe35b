"""Ours beside ADK's own service: on a database each, and together on one."""

import datetime
import itertools
import random

import pytest
from google.adk.errors import StaleSessionError
from google.adk.platform.time import reset_time_provider, set_time_provider
from google.adk.sessions import DatabaseSessionService, Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.genai import types
from support import ADA, CHAT, event, ids

from pgheadroom_adk import PostgresSessionService

KEYS = ["a", "b", "é", "", "app:a", "app:", "user:a", "user:app:b", "temp:a", "app:temp:a", 'q"\\', "\0"]
VALUES = [None, 0, -0.0, 1e23, 2**70, "x", "😀", "\0", "\\u0000", [], {"z": 1, "a": [None]}, b"\xff", datetime.date.min]


def told(answer):
    """As text, so that the order of keys and the sign of a zero count."""
    if isinstance(answer, Session):
        return repr((answer.id, answer.user_id, answer.state, answer.last_update_time, [*map(told, answer.events)]))
    if hasattr(answer, "sessions"):
        return [*map(told, answer.sessions)]
    return repr(answer.model_dump(exclude_defaults=True)) if hasattr(answer, "model_dump") else repr(answer)


async def play(service, seed):
    """Timestamps rise and ids are new, which keeps clear of the other service's defects."""
    chance, held, answers = random.Random(seed), [], []
    app, clock = f"app{seed}", itertools.count(1_700_000_000.123_456_7).__next__

    def delta():
        return {key: chance.choice(VALUES) for key in chance.sample(KEYS, chance.randrange(4))}

    def new_event():
        blob = types.Blob(data=chance.randbytes(5), mime_type="image/png")
        content = types.Content(
            role="user", parts=[types.Part(text=chance.choice(["hi", "\0"])), types.Part(inline_data=blob)]
        )
        return event(chance.random(), delta(), timestamp=clock(), partial=chance.random() < 0.1, content=content)

    for _ in range(60):
        set_time_provider(itertools.repeat(clock()).__next__)
        user = {"app_name": app, "user_id": chance.choice(["ada", "o'b"])}
        names = {**user, "session_id": chance.choice("xy")}
        kind = chance.choice(["create", "get", "get", "list", "delete", "user", *["append", "batch"] * 3 * bool(held)])
        session = chance.choice(held[-3:]) if kind in ("append", "batch") else None
        try:
            if kind == "create":
                answer = await service.create_session(**names, state=delta())
            elif kind == "get":
                last, after = chance.choice([None, None, 0, 1, 3]), chance.choice([None, None, clock() - 5])
                config = GetSessionConfig(num_recent_events=last, after_timestamp=after)
                answer = await service.get_session(**names, config=config)
            elif kind == "list":
                answer = await service.list_sessions(app_name=app, user_id=chance.choice([None, user["user_id"]]))
            elif kind == "delete":
                answer = await service.delete_session(**names)
            elif kind == "user":
                answer = await service.get_user_state(**user)
            elif kind == "append":
                if chance.random() < 0.2:
                    session._storage_update_marker = None
                answer = [told(await service.append_event(session, new_event())), told(session)]
            else:
                answer = [*map(told, await service.append_events(session, [new_event(), new_event()])), told(session)]
            held += [answer] * isinstance(answer, Session)
            answers.append((kind, told(answer)))
        except Exception as error:
            held = [other for other in held if other is not session]
            answers.append((kind, type(error).__name__))
    reset_time_provider()
    return answers


async def test_the_same_operations_give_the_same_answers(ours, new_database):
    outcomes = set()
    async with DatabaseSessionService((await new_database()).replace("postgresql:", "postgresql+asyncpg:")) as stock:
        for seed in range(20):
            plays = [await play(service, seed) for service in (stock, ours)]
            for step, (theirs, mine) in enumerate(zip(*plays, strict=True)):
                assert mine == theirs, f"seed {seed}, step {step}"
            outcomes |= {answer for _, answer in plays[0] if str(answer).endswith("Error")}
    assert outcomes == {"AlreadyExistsError", "SessionNotFoundError", "StaleSessionError"}


@pytest.mark.parametrize("column_type", ["json", "jsonb"])
async def test_a_rollout_there_and_back_loses_nothing(ours, stock, sql, column_type):
    await stock.prepare_tables()
    for table, column in [
        ("events", "event_data"),
        ("sessions", "state"),
        ("app_states", "state"),
        ("user_states", "state"),
    ]:
        await sql.execute(f"ALTER TABLE {table} ALTER {column} TYPE {column_type}")
    old = await stock.create_session(**CHAT, state={"a": 1, "app:a": 1})
    for name, at in [("2", 20.0), ("1", 10.0), ("3", 20.0)]:
        await stock.append_event(old, event(name, {"user:a": name}, timestamp=at))
    new = await ours.get_session(**CHAT)
    assert told(new) == told(await stock.get_session(**CHAT))

    # With one timestamp throughout, each still sees that the other has written.
    await stock.append_event(old, event(4, timestamp=20.0))
    with pytest.raises(StaleSessionError):
        await ours.append_event(new, event("lost", timestamp=20.0))
    await ours.append_events(old, [event(5, {"b": 2}, timestamp=20.0)])
    theirs = await stock.get_session(**CHAT)
    for name in (6, 7):
        await ours.append_event(old, event(name, {"app:b": name}, timestamp=20.0))
        with pytest.raises(StaleSessionError):
            await stock.append_event(theirs, event("lost", timestamp=20.0))

    await stock.append_event(await stock.get_session(**CHAT), event(8, timestamp=30.0))
    assert [tuple(row) for row in await sql.fetch("SELECT seq, id FROM events ORDER BY seq")] == [
        (n, str(n)) for n in range(1, 9)
    ]
    assert told(await ours.get_session(**CHAT)) == told(await stock.get_session(**CHAT))
    await stock.delete_session(**CHAT)
    assert await ours.get_session(**CHAT) is None


async def test_the_tables_that_it_makes_are_those_that_adk_makes(ours, stock, sql):
    shape = """SELECT table_name, column_name, udt_name, character_maximum_length, is_nullable
        FROM information_schema.columns WHERE table_schema = 'public'
        UNION SELECT tablename, indexdef, NULL, NULL, NULL FROM pg_indexes WHERE schemaname = 'public'"""
    await stock.prepare_tables()
    theirs = set(map(tuple, await sql.fetch(shape)))
    await sql.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    await ours.create_session(**CHAT)
    assert theirs <= set(map(tuple, await sql.fetch(shape)))
    await stock.append_event(await stock.get_session(**CHAT), event(1, {"user:a": 1}))
    assert ids(await ours.get_session(**CHAT)) == ["1"]


async def test_row_level_security_hides_the_sessions_from_other_clients(url, stock):
    await stock.create_session(**CHAT)
    async with PostgresSessionService(url, row_level_security=True) as ours:
        assert len((await ours.list_sessions(**ADA)).sessions) == 1
    assert await stock.get_session(**CHAT) is None
