"""Train GraphSAGE on the neighbour graph of Zalando's Fashion-MNIST, and run it in Sheaf.

Training sees the labels of four images in five. The others are classified by a vote of their
neighbours: first among the pixels, and then among the network's outputs.
"""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import save_file
from torch_geometric.nn import SAGEConv

URL = os.environ.get("SHEAF_URL", "http://127.0.0.1:6333")
PIXELS, EMBEDDED, K = "fashion-pixels", "fashion-sage", 10
MODEL = {
    "weights": "sage.safetensors",
    "layers": [
        {"type": "sage", "name": "first", "out_channels": 128, "activation": "relu"},
        {"type": "sage", "name": "second", "out_channels": 32},
    ],
    # The classifier is only there to train the layers before it.
    "ignore": ["head"],
}


def sheaf(*words: object) -> None:
    subprocess.run(["sheaf", *map(str, words), "--url", URL], check=True)


def drop(name: str) -> None:
    key = os.environ.get("SHEAF_API_KEY")
    headers = {"api-key": key} if key else {}
    urlopen(Request(f"{URL}/collections/{name}", headers=headers, method="DELETE")).close()


def graph(name: str, folder: Path) -> NDArray[np.int64]:
    sheaf("knn", name, folder / f"{name}.npy", "-k", K)
    return np.ascontiguousarray(np.load(folder / f"{name}.npy"))


def accuracy(edges: NDArray[np.int64], labels: NDArray[np.int64], known: int) -> float:
    """Only the neighbours whose labels training saw have a vote."""
    sources, targets = edges[:, edges[0] < known]
    votes = np.zeros((len(labels), 10))
    np.add.at(votes, (targets, labels[sources]), 1)
    return float(np.mean(votes.argmax(axis=1)[known:] == labels[known:]))


def train(x: torch.Tensor, edges: torch.Tensor, labels: torch.Tensor, weights: Path) -> None:
    torch.manual_seed(0)
    first, second, head = SAGEConv(x.size(1), 128), SAGEConv(128, 32), torch.nn.Linear(32, 10)
    model = torch.nn.ModuleDict({"first": first, "second": second, "head": head})
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
    # With a sparse matrix, a step stores no message for each edge.
    shape = (len(x), len(x))
    ones = torch.ones(edges.size(1))
    into = torch.sparse_coo_tensor(
        edges.flip(0), ones, shape, check_invariants=True
    ).to_sparse_csr()
    for _ in range(150):
        optimizer.zero_grad()
        hidden = torch.dropout(first(x, into).relu(), 0.3, train=True)
        guesses = head(second(hidden, into))[: len(labels)]
        torch.nn.functional.cross_entropy(guesses, labels).backward()
        optimizer.step()
    save_file(model.state_dict(), weights)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    args = parser.parse_args()
    if not args.data.is_dir():
        parser.error(f"{args.data} is missing: install Debian's dataset-fashion-mnist")
    packed = gzip.decompress((args.data / "t10k-images-idx3-ubyte.gz").read_bytes())
    pixels = np.frombuffer(packed, np.uint8, offset=16).reshape(-1, 784) / np.float32(255)
    packed = gzip.decompress((args.data / "t10k-labels-idx1-ubyte.gz").read_bytes())
    labels = np.frombuffer(packed, np.uint8, offset=8).astype(np.int64)
    known = len(labels) * 4 // 5

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "pixels.npy", pixels)
        sheaf("load", PIXELS, folder / "pixels.npy", "--metric", "Euclid")
        # An earlier run has left it, and a job makes only new collections.
        drop(EMBEDDED)
        edges = graph(PIXELS, folder)
        x, taught = torch.from_numpy(pixels), torch.from_numpy(labels[:known])
        train(x, torch.from_numpy(edges), taught, folder / "sage.safetensors")
        (folder / "sage.json").write_text(json.dumps(MODEL))
        sheaf("gnn", PIXELS, "--model", folder / "sage.json", "--into", EMBEDDED, "-k", K)
        before, after = (accuracy(it, labels, known) for it in (edges, graph(EMBEDDED, folder)))
    print(f"Of {len(labels) - known:,} held-out images, the neighbours' vote is right for")
    print(f"  {before:.1%} among the pixels, and\n  {after:.1%} among the network's outputs.")


if __name__ == "__main__":
    main()
