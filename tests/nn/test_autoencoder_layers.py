import math

import pytest
import torch
from scipy.stats import multivariate_normal
from torch import nn
from torch.testing import assert_close

from partwhole.geometry import pose_map
from partwhole.nn import (
    Attention,
    AttentionPooling,
    CapsuleMLP,
    Parts,
    SetTransformer,
    TemplateDecoder,
    VoteDecoder,
    agreement_loss,
    posterior_sparsity,
    prior_sparsity,
    vote_mixture,
)


def test_attention_is_torchs_with_log_presence_added():
    ours, theirs = Attention(8, heads=2), nn.MultiheadAttention(8, 2, batch_first=True)
    inputs = ours.query, ours.key, ours.value
    theirs.in_proj_weight.data = torch.cat([layer.weight for layer in inputs])
    theirs.in_proj_bias.data = torch.cat([layer.bias for layer in inputs])
    theirs.out_proj.load_state_dict(ours.out.state_dict())
    lift = nn.Linear(3, 8)
    queries, members, presence = (
        torch.randn(4, 8).expand(2, 4, 8),
        torch.randn(2, 5, 3),
        torch.rand(2, 5),
    )
    want = theirs(queries, lift(members), lift(members), key_padding_mask=presence.log())[0]
    assert_close(ours(queries, lift(members), presence), want)
    assert_close(ours.pool(queries[0], members, presence, lift), want)


def test_official_masking_sees_only_the_most_present_member():
    attention, members = Attention(8, masking="official"), torch.randn(1, 3, 8)
    got = attention(torch.randn(1, 4, 8), members, torch.tensor([[0.3, 0.9, 0.89]]))
    assert_close(got, attention.out(attention.value(members[:, 1:2])).expand(1, 4, 8))


@pytest.mark.parametrize("masking", ["log", "official"])
def test_a_set_transformer_ignores_order_and_absent_members(masking):
    encoder = SetTransformer(3, 4, 6, width=8, masking=masking)
    members = torch.randn(2, 7, 3)
    presence = (torch.arange(7) < 5).float().expand(2, 7)
    order = torch.randperm(7)
    assert_close(encoder(members[:, order], presence[:, order]), encoder(members[:, :5]))
    assert encoder(members, 0 * presence).isfinite().all()


@pytest.mark.parametrize("scrambled", [False, True])
def test_attention_pooling_is_a_1x1_convolution_then_a_weighted_sum(scrambled):
    parts, dim = 4, 3
    pooling, features = (
        AttentionPooling(5, parts, dim, scrambled=scrambled),
        torch.randn(1, 5, 2, 3),
    )
    nn.init.normal_(pooling.value.bias)
    positions = features[0].flatten(1).T
    maps, got = pooling.attention(positions).softmax(0), pooling(features)[0]
    for m in range(parts):
        for j in range(dim):
            row, column = divmod(dim * m + j, parts)[::-1] if scrambled else (m, j)
            values = (
                positions @ pooling.value.weight[row, :, column]
                + pooling.value.bias[row, 0, column]
            )
            assert_close(got[m, j], maps[:, row] @ values)


def test_each_capsule_has_its_own_mlp_with_nothing_after_it():
    mlp, x = CapsuleMLP(3, 4, 5, 6), torch.randn(7, 3, 4)
    first, _, last = mlp
    want = (x[:, 1] @ first.weight[1] + first.bias[1]).relu() @ last.weight[1] + last.bias[1]
    assert_close(mlp(x)[:, 1], want)
    assert want.min() < 0


