"""A 3-layer, 8-head GAT: `sheaf gnn` beside PyTorch Geometric on the same cores, with a verdict.

    python -m bench.gnn [--sheaf target/release/sheaf] [--rounds 7]

It starts `sheaf serve` on loopback, loads random vectors, and lets the two take turns over the same
edges, which are the neighbour graph. PyTorch Geometric's time is that of the forward pass alone,
with all in memory. Sheaf's is given for that, and for the whole command, which also uploads weights
and edges and stores the result durably. It prints a Markdown table, and exits with 1 if a target is
missed, and with 2 if a program fails or gives a wrong answer. Its files go in TMPDIR.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
import torch_geometric
from safetensors.torch import save_file

from .api import NAME, Matrix, Server, make, run, serve
from .report import Failure, Figure, report
from .storage.process import level_the_field

INTO, LAYERS, HEADS, TOLERANCE, MIN_SPEEDUP = "output", 3, 8, 1e-4, 2
# Longer than the threads of either side spin after their last call.
PAUSE_SECONDS = 0.5


class Network:
    """Each layer keeps the width of its input, and all but the last end in ELU."""

    def __init__(self, dimensions: int) -> None:
        torch.manual_seed(0)
        self.channels = dimensions // HEADS
        layers = [torch_geometric.nn.GATConv(-1, self.channels, HEADS) for _ in range(LAYERS)]
        self.layers = torch.nn.ModuleList(layers).eval()
        self.forward(torch.zeros(1, dimensions), torch.zeros(2, 0, dtype=torch.long))

    def forward(self, x: torch.Tensor, edges: torch.Tensor) -> torch.Tensor:
        for layer in self.layers[:-1]:
            x = torch.nn.functional.elu(layer(x, edges))
        return self.layers[-1](x, edges)

    def save(self, file: Path) -> None:
        save_file(self.layers.state_dict(), file.with_suffix(".safetensors"))
        shape = {"type": "gat", "out_channels": self.channels, "heads": HEADS}
        activations = ["elu"] * (LAYERS - 1) + ["none"]
        layers = [shape | {"name": str(at), "activation": it} for at, it in enumerate(activations)]
        file.write_text(json.dumps({"weights": f"{file.stem}.safetensors", "layers": layers}))


def check(server: Server, expected: Matrix) -> None:
    if server.client.count(INTO).count != len(expected):
        raise Failure("the new collection has other points")
    for first, end in pairwise([*range(0, len(expected), 1_000), len(expected)]):
        points = server.client.retrieve(INTO, list(range(first, end)), with_vectors=True)
        error = np.abs(np.array([point.vector for point in points]) - expected[first:end]).max()
        if not error <= TOLERANCE:
            raise Failure(f"an output is off by {error:.1e}")


def measure(args: argparse.Namespace, server: Server) -> dict[str, float]:
    """The median seconds of the peer, of the command, and of each stage of its job."""
    folder, base, network = server.data.folder, server.data.base, Network(args.dimensions)
    network.save(folder / "gat.json")
    run(server.sheaf, "load", NAME, folder / "base.parquet", "--url", server.url)
    run(server.sheaf, "knn", NAME, folder / "edges.npy", f"-k{args.k}", "--url", server.url)
    x, edges = torch.from_numpy(base), torch.from_numpy(np.load(folder / "edges.npy")).contiguous()
    command = [server.sheaf, "gnn", NAME, "--model", folder / "gat.json", "--into", INTO]
    command += ["--metric=Dot", "--url", server.url]
    graphs = {"command": f"--edges={folder}/edges.npy", "with neighbours": f"-k{args.k}"}
    times = defaultdict(list)
    # The first turn warms both up, and checks the answers.
    for turn in range(args.rounds + 1):
        time.sleep(PAUSE_SECONDS)
        level_the_field(base.nbytes * args.k)
        start = time.perf_counter()
        expected = network.forward(x, edges)
        times["peer"].append(time.perf_counter() - start)
        for name, graph in graphs.items():
            time.sleep(PAUSE_SECONDS)
            level_the_field(base.nbytes * args.k)
            start = time.perf_counter()
            stages = run(*command, graph)["stageSeconds"]
            times[name].append(time.perf_counter() - start)
            for stage in stages if name == "command" else []:
                times[stage].append(stages[stage])
            if turn == 0:
                check(server, expected.numpy())
            server.client.delete_collection(INTO)
    return {name: statistics.median(seconds[1:]) for name, seconds in times.items()}


def figures(args: argparse.Namespace) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="sheaf-bench-") as folder:
        data = make(Path(folder), args.rows, args.dimensions, 1)
        with serve(args.sheaf.absolute(), data) as server:
            ms = {name: 1e3 * seconds for name, seconds in measure(args, server).items()}
    for name, what in [("forward", "the forward pass"), ("command", "the whole command")]:
        measured, speedup = f"{ms['peer']:.0f} / {ms[name]:.0f} ms", ms["peer"] / ms[name]
        title = f"PyTorch Geometric's forward pass / Sheaf, {what}"
        yield Figure(title, measured, speedup, "x", "at least", MIN_SPEEDUP)
    stages = ("model", "graph", "forward", "store")
    measured = ", ".join(f"{stage} {ms[stage]:.0f}" for stage in stages)
    yield Figure("The job's stages", measured, round(sum(ms[it] for it in stages)), " ms")
    title = "The whole command, which also finds the neighbours"
    yield Figure(title, f"k = {args.k}", round(ms["with neighbours"]), " ms")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bench.gnn",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--sheaf", type=Path, default=Path("target/release/sheaf"))
    add("--rows", type=int, default=10_000)
    add("--dimensions", type=int, default=256, help=f"a multiple of {HEADS}")
    add("-k", type=int, default=10, help="edges into each point")
    add("--rounds", type=int, default=7, help="of each program; the median counts")
    args = parser.parse_args()
    if min(args.rows, args.dimensions, args.k, args.rounds) < 1 or args.dimensions % HEADS:
        parser.error(f"every number is at least 1, and --dimensions a multiple of {HEADS}")
    if not args.sheaf.is_file():
        parser.error(f"{args.sheaf} is missing: run `cargo build --release`")
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    versions = f"PyTorch {torch.__version__}, PyTorch Geometric {torch_geometric.__version__}"
    print(f"{versions}, {torch.get_num_threads()} threads", file=sys.stderr)
    with torch.no_grad():
        report(figures(args))


if __name__ == "__main__":
    main()
