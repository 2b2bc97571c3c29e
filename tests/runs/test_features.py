"""Probing, searching and starting from the features of a run."""

import shutil

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from samples import shapes, train_tiny, write_folder
from sklearn.neighbors import KNeighborsClassifier

import partwhole as pw
from partwhole.data import source
from partwhole.evaluation.heads import HEADS
from partwhole.evaluation.probes import linear_probe
from partwhole.evaluation.retrieval import majority_vote, mean_average_precision, nearest
from partwhole.models.shared.encoders import named_layers


@pytest.fixture(scope="module")
def aet(tmp_path_factory):
    return train_tiny("aet", shapes(60)[0], steps=40, out=tmp_path_factory.mktemp("aet"))


@pytest.mark.parametrize("classes", [2, 3])
def test_the_linear_probe_minimises_the_loss_that_it_states(classes):
    x, y = torch.randn(400, 8).double(), torch.randint(classes, (400,))
    x[:, 0] += y
    y[:40] *= torch.rand(40) < 0.6  # Unequal classes, so that the strength shows in the labels.
    unit = (x - x[:40].mean(0)) / x[:40].std(0, correction=0)
    layer = torch.nn.Linear(8, classes).double()
    optimizer = torch.optim.SGD(layer.parameters(), 0.01)
    for _ in range(2000):
        optimizer.zero_grad()
        loss = F.cross_entropy(layer(unit[:40]), y[:40], reduction="sum")
        (loss + 30 * layer.weight.square().sum() / 2).backward()
        optimizer.step()
    found = linear_probe(x[:40] * 50, y[:40], x[40:] * 50, strength=30)
    assert (found == layer(unit[40:]).argmax(1)).float().mean() > 0.99


def test_neighbours_in_blocks_are_scikit_learns():
    x, y = torch.randn(230, 5) + 1000, torch.randint(2, (230,))
    reference = KNeighborsClassifier(7).fit(x[:200].double(), y[:200])
    distances, places = nearest(x[200:], x[:200].split(5), 7)
    assert distances.numpy() == pytest.approx(reference.kneighbors(x[200:].double())[0], abs=1e-3)
    assert majority_vote(y[places]).tolist() == reference.predict(x[200:].double()).tolist()
    assert majority_vote(torch.tensor([[2, 1, 1, 2], [0, 1, 1, 2]])).tolist() == [2, 1]


def test_mean_average_precision_by_hand():
    items, labels = torch.tensor([[0.0], [1], [2.5], [9]]), torch.tensor([0, 1, 0, 2])
    # Both items of class 0 find each other second. The others have nothing to find.
    assert mean_average_precision(items, labels) == pytest.approx(1 / 2)
    assert mean_average_precision(items, labels, with_query=True) == pytest.approx(
        (2 * 5 / 6 + 2) / 4
    )


def test_the_alexnet_probes_have_the_published_sides():
    shapes = [(64, 55, 55), (192, 27, 27), (384, 13, 13), (256, 13, 13)]
    sides = [HEADS["alexnet-linear"].build(shape, 5, "")[0].output_size[0] for shape in shapes]
    assert sides == [12, 7, 5, 6]
    with torch.device("meta"):
        remainder = HEADS["alexnet-nonlinear"].build((256, 13, 13), 5, "conv4")
    assert remainder[4][0].in_features == 9216


