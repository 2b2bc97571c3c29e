import json

import pytest
import torch
from samples import shapes, train_tiny
from torch.testing import assert_close

from partwhole.cli import main
from partwhole.data.kinds.images.movements import moved, rearranged
from partwhole.evaluation.equivariance import following, separation


def test_movements_are_the_amounts_that_they_name():
    square = torch.rand(1, 1, 9, 9)
    assert_close(moved(square, "rotation", torch.tensor([90.0])), square.rot90(-1, (2, 3)))
    dot = torch.zeros(1, 1, 9, 21)
    dot[..., 6, 10] = 1  # Two pixels below the centre of a wide image.
    for movement, amount, place in (
        ("shift", 0.1, (6, 12)),
        ("scale", 1.5, (7, 10)),
        ("shear", 45, (6, 12)),
        ("rotation", 90, (4, 8)),
    ):
        assert (
            divmod(int(moved(dot, movement, torch.tensor([float(amount)])).argmax()), 21) == place
        )


def test_rearranging_keeps_every_part_and_moves_each():
    images = torch.zeros(20, 1, 12, 12)
    quarters = torch.tensor([[0.4, 0.6], [0.8, 1.0]])
    images[..., 2:6, 3:9] = quarters.repeat_interleave(2, 0).repeat_interleave(3, 1)
    mixed = rearranged(images)
    assert torch.equal(mixed.flatten(1).sort().values, images.flatten(1).sort().values)
    assert torch.equal(mixed != images, images > 0)


def test_following_is_one_for_a_pose_and_zero_for_noise_or_invariance():
    amounts = torch.randn(200)
    assert (
        following(amounts[:, None] * torch.randn(30) + 0.01 * torch.randn(200, 30), amounts) > 0.99
    )
    assert following(torch.randn(200, 300), amounts) < 0.05
    assert following(torch.zeros(200, 3), amounts) == 0


def test_separation_by_hand():
    assert separation(torch.tensor([0.9, 0.5]), torch.tensor([0.5, 0.1])) == pytest.approx(3.5 / 4)


def test_a_classifier_of_bars_and_posts_fails_a_quarter_turn(trained, capsys):
    assert main(["evaluate", str(trained.path), "--equivariance", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    turned = results["curves"]["rotation"]
    assert turned["values"][0] == results["accuracy"] == 1
    assert turned["amounts"][-1] == 90 and turned["values"][-1] < 0.5
    assert list(results["curves"]) == ["rotation", "shift", "scale", "shear"]
    assert {"rearranged_auc", "shift_pose_r2", "shear_presence_change"} < set(results)


@pytest.mark.parametrize(("name", "curves"), [("scae", 4), ("aet", 0)])
def test_without_labels_an_embedding_that_is_a_position_follows_shifts(name, curves, monkeypatch):
    run = train_tiny(name, shapes(200)[0])
    infer = run.model.infer

    def centre_of_mass(images):
        columns = (images > 0.9).sum((1, 2))
        across = (columns * torch.arange(16)).sum(1, keepdim=True) / columns.sum(
            1, keepdim=True
        ).clamp_min(1)
        return infer(images)._replace(embedding=across.expand_as(infer(images).embedding))

    monkeypatch.setattr(run.model, "infer", centre_of_mass)
    monkeypatch.setattr(run.model, "assess", centre_of_mass, raising=False)
    results = run.evaluate(equivariance=True)
    assert results["shift_pose_r2"] > 0.8 and results["shear_pose_r2"] < 0.3
    assert [
        (c["metric"], c["values"][0]) for c in results["curves"].values() if not c["amounts"][0]
    ] == [("unchanged", 1)] * max(curves - 1, 0)


def test_disturbed_images_are_not_read_as_ink_again():
    source = train_tiny("cnn", reading={"ink": True}).read(shapes(2, (12, 12))[0])
    disturbed = torch.rand(2, 1, 12, 12)
    assert torch.equal(source.holding(disturbed).batch(torch.arange(2)).inputs, disturbed)
