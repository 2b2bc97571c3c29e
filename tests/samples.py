"""Small data sets and checks that many tests share."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pydicom
import torch
import trays
from PIL import Image
from safetensors.torch import load_file

import partwhole as pw
from partwhole.data.kinds.images import ImageKind
from partwhole.models import find_system
from partwhole.settings import updated

NAMES = np.array(["bar", "box", "post"])


def shapes(count, size=(16, 16), seed=0):
    """Noisy grey images of three easy classes, as bytes, and their names."""
    random = np.random.default_rng(seed)
    images = random.integers(0, 60, (count, *size), dtype=np.uint8)
    for index, image in enumerate(images):
        height, width = [(2, 10), (6, 6), (10, 2)][index % 3]
        top, left = random.integers(1, size[0] - height), random.integers(1, size[1] - width)
        image[top : top + height, left : left + width] = 255
    return images, NAMES[np.arange(count) % 3]


def write_folder(root, images, labels):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / label / f"{index}.png")
    return root


def relative_error(got, want):
    return float(
        (got.detach().double() - want.detach()).norm() / want.detach().norm().clamp_min(1e-12)
    )


def errors_against_float64(function, inputs, kernel="fused", device="cpu"):
    """The fused op against its float64 reference: the result's error, then each gradient's."""
    results = []
    for backend, dtype in (kernel, torch.float32), ("reference", torch.float64):
        leaves = [tensor.detach().to(device, dtype).requires_grad_() for tensor in inputs]
        result = function(*leaves, backend=backend)
        upstream = torch.randn(result.shape, generator=torch.Generator().manual_seed(1))
        results.append([result, *torch.autograd.grad(result, leaves, upstream.to(device, dtype))])
    return [relative_error(got, want) for got, want in zip(*results, strict=True)]


def same_weights(first, second):
    a, b = (load_file(f"{run}/model.safetensors") for run in (first, second))
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def build(name, shape=(1, 28, 28), classes=10, preset="default", **settings):
    """An untrained model of images."""
    system = find_system(name)
    model_class = system.model_class()
    task = model_class.tasks[0](ImageKind(*shape), [str(index) for index in range(classes)])
    config = updated(system.preset(preset).model, settings)
    return model_class(model_class.adapt(config, task), task)


def clouds(count, points=64, seed=0):
    """Noisy balls, plates and rods, and their names."""
    random = np.random.default_rng(seed)
    halves = np.array([[1, 1, 1], [1, 1, 0.1], [0.1, 0.1, 1]])[np.arange(count) % 3, None]
    names = np.array(["ball", "plate", "rod"])[np.arange(count) % 3]
    return random.normal(size=(count, points, 3)) * halves, names


def sentences(count, seed=0):
    """Texts in three scripts, whose class is told by one word among common ones."""
    random = np.random.default_rng(seed)
    common = ["the", "one", "we", "saw", "today", "очень", "これは", "near", "a", "wall"]
    telling = [["cat", "кошка", "猫"], ["rain", "дождь", "雨"], ["bread", "хлеб", "パン"]]
    texts = []
    for index in range(count):
        words = [*random.choice(common, random.integers(2, 8)), random.choice(telling[index % 3])]
        texts.append(" ".join(random.permutation(words)))
    return texts, np.array(["animal", "weather", "food"])[np.arange(count) % 3]


def waves(count, length=40, channels=1, seed=0):
    """Noisy waves [count, channels, length] of three frequencies, and their names."""
    random = np.random.default_rng(seed)
    cycles, phases = (
        (1 + 2 * (np.arange(count) % 3))[:, None, None],
        random.random((count, channels, 1)),
    )
    values = np.sin(2 * np.pi * (cycles * np.arange(length) / length + phases))
    return 500 + 20 * values + random.normal(size=values.shape), np.array(["slow", "mid", "fast"])[
        np.arange(count) % 3
    ]


SMALL_STEM = {"stem": "3/2x8,3x8"}
SMALL_TEXT = {"embedding": 8, "filters": 8}
SMALL_POINTS = {
    "centres": [16, 8], "neighbours": [4, 8], "first": [8], "first_after": [8], "second": [8],
    "second_after": [16], "clusters": 4, "embedding": 16, "part_dim": 4, "class_dim": 4,
    "decoder": [8], "decoded_points": 16,
    "poses": {"first": 8, "second": 16, "largest": 16, "layered": 4, "whole": 32},
}  # fmt: skip
SMALL_FINDER = {"width": 8, "filters": 2, "scenes": 8, "rigid": True}
SMALL_ENCODERS = {"encoder": "dinov2", "surface_encoder": "resnet", "layers": 2, "detail": 0.3}
ENCODERS = Path(__file__).parent / "stored/encoders"
"""Very small ones, with random weights."""
TINY = {
    "finder": SMALL_FINDER,
    "checker": SMALL_ENCODERS | {"straighten": True, "finder": SMALL_FINDER},
    "capsnet": SMALL_STEM | {"primary_types": 2, "primary_dim": 4, "class_dim": 4, "decoder": [8]},
    "efficient-capsnet": SMALL_STEM | {"primary_dim": 4, "class_dim": 4, "decoder": [8]},
    "matrix-capsnet": SMALL_STEM | {"primary_types": 2, "capsules": "3/2x2"},
    "text-capsnet": SMALL_TEXT | {"primary_types": 2, "primary_dim": 4, "class_dim": 4},
    "text-cnn": SMALL_TEXT,
    "cnn": SMALL_STEM | {"hidden": 8},
    "scae": SMALL_STEM | {"clusters": 3, "parts": 3, "objects": 3},
    "pcae": SMALL_STEM | {"clusters": 3, "parts": 3},
    "ccae": {"width": 8, "layers": 1, "attempts": 2},
    "tae": {"capsules": 3, "recognition": [6], "generation": [6]},
    "aet": SMALL_STEM | {"top": "3/2x8"},
    "rotnet": SMALL_STEM | {"top": "3/2x8"},
    "point2spatialcapsule": SMALL_POINTS,
    "pointnet": {"widths": [8, 16], "hidden": [16], "sampled": 32},
}


def halves(count):
    """Plates and rods, each with two parts of its own, by the sign of one coordinate."""
    x, names = (array[np.arange(count) % 3 > 0] for array in clouds(count))
    return x, np.where(names[:, None] == "rod", 7 + (x[..., 2] > 0), 20 + (x[..., 0] > 0))


def tiny_data(name):
    if "text" in name:
        return sentences(30)
    if name == "finder":
        names = np.array(["bead", "nut", "star"])[np.arange(9) % 3]
        things = [
            trays.paste(
                trays.plain((40, 40)), trays.sprite(n), 20, 20, 7 * at, 1 if n == "bead" else 0.4
            )
            for at, n in enumerate(names)
        ]
        return np.stack([thing.convert("L") for thing in things]), names
    if name == "checker":
        grounds = np.random.default_rng(0).integers(180, 200, (6, 48, 48), np.uint8)
        key, grounds = (
            trays.sprite("key"),
            (Image.fromarray(each).convert("RGB") for each in grounds),
        )
        return np.stack([trays.paste(g, key, 24, 24, 50 * at, 0.4) for at, g in enumerate(grounds)])
    if name == "ccae":
        return clouds(30, 7)[0][..., :2]
    return clouds(30) if "point" in name else shapes(30, (12, 12))


def train_tiny(name, data=None, model=(), reading=(), **options):
    """A few steps of a very small network of each kind."""
    points = {"points": 64} if "point" in name else {}
    for encoder in ENCODERS.iterdir() if name == "checker" else ():
        with suppress(FileExistsError):
            Path(encoder.name).symlink_to(encoder)
    config = {"model": TINY[name] | dict(model), "data": points | dict(reading)}
    options = {"steps": 3, "batch_size": 8, "report": False, "quiet": True} | options
    return pw.train(name, tiny_data(name) if data is None else data, config=config, **options)


def noise(count, side=16, seed=0, coarse=None):
    """Random grey images, smooth if made from `coarse` ones, and four arbitrary classes."""
    images = np.random.default_rng(seed).integers(0, 256, (count, *[coarse or side] * 2), np.uint8)
    larger = [Image.fromarray(image).resize((side, side), Image.BICUBIC) for image in images]
    return np.array(larger), np.array(list("abcd"))[np.arange(count) % 4]


def exposed(image, random):
    """Another shot: in other light, with other noise, and a little moved."""
    moved = np.roll(image, random.integers(2, size=2), (0, 1))
    lit = 255 * (moved / 255) ** random.uniform(0.7, 1.4) * random.uniform(0.6, 1)
    return (lit + random.normal(0, 15, image.shape)).clip(0, 255).astype(np.uint8)


def write_files(root, files):
    """From a dict of images, texts or bytes by their paths below `root`."""
    for name, content in files.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, np.ndarray):
            Image.fromarray(np.ascontiguousarray(content)).save(path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def write_dicom(path, pixels, kind="MONOCHROME2", bits=12, **tags):
    dataset = pydicom.Dataset()
    dataset.SOPClassUID = pydicom.uid.CTImageStorage
    dataset.set_pixel_data(pixels, kind, bits)
    dataset.update(tags)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return Path(path)


def photos(count, side=32, seed=0, classes=3):
    """Shaded colour images, whose class is their tint, and their names."""
    random = np.random.default_rng(seed)
    coarse = random.integers(0, 150, (count, 3, 3, 3), np.uint8)
    tints = np.array([[100, 0, 0], [0, 100, 0], [0, 0, 100], [100, 100, 0], [0, 100, 100]], "u1")
    coarse = coarse // 3 + coarse[..., :1] // 2 + tints[np.arange(count) % classes, None, None]
    larger = [Image.fromarray(image).resize((side, side), Image.BICUBIC) for image in coarse]
    names = np.array(["red", "green", "blue", "yellow", "cyan"])
    return np.array(larger), names[np.arange(count) % classes]


def write_bert(folder, words=("cat", "rain", "bread", "the"), layers=2):
    """A very small text encoder, with random weights."""
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    tokenizer = transformers.BertTokenizer(vocab={word: at for at, word in enumerate(words)})
    tokenizer.backend_tokenizer.enable_padding(length=12)  # As MiniLM's does.
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=len(words), max_position_embeddings=16, num_hidden_layers=layers, **sizes
    )
    (bert := transformers.BertModel(config)).save_pretrained(folder)
    return bert.eval()
