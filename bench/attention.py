"""Attention over REST beside PyTorch's scaled_dot_product_attention, with a verdict on the target.

    python -m bench.attention [--sheaf target/release/sheaf]

It makes its data, starts `sheaf serve` on loopback, checks the answers of both against sums in
f64, and prints a Markdown table. Both have every core. It exits with 1 if a target is missed, and
with 2 if a program fails or gives a wrong answer. It needs Linux. Its files go in TMPDIR.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike

from .api import NAME, Matrix, make, run, serve
from .report import Failure, Figure, report

VALUES = "values"
QUERIES = (1, 256)
CHECKED_QUERIES, TOLERANCE = 8, 1e-5
LEAST_CALLS = 3
# Longer than the threads of either side spin after their last call.
PAUSE_SECONDS = 0.3


def fetch(connection: HTTPConnection, path: str, body: bytes | None = None) -> bytes:
    try:
        connection.request("POST" if body else "GET", path, body)
        response = connection.getresponse()
        answer = response.read()
    except OSError as error:
        raise Failure(f"{path} failed: {error}") from None
    if response.status != 200:
        raise Failure(f"{path} gave {response.status}: {answer.decode()}")
    return answer


def wait_until_idle(connection: HTTPConnection) -> None:
    """Until new rows are folded, that work would take the cores from both sides."""
    for _ in range(600):
        lines = fetch(connection, "/metrics").splitlines()
        tails = [line.split()[-1] for line in lines if line.startswith(b"sheaf_worker_tail_rows")]
        if tails == [b"0"]:
            return
        time.sleep(0.1)
    raise Failure("the rows were never folded")


def check(who: str, outputs: ArrayLike, queries: Matrix, keys: Matrix, values: Matrix) -> None:
    picked = slice(None, None, max(len(queries) // CHECKED_QUERIES, 1))
    logits = queries[picked].astype(np.float64) @ keys.T / np.sqrt(keys.shape[1])
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    truth = weights @ values / weights.sum(axis=1, keepdims=True)
    error = np.abs(np.asarray(outputs)[picked] - truth).max()
    if not error <= TOLERANCE:
        raise Failure(f"an output of {who} is off by {error:.1e}")


def median_seconds(call: Callable[[], object], seconds: float) -> float:
    time.sleep(PAUSE_SECONDS)
    times: list[float] = []
    while len(times) < LEAST_CALLS or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(
    connection: HTTPConnection, matrices: tuple[Matrix, Matrix, Matrix], args: argparse.Namespace
) -> Figure:
    queries, keys, values = matrices
    request = {"queries": queries.tolist(), "values": None if values is keys else VALUES}
    body = json.dumps(request).encode()
    # With a batch and a head, which PyTorch needs to choose its fused kernel.
    tensors = [torch.from_numpy(matrix)[None, None] for matrix in matrices]

    def ours() -> bytes:
        return fetch(connection, f"/collections/{NAME}/attention", body)

    def theirs() -> torch.Tensor:
        return torch.nn.functional.scaled_dot_product_attention(*tensors)

    check("Sheaf", json.loads(ours())["result"]["outputs"], *matrices)
    check("PyTorch", theirs()[0, 0].numpy(), *matrices)
    turns = [
        [median_seconds(it, args.seconds) for it in (theirs, ours)] for _ in range(args.rounds)
    ]
    peer, sheaf = (min(side) for side in zip(*turns, strict=True))
    count = "1 query" if len(queries) == 1 else f"{len(queries)} queries"
    source = "the keys as values" if values is keys else "values from another collection"
    measured = f"{peer * 1e3:.2f} / {sheaf * 1e3:.2f} ms"
    return Figure(f"PyTorch / Sheaf, {count}, {source}", measured, peer / sheaf, "x", "at least", 1)


def figures(args: argparse.Namespace) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, sheaf = Path(name), args.sheaf.absolute()
        data = make(folder, args.rows, args.dimensions, max(QUERIES))
        others = np.random.default_rng(8).standard_normal(data.base.shape, np.float32)
        np.save(folder / "values.npy", others)
        with serve(sheaf, data) as server:
            run(sheaf, "load", NAME, folder / "base.parquet", "--url", server.url)
            run(sheaf, "load", VALUES, folder / "values.npy", "--metric=Dot", "--url", server.url)
            with closing(HTTPConnection(server.url.removeprefix("http://"), timeout=120)) as http:
                wait_until_idle(http)
                for values in (data.base, others):
                    for count in QUERIES:
                        yield compare(http, (data.queries[:count], data.base, values), args)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sheaf", type=Path, default=Path("target/release/sheaf"))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--dimensions", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each side in a round")
    args = parser.parse_args()
    if min(args.rows, args.dimensions, args.rounds) < 1:
        parser.error("--rows, --dimensions and --rounds are at least 1")
    if not args.sheaf.is_file():
        parser.error(f"{args.sheaf} is missing: run `cargo build --release`")
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads", file=sys.stderr)
    with torch.inference_mode():
        report(figures(args))


if __name__ == "__main__":
    main()
