#!/usr/bin/env python3
"""Sets PostgresSessionService beside ADK's DatabaseSessionService. Usage: bench_sessions.py URL URL

Give it two throwaway databases on one server, so that ADK's service runs without our trigger. Install a release build
of the wheel, and google-adk[db] with asyncpg.
"""

import asyncio
import gc
import statistics
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial

from google.adk.events import Event, EventActions
from google.adk.sessions import BaseSessionService, DatabaseSessionService, Session
from google.genai import types

from pgheadroom_adk import PostgresSessionService

ROUNDS, SECONDS = 5, 3


def event(step: int) -> Event:
    content = types.ModelContent("A sentence of an answer. " * 10)
    return Event(
        author="agent", invocation_id="turn", content=content, actions=EventActions(state_delta={"step": step})
    )


async def get(service: BaseSessionService, session: Session) -> Session:
    read = await service.get_session(app_name=session.app_name, user_id=session.user_id, session_id=session.id)
    assert read
    return read


async def turns_per_second(concurrency: int, service: BaseSessionService) -> float:
    """A turn is a get and eight appends. A session has three, so that the faster service does not read more."""

    async def converse(user_id: str) -> int:
        turns = 0
        while time.monotonic() < start + SECONDS:
            if turns % 3 == 0:
                session = await service.create_session(app_name="bench", user_id=user_id)
            session = await get(service, session)
            for step in range(8):
                await service.append_event(session, event(step))
            turns += 1
        return turns

    start = time.monotonic()
    return sum(await asyncio.gather(*(converse(f"user{n}") for n in range(concurrency)))) / (time.monotonic() - start)


async def main(our_url: str, stock_url: str) -> None:
    stock_url = stock_url.replace("postgresql:", "postgresql+asyncpg:")
    async with PostgresSessionService(our_url) as ours, DatabaseSessionService(stock_url) as stock:

        async def compare(title: str, rate: Callable[[BaseSessionService], Awaitable[float]]) -> None:
            rounds = [(await rate(ours), await rate(stock)) for _ in range(ROUNDS)]
            a, b = (statistics.median(column) for column in zip(*rounds, strict=True))
            low, *_, high = ratios = sorted(a / b for a, b in rounds)
            print(f"| {title} | {a:.3g} | {b:.3g} | {statistics.median(ratios):.2f} × ({low:.2f} to {high:.2f}) |")

        both: list[BaseSessionService] = [ours, stock]
        long = {service: await service.create_session(app_name="bench", user_id="long") for service in both}
        for concurrency in (1, 32):
            await compare(f"Turns per second, {concurrency} at once", partial(turns_per_second, concurrency))
        for service, session in long.items():
            await service.append_events(session, [event(step) for step in range(10_000)])
            session.events.clear()

        async def loads_per_second(service: BaseSessionService) -> float:
            gc.collect()
            start = time.monotonic()
            assert len((await get(service, long[service])).events) == 10_000
            return 1 / (time.monotonic() - start)

        await compare("Loads of 10,000 events per second", loads_per_second)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__))
