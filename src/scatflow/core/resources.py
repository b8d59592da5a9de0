"""What the machine offers: cores, memory and accelerators."""

import ctypes.util
import os

from scatflow.core.errors import require, require_choice

DEVICES = ("auto", "cpu", "cuda")


def available_cores() -> int:
    """The size of every thread or process pool: the CPU affinity, capped by `OMP_NUM_THREADS`."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores


def physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_memory(n_bytes: float, what: str) -> None:
    """Refuse, before allocating, work that cannot fit in this machine's memory."""
    total = physical_memory()
    require(
        n_bytes <= total,
        f"{what} would need about {n_bytes / 1e9:,.1f} GB, "
        f"but this machine has {total / 1e9:.1f} GB",
    )


def resolve_device(device: str) -> str:
    """Turn `auto`, `cpu` or `cuda` into `cpu` or `cuda`."""
    require_choice("device", device, DEVICES)
    # Importing torch takes seconds, so look for the driver first.
    if device == "cpu" or (device == "auto" and not ctypes.util.find_library("cuda")):
        return "cpu"
    import torch

    found = torch.cuda.is_available()
    require(found or device == "auto", "device=cuda, but torch finds no CUDA device")
    return "cuda" if found else "cpu"
