#!/usr/bin/env python3
"""200 agent turns at once, each 8 s long, on a pool of 8. Usage: turns.py URL

Give it a throwaway database. It counts the busy connections, and prints the `size pool` command that predicts them.
"""

import asyncio
import random
import re
import statistics
import sys
import time

from google.adk.events import Event, EventActions

from pgheadroom_adk import PostgresSessionService

CONCURRENT, TURN_SECONDS, EVENTS, TURNS = 200, 8, 8, 3


def metric(service: PostgresSessionService, pattern: str) -> float:
    return float(re.findall(rf"^db_client_connection_{pattern}.*}} (\S+)$", service.metrics(), re.MULTILINE)[0])


async def converse(service: PostgresSessionService, user_id: str) -> None:
    await asyncio.sleep(random.uniform(0, TURN_SECONDS))
    session_id = (await service.create_session(app_name="example", user_id=user_id)).id
    for _ in range(TURNS):
        session = await service.get_session(app_name="example", user_id=user_id, session_id=session_id)
        assert session
        for step in range(EVENTS):
            # The model thinks, and no connection is held.
            await asyncio.sleep(TURN_SECONDS / EVENTS)
            await service.append_event(session, Event(author="agent", actions=EventActions(state_delta={"step": step})))


def measure(service: PostgresSessionService) -> None:
    """Over two turns' time, from when all have begun. Samples are taken at random, so they favour no moment."""
    time.sleep(TURN_SECONDS)
    totals = ("use_time_seconds_sum", "use_time_seconds_count")
    before, end, samples = [metric(service, name) for name in totals], time.monotonic() + 2 * TURN_SECONDS, []
    while time.monotonic() < end:
        time.sleep(random.expovariate(200))
        samples.append(metric(service, 'count.*state="used'))
    held, borrows = (metric(service, name) - was for name, was in zip(totals, before, strict=True))
    print(f"mean busy connections: {statistics.mean(samples):.3f}")
    hold = f"{EVENTS + 1}x{held / borrows * 1e6:.0f}us"
    print(f"compare: pgheadroom size pool --concurrent {CONCURRENT} --turn {TURN_SECONDS}s --hold {hold}")


async def main(url: str) -> None:
    async with PostgresSessionService(url, pool_size=8) as service:
        await service.prepare_tables()
        await asyncio.gather(
            asyncio.to_thread(measure, service), *(converse(service, f"user{n}") for n in range(CONCURRENT))
        )
        print(f"timeouts: {metric(service, 'timeouts_total'):.0f}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__)))