@pytest.mark.parametrize("probe", ["linear", "knn", *HEADS])
def test_each_probe_streams_a_folder_with_other_classes(aet, tmp_path, monkeypatch, probe):
    monkeypatch.setattr(source, "MOST_BYTES_HELD", 0)
    for part, count in ("train", 24), ("val", 10):
        images = np.random.default_rng(count).integers(0, 40, (count, 16, 16), np.uint8)
        images[::2, :, ::4] += 200
        write_folder(tmp_path / "d" / part, images, ["n01", "n02"] * (count // 2))
    epochs = {"epochs": 8 if "nonlinear" in probe else 60} if probe in HEADS else {}
    scores = aet.evaluate(tmp_path / "d", probe=probe, **epochs)
    name = "knn_accuracy" if probe == "knn" else "probe_accuracy"
    assert (scores["split"], scores["count"]) == ("validation", 10)
    assert f"untrained_{name}" in scores and scores[name] >= 0.9


def test_any_model_is_probed_at_any_layer_on_unsplit_data(trained, tmp_path):
    images, labels = shapes(60, seed=1)
    folder = write_folder(tmp_path / "d", images, [f"{name[0]}/{name}" for name in labels])
    scores = trained.evaluate(folder, layer="conv3", class_depth=2)
    assert (scores["split"], scores["count"]) == ("test", 18)
    assert scores["probe_accuracy"] > 0.8 and "accuracy" not in scores


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probe": "lineer"}, "Did you mean 'linear'"),
        ({"layer": "conv9"}, "embedding, conv1"),
        ({"probe": "conv", "layer": "embedding"}, "needs a feature map"),
        ({"probe": "knn", "epochs": 3}, "train a head"),
    ],
)
def test_an_impossible_probe_is_explained(trained, options, message):
    with pytest.raises(pw.SettingError, match=message):
        trained.evaluate(**options)


def test_search_ranks_by_distance_between_embeddings(trained, pictures):
    query = pictures / "box" / "1.png"
    matches = trained.search(query, pictures, count=5)
    unit = torch.nn.functional.normalize(torch.tensor(trained.embed(pictures)))
    ids = trained.read(pictures).ids
    distances, places = (unit - unit[ids.index(str(query))]).norm(dim=1).sort()
    assert [match["id"] for match in matches] == [ids[at] for at in places[:5]]
    assert [match["distance"] for match in matches] == pytest.approx(
        distances[:5].tolist(), abs=1e-4
    )
    assert trained.search(ids.index(str(query)), pictures, count=4) == matches[1:]


@pytest.mark.parametrize("name", ["capsnet", "cnn"])
def test_a_classifier_starts_from_an_encoder_and_outlives_it(aet, name):
    shutil.copytree(aet.path, "pretrained")
    config = {"model": {"init": "pretrained", "encoder_rate": 0}}
    run = pw.train(name, shapes(30, (24, 24)), config=config, steps=3, report=False)
    shutil.rmtree("pretrained")
    model = pw.load(run.path).model
    assert model.task.image_shape == (1, 16, 16)
    ours, theirs = model.stem.state_dict(), aet.model.backbone.stem.state_dict()
    assert all(torch.equal(ours[key], theirs[key]) for key in theirs)


def test_fine_tuning_moves_the_encoder_a_little(aet):
    run = pw.train("cnn", shapes(30), config={"model": {"init": aet.path}}, steps=3, report=False)
    moved = (run.model.stem[0].weight - aet.model.backbone.stem[0].weight).abs().max()
    assert 0 < moved < 0.01


def test_a_run_without_an_encoder_is_refused():
    with pytest.raises(pw.RunError, match="no encoder"):
        pw.train("cnn", shapes(30), config={"model": {"init": train_tiny("tae").path}})


def test_a_timm_backbone_is_frozen_and_predicts_offline(monkeypatch):
    timm = pytest.importorskip("timm", exc_type=ImportError)
    config = {"model": {"backbone": "resnet18.a1_in1k", "encoder_rate": 0}, "data": {"size": 64}}
    run = pw.train("capsnet", shapes(30), config=config, steps=3, report=False)
    published = timm.create_model("resnet18.a1_in1k", pretrained=True).state_dict()
    monkeypatch.setattr("huggingface_hub.hf_hub_download", None)
    loaded = pw.load(run.path)
    assert all(
        torch.equal(v, published[k]) for k, v in loaded.model.stem.network.state_dict().items()
    )
    assert loaded.predict(shapes(2)[0]) == run.predict(shapes(2)[0])


def test_an_unknown_backbone_names_the_known_ones():
    with pytest.raises(pw.UserError, match="nin"):
        pw.train("capsnet", shapes(30), config={"model": {"backbone": "nim"}})


@pytest.mark.parametrize("name", ["capsnet", "cnn", "scae", "pcae", "rotnet"])
def test_every_convolutional_model_has_layers_to_probe(name):
    run = train_tiny(name)
    assert list(named_layers(run.model))[:2] == ["conv1", "conv2"]
    assert "untrained_probe_accuracy" in run.evaluate(shapes(30), probe="conv", epochs=1)