def test_votes_are_the_objects_pose_times_its_relations():
    decoder = VoteDecoder(2, 3, 4).eval()
    nn.init.zeros_(decoder.mlp[-1].weight)
    nn.init.normal_(decoder.pose_bias)
    objects = decoder(torch.randn(1, 2, 4))
    relation = torch.cat([pose_map(decoder.relations[1, :, 2]), torch.tensor([[0.0, 0, 1]])])
    assert_close(objects.votes[0, 1, 2], pose_map(decoder.pose_bias[1]) @ relation)
    assert_close(objects.vote_presence, torch.full((1, 2, 3), 0.25))
    assert_close(objects.vote_std, torch.full((1, 2, 3), math.log1p(math.exp(0.5)) + 0.01))
    assert objects.deformation == 0


def test_presence_noise_is_uniform_and_only_in_training():
    decoder, encodings = VoteDecoder(50, 1, 4), torch.randn(50, 50, 4)
    noise = decoder.train()(encodings).logit - decoder.eval()(encodings).logit
    assert noise.abs().max() <= 2 + 1e-6
    assert noise.std().item() == pytest.approx(4 / math.sqrt(12), rel=0.05)


@pytest.mark.parametrize(("dummy", "normalised"), [(True, False), (True, True), (False, True)])
def test_the_vote_mixture_against_scipy(dummy, normalised):
    parts, presence = torch.randn(1, 2, 6).double(), torch.rand(1, 2).double()
    votes, (weight, std) = (
        torch.randn(1, 3, 2, 6).double(),
        0.5 + torch.rand(2, 1, 3, 2).double() / 2,
    )
    got = vote_mixture(parts, presence, votes, weight, std, dummy=dummy, normalised=normalised)
    want = 0
    for m in range(2):
        normals = (multivariate_normal(votes[0, k, m], std[0, k, m].item() ** 2) for k in range(3))
        joint = weight[0, :, m] * torch.tensor([normal.pdf(parts[0, m]) for normal in normals])
        total = joint.sum() + 1e-4 * dummy
        assert_close(got.posterior[0, :, m], joint / total)
        mass = weight[0, :, m].sum() + 0.01 * dummy if normalised else 1
        want += presence[0, m] * (total / mass).log()
    assert_close(got.log_likelihood[0], want)


def test_sparsity_by_hand():
    presence = torch.tensor([[1.0, 1, 0, 0], [1, 0, 0, 0]])
    assert [float(term) for term in prior_sparsity(presence, 2)] == [0.5, 0.75]
    within, between = posterior_sparsity(presence)
    assert within == pytest.approx(math.log(2) / 2)
    assert between == pytest.approx(math.log(3) - 2 / 3 * math.log(2))


def test_agreement_by_hand():
    """Each view has a partner at cosine 1, and two strangers at cosine 0."""
    want = -math.log(math.exp(2) / (math.exp(2) + 2))
    assert agreement_loss(torch.eye(2), 3 * torch.eye(2), 0.5) == pytest.approx(want)


@pytest.mark.parametrize("coupled", [False, True])
def test_the_template_decoder_scores_the_mixture_that_it_draws(coupled):
    decoder = TemplateDecoder(3, 2, channels=3, size=4, std=0.4, coupled=coupled)
    parts = Parts(pose_map(torch.randn(2, 3, 6)), torch.rand(2, 3), torch.randn(2, 3, 2))
    images = torch.rand(2, 3, 6, 7)
    means, weights = decoder.components(parts, (6, 7))
    densities = torch.distributions.Normal(means, 0.4).log_prob(images[:, None]).exp()
    assert_close(decoder(images, parts), (weights * densities).sum(1).log().sum((1, 2, 3)))


def test_a_parts_pose_places_its_template():
    decoder = TemplateDecoder(1, 2, size=21)
    top_right = torch.tensor([[[[0.25, 0, 0.5], [0, 0.25, -0.5]]]])
    means, _ = decoder.components(
        Parts(top_right, torch.ones(1, 1), torch.zeros(1, 1, 2)), (17, 17)
    )
    rows, columns = means[0, 0, 0].nonzero().T
    assert (rows.min(), rows.max(), columns.min(), columns.max()) == (2, 6, 10, 14)
