"""What AET's features are worth on CIFAR-10.

python benchmarks/features.py labels RUN    classifiers with few labels, from RUN and from scratch
python benchmarks/features.py borders       reflecting against cropping, on validation images
python benchmarks/features.py blanks        what a network learns from white images
"""

import sys
import tempfile

import numpy as np
import torch

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.datasets.named import NAMED
from partwhole.models import find_system
from partwhole.tasks.represent import Pretrain


def scores(model, data, settings, **options):
    with tempfile.TemporaryDirectory() as out:
        config = {"model": settings}
        run = pw.train(model, data, config=config, out=out, report=False, quiet=True, **options)
        return run.evaluate()


def arrays(**parts):
    return {
        f"{axis}_{name}": np.array([getattr(item, field) for item in items])
        for name, items in parts.items()
        for axis, field in (("x", "content"), ("y", "label"))
    }


def labels(run):
    """The labelled images include the tenth that validates. The scratch network is the same one."""
    items, stem = NAMED["cifar10"](), pw.load(run).model.config.stem
    names = np.array([item.label for item in items[:50_000]])
    for each in 100, 400:
        kept = np.concatenate([np.flatnonzero(names == name)[:each] for name in set(names)])
        data = arrays(train=[items[at] for at in sorted(kept)], test=items[50_000:])
        for model in "cnn", "capsnet":
            for start in {"stem": stem, "backbone": "fast"}, {"init": run}:
                accuracy = scores(model, data, start, steps=300, batch_size=32)["accuracy"]
                print(
                    each,
                    model,
                    "pretrained" if "init" in start else "scratch",
                    accuracy,
                    flush=True,
                )


def borders():
    items = NAMED["cifar10"]()
    data = arrays(train=items[:12_000], val=items[47_000:50_000])
    trials = {
        "the whole image, reflected": {"view": 1, "jitter": 0.125},
        "a crop of three quarters": {},
        "the whole image, with grey fill": {"view": 1, "jitter": 0.125, "border": "fill"},
    }
    small = {"stem": "3x32p,3x64p,3x96", "top": "3/2x96,3x96"}
    for name, settings in trials.items():
        print(name, scores("aet", data, small | settings, steps=500), flush=True)


def blanks():
    """An MLP of 256 and 256 on 600 fresh batches, scored on 4,000 further pairs."""
    system, task = find_system("aet"), Pretrain(ImageKind(1, 32, 32))
    for preset in "default", "official":
        model = system.model_class()(
            system.model_class().adapt(system.preset(preset).model, task), task
        )
        network = pw.nn.decoder.mlp(2 * model.views.shape[1] ** 2, 256, 256, 8)
        optimizer = torch.optim.Adam(network.parameters(), 2e-3)
        for count in [128] * 600 + [4000]:
            pairs = model.pairs(torch.ones(count, 1, 32, 32))
            seen = torch.cat([pairs.originals, pairs.transformed], 1).flatten(1) - 1
            loss = (network(seen) - pairs.targets).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(preset, f"{1 - loss.item() / pairs.targets.var(0).mean().item():.1%}")


if __name__ == "__main__":
    torch.manual_seed(0)
    {"labels": labels, "borders": borders, "blanks": blanks}[sys.argv[1]](*sys.argv[2:])
