"""The settings under which Faiss's BLAS is quickest on this machine."""

import os
from pathlib import Path


def environment(threads: int) -> dict[str, str]:
    """This process's variables, with those of BLAS and OpenMP set for so many `threads`.

    Faiss's OpenBLAS falls back to SSE on a processor that it does not know, and an inherited
    setting may hold it to an older one. Either makes Faiss several times as slow.
    """
    pins = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    variables = {name: value for name, value in os.environ.items() if name not in pins}
    flags = Path("/proc/cpuinfo").read_text().split()
    for flag, core in (("avx2", "Haswell"), ("avx512vl", "SkylakeX")):
        if flag in flags:
            variables["OPENBLAS_CORETYPE"] = core
    counts = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
    return variables | dict.fromkeys(counts, str(threads))
