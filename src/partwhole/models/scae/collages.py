"""Sets whose grouping is known without labels, because they are put together here.

A training set that one capsule could hold is taken to be one object. Laying several over each
other makes a collage, in which each should go to a capsule of its own. This is partwhole's addition
to the constellation autoencoder, whose likelihood alone tends to cut shapes into pairs of points:
a similarity fits any pair exactly.
"""

import torch
import torch.nn.functional as F
from jaxtyping import Float
from torch import Tensor

from partwhole.data import Source
from partwhole.nn import Objects, vote_mixture

FEWEST_PIECES, MOST_PIECES = 16, 50_000


def find_pieces(source: Source, votes: int) -> Float[Tensor, "pieces votes 3"] | None:
    """The sets of two to `votes` points, or None if there are too few to learn from."""
    found = []
    for batch in source.sample(4 * MOST_PIECES).batches(4096):
        count = batch.inputs[..., 2].sum(1)
        small = F.pad(batch.inputs[(count > 1) & (count <= votes)], (0, 0, 0, votes))
        present_first = small[..., 2].argsort(dim=1, descending=True, stable=True)[:, :votes]
        found.append(small.take_along_dim(present_first[..., None], 1))
    pieces = torch.cat(found)[:MOST_PIECES]
    return pieces if len(pieces) >= FEWEST_PIECES else None


def make_collages(pieces: Tensor, count: int, objects: int) -> Float[Tensor, "count points 3"]:
    """Each has a run of rows for each object, in which a piece is present four times in five."""
    chosen = pieces[torch.randint(len(pieces), (count, objects))]
    kept = torch.rand(count, objects, 1, 1, device=pieces.device) < 0.8
    return (chosen * kept).flatten(1, 2)


def collage_loss(points: Tensor, present: Tensor, objects: Objects) -> Float[Tensor, ""]:
    """How badly capsules explain the pieces, under their best one-to-one matching."""
    from scipy.optimize import linear_sum_assignment

    batch, count, votes = objects.vote_std.shape
    pairs = batch, count, count  # Every capsule against every piece.
    pieces = (t.unflatten(1, (count, votes))[:, None] for t in (points, present[..., None]))
    voting = objects.votes[..., 2], objects.vote_presence[..., None], objects.vote_std[..., None]
    places, here, guesses, weights, stds = (
        t.expand(*pairs, votes, -1).flatten(0, 2)
        for t in (*pieces, *(v[:, :, None] for v in voting))
    )
    fit = vote_mixture(
        places, here[..., 0], guesses[:, :, None], weights, stds, dummy=False, normalised=True
    )
    is_there = here.amax((1, 2)).view(pairs)
    logits = objects.logit[..., None].expand(pairs)
    costs = F.binary_cross_entropy_with_logits(logits, is_there, reduction="none")
    costs = costs - fit.log_likelihood.view(pairs)
    tables = costs.detach().nan_to_num().cpu().numpy()
    matched = torch.tensor([linear_sum_assignment(table)[1].tolist() for table in tables])
    return costs.gather(2, matched[..., None].to(costs.device)).sum((1, 2)).mean()
