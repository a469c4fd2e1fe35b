"""These tests run on the installed wheel, and on a server that `crates/cli/tests/cli/adk.rs` starts."""

import os
import uuid

import asyncpg
import pytest
from google.adk.sessions import DatabaseSessionService

from pgheadroom_adk import PostgresSessionService

SERVER = os.environ["ADK_TEST_URL"]


@pytest.fixture
async def new_database():
    admin = await asyncpg.connect(SERVER)

    async def make():
        name = f"t{uuid.uuid4().hex}"
        await admin.execute(f"CREATE DATABASE {name}")
        return SERVER.rsplit("/", 1)[0] + "/" + name

    yield make
    await admin.close()


@pytest.fixture
async def url(new_database):
    return await new_database()


@pytest.fixture
async def ours(url):
    async with PostgresSessionService(url, acquire_timeout=60, lock_timeout=60, timeout=90) as service:
        yield service


@pytest.fixture
async def stock(url):
    async with DatabaseSessionService(url.replace("postgresql:", "postgresql+asyncpg:")) as service:
        yield service


@pytest.fixture
async def sql(url):
    connection = await asyncpg.connect(url)
    yield connection
    await connection.close()
