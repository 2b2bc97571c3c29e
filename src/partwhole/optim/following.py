"""Applying a recipe to a network."""

from typing import Any

import torch
from torch import nn
from torch.optim import Optimizer

from partwhole.errors import unknown
from partwhole.optim import Recipe
from partwhole.optim.optimizers import MuonAdamW, TensorFlowRMSProp

LAYERS = {"conv": nn.Conv2d, "linear": nn.Linear}
BOOST = 5


def build_optimizer(recipe: Recipe, model: nn.Module, lr: float, batch_size: int) -> Optimizer:
    decay, weights = recipe.weight_decay, list(model.parameters())
    optimizer: Optimizer
    match recipe.optimizer:
        case "adam":
            optimizer = torch.optim.Adam(weights, lr, weight_decay=decay, fused=True)
        case "nesterov":
            optimizer = torch.optim.SGD(weights, lr, 0.9, weight_decay=decay, nesterov=True)
        case "rmsprop":
            optimizer = TensorFlowRMSProp(weights, lr, epsilon=0.01 / batch_size**2)
        case _:
            optimizer = MuonAdamW(_groups(recipe, model, lr), lr, decay)
    for group in optimizer.param_groups:
        group["peak"] = group["lr"]
    return optimizer


def _groups(recipe: Recipe, model: nn.Module, lr: float) -> list[dict[str, Any]]:
    """A checkpoint knows each weight by its place in this order."""
    layers = tuple(LAYERS[name] for name in recipe.muon_layers if recipe.optimizer == "muon")
    for_muon = [m.get_parameter("weight") for m in model.modules() if isinstance(m, layers)][1:]
    boosted = [weight for name, weight in model.named_parameters() if name in recipe.boosted]
    taken = {*for_muon, *boosted}
    rest = [weight for weight in model.parameters() if weight not in taken]
    slow = {*model.get_submodule(recipe.pretrained).parameters()} if recipe.pretrained else set()
    groups: list[dict[str, Any]] = [
        {
            "params": [weight for weight in weights if (weight in slow) == is_slow],
            "lr": lr * recipe.pretrained_rate if is_slow else lr,
            "muon": weights is for_muon and (recipe.pretrained_by_muon or not is_slow),
        }
        for weights in (rest, for_muon)
        for is_slow in (False, True)
    ]
    return [*groups, {"params": boosted, "lr": BOOST * lr}]


def set_rates(
    recipe: Recipe,
    model: nn.Module,
    optimizer: Optimizer,
    step: int,
    progress: float,
    batch_size: int,
) -> None:
    share = recipe.schedule.share(step, progress, batch_size)
    for group in optimizer.param_groups:
        group["lr"] = group["peak"] * share
    if recipe.norm_decay:
        decays = recipe.schedule.decays(step, progress, batch_size)
        for module in model.modules():
            if isinstance(module, nn.BatchNorm1d):
                module.momentum = max(recipe.norm_decay ** (decays + 1), 0.01)


def set_training(recipe: Recipe, model: nn.Module) -> None:
    """A frozen encoder keeps its batch-norm statistics too."""
    if recipe.pretrained and recipe.pretrained not in (layers := dict(model.named_children())):
        raise unknown("recipe.pretrained", recipe.pretrained, layers)
    model.train()
    if recipe.pretrained and recipe.pretrained_rate == 0:
        model.get_submodule(recipe.pretrained).eval().requires_grad_(False)
