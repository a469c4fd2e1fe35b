#!/usr/bin/env python3
"""Sets pgbench's throughput beside the simulator's curve, for a PostgreSQL on this machine.

Give it a throwaway database through the PG* variables. It needs max_connections of 420, and replaces pgbench's tables.
"""

import os
import re
import statistics
import subprocess

CLIENTS = [4, 8, 16, 40, 100, 200, 400]
ROUNDS = 3
# As in crates/policy/src/simulation/model.rs.
CONTENTION = 0.03


def throughput(clients: int) -> float:
    run = subprocess.run(["pgbench", "-n", "-c", str(clients), "-T", "4"], capture_output=True, text=True, check=True)
    return float(re.findall(r"tps = ([\d.]+)", run.stdout)[0])


def main() -> None:
    subprocess.run(["pgbench", "-i", "-q", "-s", "4"], capture_output=True, check=True)
    rounds = [[throughput(clients) for clients in CLIENTS] for _ in range(ROUNDS)]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    capacity = 2 * (os.cpu_count() or 1)
    print("| Clients | Transactions per second | Of the best | The model |\n|--:|--:|--:|--:|")
    for clients, rate in zip(CLIENTS, medians, strict=True):
        load = clients / capacity
        model = min(load, 1 / (1 + CONTENTION * (load - 1)))
        print(f"| {clients} | {rate:.0f} | {rate / max(medians):.0%} | {model:.0%} |")


if __name__ == "__main__":
    main()
