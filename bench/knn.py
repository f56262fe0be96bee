"""The exact neighbour graph: `sheaf knn` beside Faiss on the same cores, with a verdict.

    python -m bench.knn [--sheaf target/release/sheaf] [--share /usr/share] [--rounds 2]

It starts `sheaf serve` on loopback, loads Fashion-MNIST (Debian's dataset-fashion-mnist) and random
vectors, and lets the two take turns. Sheaf's time is that of the whole command, to a finished file.
Faiss's is that of the search alone. It prints a Markdown table, and exits with 1 if a target is
missed, and with 2 if a program fails or gives a wrong answer.
"""

import argparse
import gzip
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from . import blas
from .api import Matrix, run
from .report import Failure, Figure, report
from .storage.process import Process, free_port

NAME, K, CHECKED_POINTS, MIN_SPEEDUP = "bench", 10, 200, 1.5


def fashion(share: Path, rows: int) -> Matrix:
    packed = (share / "datasets/fashion-mnist/train-images-idx3-ubyte.gz").read_bytes()
    pixels = np.frombuffer(gzip.decompress(packed), np.uint8, offset=16)
    return pixels.reshape(-1, 784)[:rows].astype(np.float32)


def check(who: str, base: Matrix, neighbours: NDArray[np.int64], tolerance: float) -> None:
    """Some points' neighbours lie as near as those of brute force in float64."""
    wide = base.astype(np.float64)
    lengths = np.einsum("ij,ij->i", wide, wide)
    for point in range(0, len(base), max(len(base) // CHECKED_POINTS, 1)):
        squares = lengths - 2 * (wide @ wide[point]) + lengths[point]
        squares[point] = np.inf
        best = np.sort(np.partition(squares, K)[:K])
        if not np.allclose(squares[neighbours[point]], best, rtol=tolerance, atol=0):
            raise Failure(f"{who} has wrong neighbours for point {point}")


def time_faiss(base: Matrix) -> tuple[float, NDArray[np.int64]]:
    variables = blas.environment(len(os.sched_getaffinity(0)))
    os.environ.clear()
    os.environ.update(variables)
    import faiss

    start = time.perf_counter()
    found = faiss.knn(base, base, K + 1)[1]
    seconds = time.perf_counter() - start
    is_self = found == np.arange(len(base))[:, None]
    return seconds, np.take_along_axis(found, is_self.argsort(axis=1, kind="stable"), 1)[:, :K]


def time_sheaf(sheaf: Path, url: str, file: Path) -> tuple[float, NDArray[np.int64]]:
    start = time.perf_counter()
    run(sheaf, "knn", NAME, file, f"-k{K}", "--url", url)
    seconds = time.perf_counter() - start
    edges = pq.read_table(file)
    sources, targets = (edges[name].to_numpy().reshape(-1, K) for name in ("source", "target"))
    if (targets != np.arange(len(targets))[:, None]).any():
        raise Failure("the edges are not those of each point in turn")
    return seconds, sources.astype(np.int64)


def compare(args: argparse.Namespace, name: str, base: Matrix, folder: Path) -> Figure:
    rows, dimensions = base.shape
    vectors = pa.FixedSizeListArray.from_arrays(base.ravel(), dimensions)
    pq.write_table(pa.table({"id": np.arange(rows), "vector": vectors}), folder / "base.parquet")
    spec = {"dimensions": dimensions, "capacity": rows, "metric": "Euclid", "device": "CPU"}
    index = {"apiVersion": "sheaf.dev/v1alpha1", "kind": "VectorIndex", "metadata": {"name": NAME}}
    manifest = folder / "index.yaml"
    manifest.write_text(json.dumps(index | {"spec": spec | {"index": {"type": "Flat"}}}))
    url = f"http://127.0.0.1:{free_port()}"
    flags = [f"--listen={url.removeprefix('http://')}", "--grpc-listen=127.0.0.1:0"]
    flags += ["-f", str(manifest), f"--workers={args.workers}", f"--data={folder}/data"]
    environment = {"HOME": str(folder), "TMPDIR": str(folder)}
    sides: dict[str, tuple[Callable[[], tuple[float, NDArray[np.int64]]], float]] = {
        "Sheaf": (partial(time_sheaf, args.sheaf, url, folder / "edges.parquet"), 1e-6),
        # Faiss takes distances from dot products, which lose digits.
        "Faiss": (partial(time_faiss, base), 1e-3),
    }
    best = dict.fromkeys(sides, float("inf"))
    with Process([str(args.sheaf), "serve", *flags], environment) as process:
        process.until("the server", lambda: run(args.sheaf, "snapshot", "list", "--url", url))
        run(args.sheaf, "load", NAME, folder / "base.parquet", "--url", url)
        for turn in range(args.rounds):
            for who, (measure, tolerance) in sides.items():
                seconds, neighbours = measure()
                best[who] = min(best[who], seconds)
                if turn == 0:
                    check(who, base, neighbours, tolerance)
    measured = f"{name}, {rows:,} x {dimensions}: {best['Faiss']:.2f} s / {best['Sheaf']:.2f} s"
    speedup = best["Faiss"] / best["Sheaf"]
    return Figure("Faiss / `sheaf knn`", measured, speedup, "x", "at least", MIN_SPEEDUP)


def figures(args: argparse.Namespace) -> Iterator[Figure]:
    random = np.random.default_rng(7).standard_normal((2 * args.rows, 128), np.float32)
    for name, base in (("fashion", fashion(args.share, args.rows)), ("random", random)):
        with tempfile.TemporaryDirectory(prefix="sheaf-bench-") as folder:
            yield compare(args, name, base, Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.knn",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--sheaf", type=Path, default=Path("target/release/sheaf"))
    add("--share", type=Path, default=Path("/usr/share"), help="holds datasets/fashion-mnist")
    add("--rows", type=int, default=30_000, help="of fashion; the random vectors are twice as many")
    add("--workers", type=int, default=1, help="of the server, which share the cores")
    add("--rounds", type=int, default=2, help="of each program; the best counts")
    args = parser.parse_args()
    if args.rows <= K + 1 or min(args.rounds, args.workers) < 1:
        parser.error(f"--rows is over {K + 1}, and --rounds and --workers are at least 1")
    if not args.sheaf.is_file():
        parser.error(f"{args.sheaf} is missing: run `cargo build --release`")
    if not (args.share / "datasets/fashion-mnist").is_dir():
        parser.error(f"{args.share} has no datasets/fashion-mnist: install dataset-fashion-mnist")
    args.sheaf = args.sheaf.absolute()
    report(figures(args))


if __name__ == "__main__":
    main()
