"""The service's options, and URLs as SQLAlchemy and `adk web` give them."""

import dataclasses
import math
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from pydantic import TypeAdapter, ValidationError

# SQLAlchemy's grammar, in which a password may hold anything but `@`. But a port and a query before an `@` are those.
_PORT_AND_QUERY = r"\d+(?:,[^/?@]*)?(?:/[^?@]*)?\?\w+="
_URL = re.compile(rf"([\w+.-]+)://(?:([^:/?\[]*)(?::(?!{_PORT_AND_QUERY})([^@]*))?@)?([^?]*)(?:\?(.*))?", re.DOTALL)
_OTHER_DATABASES = ("sqlite", "mysql", "mariadb", "mssql", "oracle", "spanner")

# What only SQLAlchemy's drivers have a use for.
_IGNORED = {
    "async_fallback",
    "prepared_statement_cache_size",
    "statement_cache_size",
    "prepare_threshold",
    "command_timeout",
}


@dataclasses.dataclass(frozen=True)
class Options:
    pool_size: int = 8
    backlog: int | None = None
    acquire_timeout: float = 2.0
    lock_timeout: float = 2.0
    timeout: float = 30.0
    take_turns: bool = False
    row_level_security: bool = False

    def __post_init__(self) -> None:
        for name in ("pool_size", "acquire_timeout", "lock_timeout", "timeout"):
            if not 0 < getattr(self, name) < math.inf:
                raise ValueError(f"{name} must be above 0 and finite")
        if self.backlog is not None and self.backlog < 0:
            raise ValueError("backlog must be 0 or more")


def read(url: str, given: Mapping[str, object]) -> tuple[str, Options]:
    """Gives the URL as libpq has it, and the options. Those that are given, and not None, outrank the URL's."""
    options: dict[str, object] = {}
    if match := _URL.fullmatch(url.strip()):
        scheme, user, password, place, query = match.groups()
        if scheme.startswith(_OTHER_DATABASES):
            raise ValueError(f"this service needs a PostgreSQL URL, not {scheme}://")
        login = ":".join(quote(unquote(part), safe="") for part in (user, password) if part is not None)
        kept = []
        for name, _, value in (pair.partition("=") for pair in (query or "").split("&") if pair):
            if name in Options.__dataclass_fields__:
                options[name] = unquote(value)
            elif name not in _IGNORED:
                kept.append(f"{'sslmode' if name == 'ssl' else name}={value.replace('+', '%20').replace('@', '%40')}")
        url = f"postgresql://{login}{'@' * bool(login)}{place}{'?' * bool(kept)}{'&'.join(kept)}"
    options |= {name: value for name, value in given.items() if value is not None}
    try:
        return url, TypeAdapter(Options).validate_python(options)
    except ValidationError as error:
        raise ValueError("; ".join(": ".join([*map(str, e["loc"]), e["msg"]]) for e in error.errors())) from None
