"""The likelihood of an image under a mixture of warped templates."""

import torch
from jaxtyping import Float
from torch import Tensor

from partwhole.ops.backends import Backend, use_kernel, use_triton
from partwhole.ops.numerics import widened
from partwhole.ops.templates.fused import as_planes, fused_likelihood
from partwhole.ops.templates.reference import likelihood_reference


def template_log_likelihood(
    images: Float[Tensor, "batch channels height width"],
    templates: Float[Tensor, "#batch parts #channels rows columns"],
    alpha: Float[Tensor, "#batch parts #channels rows columns"],
    lookups: Float[Tensor, "batch parts 2 3"],
    presence: Float[Tensor, "batch parts"],
    background_mean: Float[Tensor, " #channels"],
    background_logit: Float[Tensor, " #channels"],
    std: float = 1.0,
    *,
    backend: Backend = "auto",
) -> Float[Tensor, " batch"]:
    """Σ over pixels and channels of log Σ_m π_m Normal(pixel; mean_m, std), in at least float32.

    Args:
        images: What is to be explained.
        templates: Each part's mean, which is 0 outside its template.
        alpha: Each part's mixing logit, likewise. π is the softmax of these plus log presence.
        lookups: The inverse of each part's pose: from the image to the template.
        presence: From 0 to 1.
        background_mean: The mean of one more component, which covers the image.
        background_logit: Its mixing logit.
        std: The deviation of every component.
        backend: "auto" runs the fused kernel wherever it can, and the reference elsewhere.
    """
    if images.ndim != 4 or presence.ndim != 2 or len(presence) != len(images) or not std > 0:
        raise ValueError(
            f"Expected images [batch, channels, height, width], presence [batch, parts] and a std "
            f"above 0, but got {list(images.shape)}, {list(presence.shape)} and {std}."
        )
    (batch, parts), channels = presence.shape, images.shape[1]
    maps = (batch, parts, channels, *templates.shape[-2:])
    dtype = torch.promote_types(widened(images).dtype, templates.dtype)
    inputs = (
        images.to(dtype),
        _expanded("templates", templates.to(dtype), maps),
        _expanded("alpha", alpha.to(dtype), maps),
        _expanded("lookups", lookups.to(dtype), (batch, parts, 2, 3)),
        presence.to(dtype),
        _expanded("background_mean", background_mean.to(dtype), (batch, channels)),
        _expanded("background_logit", background_logit.to(dtype), (batch, channels)),
    )
    if use_triton(backend, *inputs):
        from partwhole.ops.templates.gpu import triton_likelihood

        return triton_likelihood(as_planes(*inputs), std).view(batch, channels).sum(1)
    if use_kernel(backend, *inputs):
        return fused_likelihood(as_planes(*inputs), std).view(batch, channels).sum(1)
    return likelihood_reference(*inputs, std)


def _expanded(name: str, tensor: Tensor, shape: tuple[int, ...]) -> Tensor:
    # Without its channel axis, a stack of maps could pass for one with parts as channels.
    lacks_an_axis = len(shape) == 5 and tensor.ndim < 4
    sizes = zip(reversed(tensor.shape), reversed(shape), strict=False)
    if lacks_an_axis or tensor.ndim > len(shape) or any(have not in (1, n) for have, n in sizes):
        raise ValueError(f"{name} must broadcast to {list(shape)}, but got {list(tensor.shape)}.")
    return tensor.expand(shape)
