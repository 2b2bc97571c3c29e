"""The processes that work on one model. Only tensors pass between them, so nothing is unpickled."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from partwhole.errors import ProcessLost, SettingError
from partwhole.seeding import CPU

if TYPE_CHECKING:
    from lightning_fabric import Fabric

# The others wait this long while the leader reads the data. A death is noticed at once.
PATIENCE = timedelta(hours=12)

_kept_groups: list[object] = []
"""Kept alive on purpose. Were the model's reducer to free one, it would hold the GIL while it
waited for the group's thread, which needs the GIL to drop its last work."""


@dataclass(frozen=True)
class Processes:
    rank: int = 0
    size: int = 1
    device: torch.device = CPU

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def total(self, tensor: Tensor) -> Tensor:
        """The sum over processes, without gradients."""
        if self.size == 1:
            return tensor
        summed = tensor.detach().to(self.device, copy=True).contiguous()
        dist.all_reduce(summed)
        return summed.to(tensor.device)

    def rows(self, own: Tensor) -> Tensor:
        """Every process's rows, in order. Each must have as many.

        All then compute one loss, and each backpropagates through its own rows. Gradients are
        averaged over processes afterwards, so they are made `size` times as large here.
        """
        if self.size == 1:
            return own
        slots = own.new_zeros(self.size, *own.shape)
        slots[self.rank] = own.detach()
        pieces = list(self.total(slots))
        pieces[self.rank] = pieces[self.rank] + self.size * (own - own.detach())
        return torch.cat(pieces)

    def largest(self, *numbers: float) -> list[float]:
        if self.size == 1:
            return list(numbers)
        return self.rows(torch.tensor([numbers], dtype=torch.float64)).amax(0).tolist()

    def text(self, leaders: str) -> str:
        """The leader's text, for all."""
        encoded = leaders.encode(errors="surrogateescape") if self.leads else b""
        codes = torch.zeros(int(self.largest(len(encoded))[0]), dtype=torch.long)
        codes[: len(encoded)] = torch.tensor(list(encoded), dtype=torch.long)
        return bytes(self.total(codes).tolist()).decode(errors="surrogateescape")

    def follow(self, model: nn.Module) -> None:
        """Take the leader's buffers, such as batch norm's, which each process updates apart."""
        for buffer in model.buffers() if self.size > 1 else ():
            buffer.copy_(self.total(buffer if self.leads else torch.zeros_like(buffer)))


def is_under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def process_count(devices: int) -> int:
    return int(os.environ["WORLD_SIZE"]) if is_under_torchrun() else devices


def is_follower() -> bool:
    """Whether another process leads. One that Fabric starts runs the same command again."""
    if is_under_torchrun():
        return os.environ["RANK"] != "0"
    return "PARTWHOLE_LEADER" in os.environ and os.environ.get("LOCAL_RANK", "0") != "0"


def require_devices(device: torch.device, devices: int) -> None:
    most = {"cpu": max(os.cpu_count() or 1, 2), "cuda": torch.cuda.device_count()}.get(
        device.type, 1
    )
    if devices > most:
        raise SettingError(
            f"devices is {devices}, and there are only {most} of the type {device.type}."
        )


def lone_fabric(device: torch.device, precision: Any) -> "Fabric":
    from lightning_fabric import Fabric
    from lightning_fabric.strategies.single_device import SingleDeviceStrategy

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    return Fabric(
        accelerator=device.type,
        strategy=SingleDeviceStrategy(device),
        devices=1,
        precision=precision,
    )


_current = ContextVar("processes", default=Processes())  # noqa: B039
current_processes = _current.get
"""Those that have joined `together`, or else this one alone."""


@contextmanager
def together(
    device: torch.device, devices: int, precision: Any
) -> Iterator[tuple["Fabric", Processes]]:
    """Join the processes of torchrun, or start `devices` in all, which then end with this block."""
    if (size := process_count(devices)) == 1:
        yield lone_fabric(device, precision), Processes(device=device)
        return
    from lightning_fabric import Fabric
    from lightning_fabric.plugins.environments.lightning import LightningEnvironment
    from lightning_fabric.plugins.environments.torchelastic import TorchElasticEnvironment
    from lightning_fabric.strategies.ddp import DDPStrategy

    logging.getLogger("lightning_fabric").setLevel(logging.WARNING)
    is_own, follows = not is_under_torchrun(), is_follower()
    environment, threads = dict(os.environ), torch.get_num_threads()
    if is_own and not follows:
        os.environ |= {"PARTWHOLE_LEADER": str(os.getpid()), "MASTER_ADDR": "127.0.0.1"}
        os.environ |= {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    local = devices if is_own else int(os.environ["LOCAL_WORLD_SIZE"])
    strategy = DDPStrategy(
        cluster_environment=LightningEnvironment() if is_own else TorchElasticEnvironment(),
        timeout=PATIENCE,
    )
    fabric = Fabric(
        accelerator=device.type,
        strategy=strategy,
        devices=local,
        num_nodes=size // local,
        precision=precision,
    )
    # Fabric would cast the batch itself, and so defeat the layers that compute in float32.
    fabric.strategy.precision.convert_input = lambda data: data  # type: ignore[method-assign]
    try:
        fabric.launch()
        _current.set(Processes(fabric.global_rank, size, fabric.device))
        yield fabric, current_processes()
        fabric.barrier()
        if is_own and follows:
            _kept_groups.append(torch.distributed.group.WORLD)
    except RuntimeError as error:
        if isinstance(error, torch.distributed.DistError) or "gloo" in str(error).lower():
            _kept_groups.append(torch.distributed.group.WORLD)
            raise ProcessLost(
                "Another process has stopped. A run can resume from its last checkpoint."
            ) from error
        raise
    finally:
        _current.set(Processes())
        if is_own:
            if torch.distributed.is_initialized():
                torch.distributed.destroy_process_group()
            os.environ.clear()
            os.environ |= environment
            torch.set_num_threads(threads)
    if is_own and follows:
        raise SystemExit(0)
