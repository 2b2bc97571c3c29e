"""What does the work in the default scae: variants at equal time, and methods without capsules.

    python benchmarks/scae_ablation.py DATA [VARIANT ...] [--minutes M]

Prints a line of JSON for each variant, with its scores on the test split.
"""

import argparse
import json
import math
import tempfile

import torch
from scipy.sparse import coo_array
from sklearn.cluster import spectral_clustering
from torch import nn

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.datasets import open_data
from partwhole.evaluation.clustering import cluster_accuracy, kmeans
from partwhole.models import System, find_system, register
from partwhole.models.scae.agreement import find_partners, pixel_features, second_views
from partwhole.models.scae.canvas import on_canvas
from partwhole.models.scae.stack import StackedAutoencoder
from partwhole.tasks.cluster import Cluster

CLUSTERS = 10


class PlainCNN(StackedAutoencoder):
    """scae's convolutions, views, neighbours and optimiser, with an MLP in place of capsules."""

    def __init__(self, config, task):
        super().__init__(config, task)
        stem = self.encoder.stem
        features = stem.channels * math.prod(stem.output_size(*self.canvas))
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(features, 128),
            nn.BatchNorm1d(128),
            nn.ReLU(),
            nn.Linear(128, config.objects),
            nn.Sigmoid(),
        )

    def embed(self, images):
        canvases = on_canvas(images, self.config.margin, shifted=self.training)
        return self.head(self.encoder.stem(canvases))

    def loss(self, batch, progress):
        others = second_views(batch, self.memory["partners"])
        views = self.embed(torch.cat([batch.inputs, others])).chunk(2)
        return {
            "loss": self.config.agreement_weight
            * pw.nn.agreement_loss(*views, self.config.temperature)
        }

    def infer(self, inputs):
        return self.assigned(self.embed(inputs))

    assess = infer


TRAINED = {
    "default": ("scae", {}),
    "no-agreement": ("scae", {"agreement_weight": 0}),
    "no-neighbours": ("scae", {"neighbours": 0}),
    "refresh": ("scae", {"refresh": [0.5]}),
    "no-likelihoods": ("scae", {"image_weight": 0, "part_weight": 0}),
    "no-sparsity": ("scae", {"sparsity_weights": [0, 0, 0, 0]}),
    "plain-cnn": ("plain-cnn", {}),
}


def trained(variant, data, minutes):
    model, settings = TRAINED[variant]
    with tempfile.TemporaryDirectory() as out:
        options = {"minutes": minutes, "out": out, "report": False, "quiet": True}
        run = pw.train(model, data, config={"model": {"encoder": "none", **settings}}, **options)
        return run.evaluate() | {"steps": run.step}


def everything(data):
    """All the images as one source, and the indices of the training and the test split."""
    collection = open_data(data, ImageKind)
    train, test = collection.indices("train"), collection.indices("test")
    form = ImageKind.survey(collection, find_system("cnn").preset("default").data).fitted(train)
    return Cluster(form).load(collection, collection.classes, torch.device("cpu")), train, test


def pixel_kmeans(data):
    source, train, test = everything(data)
    known, queries = (source.batch(torch.tensor(part)) for part in (train[::10], test))
    centres = kmeans(known.inputs.flatten(1), CLUSTERS)
    found = torch.cdist(queries.inputs.flatten(1), centres).argmin(1)
    return {"cluster_accuracy": cluster_accuracy(found, queries.labels)}


def spectral(data):
    """Cuts scae's own graph of training neighbours. A test image joins its nearest there."""
    source, train, test = everything(data)
    features = nn.functional.normalize(pixel_features(source))
    partners = find_partners(features[train], 5, CLUSTERS)
    edges = torch.arange(len(train)).repeat_interleave(5).int(), partners.flatten().int()
    graph = coo_array((torch.ones(partners.numel()).double(), edges), shape=(len(train),) * 2)
    cut = spectral_clustering(
        graph + graph.T, n_clusters=CLUSTERS, eigen_solver="lobpcg", random_state=0
    )
    gallery = features[train].T
    nearest = torch.cat([(some @ gallery).argmax(1) for some in features[test].split(200)])
    found = torch.from_numpy(cut).long()[nearest]
    return {"cluster_accuracy": cluster_accuracy(found, source.labels[test])}


UNTRAINED = {"spectral": spectral, "pixel-kmeans": pixel_kmeans}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("variants", nargs="*", default=[*TRAINED, *UNTRAINED])
    parser.add_argument("--minutes", type=float, default=2.5)
    given = parser.parse_args()
    register("plain-cnn", System("A baseline.", find_system("scae").presets, PlainCNN))
    for variant in given.variants:
        torch.manual_seed(0)
        if variant in UNTRAINED:
            scores = UNTRAINED[variant](given.data)
        else:
            scores = trained(variant, given.data, given.minutes)
        print(json.dumps({"data": given.data, "variant": variant} | scores), flush=True)
