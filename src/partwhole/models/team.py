"""The processes that work on one model. Only tensors pass between them, so nothing is unpickled."""

from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import Tensor, nn


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    device: torch.device = torch.device("cpu")  # noqa: RUF009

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
