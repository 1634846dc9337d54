"""The processes of one training run: one, or as many as `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import distributed


@contextmanager
def joined() -> Iterator[None]:
    """Under `torchrun`, joins the other processes for as long as this lasts."""
    if "WORLD_SIZE" not in os.environ or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if device().type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def device() -> torch.device:
    """This process's GPU, if each process on the machine can have one."""
    if not torch.cuda.is_available() or torch.cuda.device_count() < int(os.getenv("LOCAL_WORLD_SIZE", 1)):
        return torch.device("cpu")
    torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cuda", torch.cuda.current_device())


def limit_threads() -> None:
    """Batches are small, and threads that spin while they wait for a busy core slow them many times over."""
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(1)


def gather[T](value: T) -> list[T]:
    """Every process's value, in the order of their ranks."""
    values: list[Any] = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values
