#!/usr/bin/env python3
"""Measures how `check` grows from 1,000 to 10,000 services, and reads a 100 MB cluster dump.

Exits 1 if time or memory grows more than 12 times, or if a report has the wrong figures.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
RUNS = 7
MOST_GROWTH = 12

Object = dict[str, Any]


def new(version: str, kind: str, name: str, namespace: str, **body: object) -> Object:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, **body}


def fleet(services: int, per_server: int) -> Iterator[Object]:
    """Each service has a Deployment, an HPA, a ConfigMap and a Service. Every other one goes through a pooler."""
    for n in range(services):
        name, namespace = f"service-{n}", f"team-{n // per_server}"
        if n % per_server == 0:
            limit = {"parameters": {"max_connections": str(per_server * 30)}}
            yield new("postgresql.cnpg.io/v1", "Cluster", "db", namespace, spec={"postgresql": limit})
            pooler = {"cluster": {"name": "db"}, "pgbouncer": {"parameters": {"max_client_conn": "1000000"}}}
            yield new("postgresql.cnpg.io/v1", "Pooler", "pool", namespace, spec=pooler)
        url = f"postgres://user{n}@{'pool' if n % 2 else 'db-rw'}/db{n}"
        data = {"DATABASE_URL": url, "DB_POOL_SIZE": "5", **{f"FEATURE_{k}": "on" for k in range(10)}}
        yield new("v1", "ConfigMap", name, namespace, data=data)
        container = {
            "name": "app",
            "image": f"shop/{name}",
            "command": ["gunicorn", "--workers", "2", "app"],
            "envFrom": [{"configMapRef": {"name": name}}],
        }
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
        yield new("apps/v1", "Deployment", name, namespace, spec={"template": template})
        yield new("v1", "Service", name, namespace, spec={"selector": {"app": name}})
        scaling = {"scaleTargetRef": {"kind": "Deployment", "name": name}, "maxReplicas": 4}
        yield new("autoscaling/v2", "HorizontalPodAutoscaler", name, namespace, spec=scaling)


def yaml_lines(value: object, indent: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, child in value.items():
            if isinstance(child, dict | list):
                yield f"{indent}{key}:\n"
                yield from yaml_lines(child, indent + "  ")
            else:
                yield f"{indent}{key}: {json.dumps(child)}\n"
    elif isinstance(value, list):
        for item in value:
            for at, line in enumerate(yaml_lines(item, indent + "  ")):
                yield f"{indent}- {line.lstrip()}" if at == 0 else line
    else:
        yield f"{indent}{json.dumps(value)}\n"


def write(path: Path, services: int, per_server: int) -> None:
    """Writes a `kubectl get` list one object at a time: a child's peak memory starts at this process's."""
    with path.open("w") as out:
        out.write('{"kind": "List", "items": [{}' if path.suffix == ".json" else "kind: List\nitems:\n")
        for item in fleet(services, per_server):
            out.write("," + json.dumps(item, indent=4) if path.suffix == ".json" else "".join(yaml_lines([item], "")))
        out.write("]}" if path.suffix == ".json" else "")


def measure(path: Path, services: int) -> tuple[float, float]:
    """Seconds and peak megabytes of one run."""
    command = [str(ROOT / "target/release/pgheadroom"), "check", str(path), "--format", "json"]
    with tempfile.TemporaryFile("w+") as report:
        start = time.perf_counter()
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=report).pid, 0)
        seconds = time.perf_counter() - start
        report.seek(0)
        counted = sum(line == '      "per_pod": 10,\n' for line in report)
    if os.waitstatus_to_exitcode(status) != 1 or counted != services:
        sys.exit(f"{path.name}: wrong answer: status {status}, {counted} of {services} services")
    return seconds, usage.ru_maxrss / 1024


def main() -> int:
    subprocess.run(["cargo", "build", "--release", "--locked", "-p", "pgheadroom"], cwd=ROOT, check=True)
    met = True
    with tempfile.TemporaryDirectory() as folder:
        for shape, per_server in [("50 services on each server", 50), ("all on one server", 10_000)]:
            paths = {services: Path(folder, f"{services}.yaml") for services in (1_000, 10_000)}
            for services, path in paths.items():
                write(path, services, min(per_server, services))
            runs = [[measure(path, services) for services, path in paths.items()] for _ in range(RUNS)]
            for at, unit in enumerate(["s", "MB"]):
                small, large = (statistics.median(run[size][at] for run in runs) for size in (0, 1))
                print(f"{shape}: {small:.3f} {unit} -> {large:.3f} {unit}, {large / small:.1f} times")
                met &= large / small <= MOST_GROWTH
        for name, services in [("dump.yaml", 90_000), ("dump.json", 45_000)]:
            path = Path(folder, name)
            write(path, services, 50)
            seconds, megabytes = measure(path, services)
            print(
                f"{name}: {path.stat().st_size / 1e6:.0f} MB, {services} services: {seconds:.1f} s, {megabytes:.0f} MB"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
