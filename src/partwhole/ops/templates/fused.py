"""Registers the C++ likelihood as `torch.ops.partwhole.template_likelihood`.

The kernel takes planes of one channel. Each plane's result is a scalar, so the forward pass also
gives its gradients, and backward only has to scale them.
"""

from typing import Any

import torch
from torch import Tensor

from partwhole.ops.backends import call_kernel, define_op, reference_gradients
from partwhole.ops.templates.reference import likelihood_reference


def as_planes(
    images: Tensor,
    templates: Tensor,
    alpha: Tensor,
    lookups: Tensor,
    presence: Tensor,
    background_mean: Tensor,
    background_logit: Tensor,
) -> list[Tensor]:
    channels = images.shape[1]
    by_channel = (
        images,
        templates.transpose(1, 2),
        alpha.transpose(1, 2),
        lookups[:, None].expand(-1, channels, -1, -1, -1),
        presence[:, None].expand(-1, channels, -1),
        torch.stack([background_mean, background_logit], -1),
    )
    return [tensor.flatten(0, 1) for tensor in by_channel]


def fused_likelihood(planes: list[Tensor], std: float) -> Tensor:
    with_gradients = torch.is_grad_enabled() and any(plane.requires_grad for plane in planes)
    results: Tensor = torch.ops.partwhole.template_likelihood(*planes, std, with_gradients)[0]
    return results


def _allocate(*arguments: Any) -> tuple[Tensor, ...]:
    *planes, _, with_gradients = arguments
    count = planes[0].shape[0]
    gradients = (p.new_empty(count if with_gradients else 0, *p.shape[1:]) for p in planes)
    return planes[0].new_empty(count), *gradients


def _forward(*arguments: Any) -> tuple[Tensor, ...]:
    results = _allocate(*arguments)
    call_kernel("template_likelihood", *arguments[:-1], *results)
    return results


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    *planes, ctx.std, _ = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*planes, *output[1:])


def _differentiate(ctx: Any, upstream: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    planes, gradients = ctx.saved_tensors[:6], ctx.saved_tensors[6:]

    def reference(*planes: Tensor) -> Tensor:
        images, templates, alpha, lookups, presence, background = planes
        maps = templates[:, :, None], alpha[:, :, None]
        mean, logit = background.split(1, 1)
        return likelihood_reference(images[:, None], *maps, lookups, presence, mean, logit, ctx.std)

    if torch.is_grad_enabled():
        return *reference_gradients(reference, planes, upstream), None, None
    scaled = (
        gradient * upstream.reshape(-1, *[1] * (gradient.ndim - 1)) if needed else None
        for gradient, needed in zip(gradients, ctx.needs_input_grad, strict=False)
    )
    return *scaled, None, None


define_op(
    "template_likelihood",
    "(Tensor images, Tensor templates, Tensor alpha, Tensor lookups, Tensor presence,"
    " Tensor background, float std, bool with_gradients)"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor, Tensor, Tensor)",
    _allocate,
    _forward,
)
torch.library.register_autograd(
    "partwhole::template_likelihood", _differentiate, setup_context=_save
)
