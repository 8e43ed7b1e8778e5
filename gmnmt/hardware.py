"""The device, precision and process settings that this machine is fastest with."""

import ctypes
import os
import platform
from functools import cache

import torch

from gmnmt.config import Precision
from gmnmt.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def choose_device(name: str = "auto") -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    number = index or os.environ.get("LOCAL_RANK", "0")
    if kind != "cuda" or not number.isdigit() or int(number) >= torch.cuda.device_count():
        raise InputError(f"there is no device {name} here: use auto, cpu, cuda or cuda:N")
    return torch.device("cuda", int(number))


@cache
def cpu_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def choose_dtype(precision: Precision, device: torch.device) -> torch.dtype:
    """bfloat16 only where it is built in: emulated, it is tens of times slower than float32."""
    if precision == "auto":
        if device.type == "cuda":
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = cpu_has("avx512_bf16")
        precision = "bf16" if native else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def describe(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {torch.get_num_threads()} thread(s)"


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune_process() -> None:
    """Settings for a whole process, so only for programs, never for library calls."""
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans anew for every shape.
    if libc := _glibc():
        # Otherwise large tensors go back to the kernel at every step, and fault in again.
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_ARENA_MAX, 1)  # Those limits hold only in the main thread's arena.


def cap_kernel_caches() -> None:
    """Each of oneDNN's kernels takes half a megabyte, and length buckets need thousands."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "256")


def release_free_memory() -> None:
    """Kernels cached for ever new shapes split the heap's free blocks, which then pile up."""
    if libc := _glibc():
        libc.malloc_trim(0)
