import asyncio
import re

from google.adk.events import Event, EventActions

ADA = {"app_name": "shop", "user_id": "ada"}
CHAT = {**ADA, "session_id": "chat"}


def event(name, delta=None, **fields):
    return Event(
        id=str(name), author="user", invocation_id="i", actions=EventActions(state_delta=delta or {}), **fields
    )


def ids(session):
    return [event.id for event in session.events]


def metric(service, name):
    return sum(float(value) for value in re.findall(rf"^\w+_{name}{{.*}} (\S+)$", service.metrics(), re.MULTILINE))


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.01)


async def until_blocked(sql):
    await until(
        lambda: sql.fetchval("SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))")
    )
