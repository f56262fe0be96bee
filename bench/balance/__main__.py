"""Measure routing and background work.

    python -m bench.balance SHEAF [--only routing|rebuild]

SHEAF is a release build of `sheaf`, with `sheaf-worker` beside it. It needs Linux and two cores.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from ..report import Failure, Figure, report
from ..storage.process import DEADLINE_SECONDS, Process
from .fleet import Index, Worker, outcome

POLICIES = ("soonest", "round-robin")
ROUNDS = 3
# With so many busy neighbours on its core, a query takes about four times as long. Three would not
# do, since the scheduler favours a thread that has slept.
NEIGHBOURS = 4
# The share of its time that the slow replica is busy under round robin.
SLOW_LOAD = 0.5
# The share of the time in which a query is running, before a rebuild; and the most a second.
REBUILD_LOAD, MAX_RATE = 0.25, 1_000
QUIET_SECONDS = 15


def make(sheaf: Path, folder: Path, rows: int, dimensions: int) -> Index:
    """Clusters in a space of 24 dimensions, and some noise, so that an index pays."""
    random = np.random.default_rng(7)
    centres, axes = (random.standard_normal(it, np.float32) for it in ((200, 24), (24, dimensions)))
    folder.mkdir()
    for name, count in (("base", rows), ("query", 2_000)):
        own = centres[random.integers(200, size=count)] + random.random((count, 24), np.float32)
        np.save(folder / name, own @ axes + random.random((count, dimensions), np.float32) / 4)
    return Index(sheaf, folder, rows, dimensions)


def lone_seconds(worker: Worker) -> float:
    """What a query takes when it has the index to itself."""
    return float(outcome(worker.start_queries(1, "--concurrency=1"))["latencySeconds"]["p50"])


def routing(index: Index, cores: Sequence[str]) -> Iterator[Figure]:
    """Clients ask both workers, as through a Service. The policies take turns."""
    rates: dict[str, list[float]] = {policy: [] for policy in POLICIES}
    tails: dict[str, list[list[float]]] = {policy: [] for policy in POLICIES}
    spin = ("/usr/bin/taskset", "-c", cores[1], sys.executable, "-c", "while True: pass")
    with index.replicas(cores, "--routing=local", "--hedge-percent=0") as workers:
        quick = lone_seconds(workers[1])
        with ExitStack() as neighbours:
            for _ in range(NEIGHBOURS):
                neighbours.enter_context(Process(spin, {}))
            slow = lone_seconds(workers[1])
    measured = f"one query: {slow * 1e3:.1f} ms against {quick * 1e3:.1f}"
    yield Figure("The slowed replica's time", measured, slow / quick, "x", "at most", 4.5)

    # Equal rates would keep the two clients in step.
    paces = [f"--rate={round(SLOW_LOAD / slow) + more}" for more in (1, -1)]
    for policy in POLICIES * ROUNDS:
        with index.replicas(cores, f"--routing={policy}") as workers, ExitStack() as neighbours:
            loads = [worker.start_queries(5, "--concurrency=16") for worker in workers]
            rates[policy].append(sum(outcome(load)["qps"] for load in loads))
            for _ in range(NEIGHBOURS):
                neighbours.enter_context(Process(spin, {}))
            loads = [
                it.start_queries(15, pace, "--warmup=3s")
                for it, pace in zip(workers, paces, strict=True)
            ]
            for load in loads:
                # The neighbours must not slow the clients.
                os.sched_setaffinity(load.pid, {int(cores[0])})
            tails[policy].append([outcome(load)["latencySeconds"]["p99"] for load in loads])

    for at, name in enumerate(("quick", "slow")):
        own, peer = (median(it[at] for it in tails[policy]) for policy in POLICIES)
        measured = f"{own * 1e3:.1f} ms against {peer * 1e3:.1f}"
        title = f"p99 / round robin's, asking the {name} worker"
        yield Figure(title, measured, own / peer, "x", "at most", 0.6)
    own, peer = (median(rates[policy]) for policy in POLICIES)
    measured = f"{own:,.0f} queries a second against {peer:,.0f}"
    yield Figure(
        "Equal replicas: throughput / round robin's", measured, own / peer, "x", "at least", 0.97
    )


def rebuild(index: Index, cores: Sequence[str]) -> Iterator[Figure]:
    """One worker on both cores answers at a steady rate, before and while its index changes."""
    with index.replicas([",".join(cores)]) as [worker]:
        old = "Flat"
        for kind, m in (("IVF", 0), ("HNSW", 16), ("HNSW", 24)):
            new = f"{kind} m{m}" if m else kind
            rate = min(MAX_RATE, round(REBUILD_LOAD / lone_seconds(worker)))
            base = p99(worker.start_queries(QUIET_SECONDS, f"--rate={rate}"))
            linked = worker.metric("linked_rows_total")
            load = worker.start_queries(2 * DEADLINE_SECONDS, f"--rate={rate}", "--warmup=1s")
            try:
                time.sleep(1)
                start = time.monotonic()
                worker.index_by(kind, m)
                check = partial(check_built, worker, index.rows, kind, linked)
                worker.process.until(f"a rebuild to {new}", check, pause_seconds=0.5)
                seconds = time.monotonic() - start
            finally:
                load.terminate()
            own = p99(load)
            measured = (
                f"{own * 1e3:.2f} ms against {base * 1e3:.2f}; {rate} a second for {seconds:.0f} s"
            )
            yield Figure(
                f"p99 in a rebuild, {old} to {new}", measured, own / base, "x", "at most", 2
            )
            old = new
            # Tuning, consolidation and saving follow a build.
            time.sleep(8)


def p99(load: "subprocess.Popen[str]") -> float:
    return float(outcome(load)["latencySeconds"]["p99"])


def check_built(worker: Worker, rows: int, kind: str, linked_before: float) -> None:
    if kind == "IVF":
        has_begun = worker.metric("listed_rows") > rows / 2
    else:
        has_begun = worker.metric("linked_rows_total") > linked_before
    if not has_begun or worker.metric("outdated_rows") > 0:
        raise Failure("it goes on")


def figures(sheaf: Path, only: str | None) -> Iterator[Figure]:
    cores = [str(core) for core in sorted(os.sched_getaffinity(0))[:2]]
    if len(cores) < 2:
        raise Failure("it needs two cores")
    with tempfile.TemporaryDirectory() as folder:
        if only != "rebuild":
            yield from routing(make(sheaf, Path(folder, "routing"), 500_000, 256), cores)
        if only != "routing":
            yield from rebuild(make(sheaf, Path(folder, "rebuild"), 400_000, 128), cores)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sheaf", type=Path)
    parser.add_argument("--only", choices=("routing", "rebuild"))
    args = parser.parse_args()
    report(figures(args.sheaf.resolve(), args.only))


if __name__ == "__main__":
    main()
