import errno
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from samples import TINY, build, same_weights, shapes, tiny_data, train_tiny, write_folder
from torch.testing import assert_close

import partwhole as pw
from partwhole.models.base import count_parameters
from partwhole.training import footprint


class Killed(BaseException):
    pass


def stop_at_write(monkeypatch, number, error):
    """Stop halfway through writing a file, and like a kill, leave its draft behind."""
    original, written = Path.write_bytes, []

    def write(path, content):
        written.append(path)
        if len(written) == number:
            original(
                path.with_name(path.name.replace(".tmp", "0.tmp")), content[: len(content) // 2]
            )
            raise error
        return original(path, content)

    monkeypatch.setattr(Path, "write_bytes", write)


@pytest.mark.parametrize("number", range(1, 11))
def test_a_kill_at_any_write_loses_nothing(monkeypatch, number):
    train_tiny("cnn", out="whole")
    stop_at_write(monkeypatch, number, Killed)
    with pytest.raises(Killed):
        train_tiny("cnn", out="broken")
    if Path("broken/run.json").exists():
        pw.resume("broken", data=tiny_data("cnn"), report=False)
    else:
        train_tiny("cnn", out="broken")
    assert same_weights("whole", "broken") and not list(Path("broken").rglob("*.tmp"))


@pytest.mark.parametrize("name", ["tae", "aet", "rotnet", "point2spatialcapsule", "pointnet"])
def test_a_full_disk_names_the_file_and_the_run_resumes_exactly(monkeypatch, name):
    train_tiny(name, out="whole", steps=5)
    stop_at_write(monkeypatch, 9, OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(OSError, match=r"No space left.*broken.*safetensors"):
        train_tiny(name, out="broken", steps=5)
    pw.resume("broken", data=tiny_data(name), report=False)
    assert same_weights("whole", "broken")


def test_resuming_on_changed_data_says_what_changed():
    write_folder(Path("d"), *shapes(30))
    train_tiny("cnn", "d", out="r")
    shutil.move("d", "moved")
    assert pw.resume("r", data="moved", steps=4, report=False).record.location.endswith("moved")
    Path("moved/bar/0.png").rename("moved/box/0.png")
    shutil.copy("moved/box/1.png", "moved/post/2.png")
    with pytest.raises(
        pw.DataError, match=r"removed: bar/0.png\s+added: box/0.png\s+changed: post/2.png"
    ):
        pw.resume("r", steps=9)


@pytest.mark.parametrize("file", ["model.safetensors", "checkpoint/state.safetensors"])
def test_one_flipped_bit_is_noticed(file):
    train_tiny("cnn", out="r")
    content = bytearray(Path("r", file).read_bytes())
    content[-20] ^= 1
    Path("r", file).write_bytes(content)
    with pytest.raises(pw.RunError, match=r"damaged \(its checksum"):
        pw.load("r") if "model" in file else pw.resume("r", data=tiny_data("cnn"), steps=9)


def test_a_run_that_cannot_fit_is_refused_with_settings_that_can(monkeypatch):
    data = shapes(400, (64, 64))
    monkeypatch.setattr(footprint, "free_memory", lambda: 25_000_000)
    with pytest.raises(pw.SettingError, match=r"(?s)--accumulate (\d+).*--batch-size") as refusal:
        train_tiny("cnn", data, batch_size=256)
    assert not Path("runs").exists()
    pieces = int(str(refusal.value).split("--accumulate ")[1].split(",")[0])
    assert train_tiny("cnn", data, batch_size=256, accumulate=pieces, steps=1).step == 1


def test_weights_that_cannot_fit_are_refused_before_they_are_made():
    with pytest.raises(pw.SettingError, match="for its weights"):
        train_tiny("cnn", model={"hidden": 10**9})


def test_the_default_network_stays_small_for_large_images_and_many_classes():
    model = build("capsnet", (3, 224, 224), 200)
    assert count_parameters(model) < 7_000_000
    assert model.decoder(model.capsules(torch.rand(2, 3, 224, 224))).shape == (2, 3, 224, 224)


def test_pieces_of_a_batch_give_the_gradient_of_the_whole():
    def trained(**options):
        config = {"model": TINY["capsnet"] | {"recipe": "paper"}, "data": {"augment": "none"}}
        run = pw.train(
            "capsnet", shapes(30), config=config, steps=2, batch_size=11, report=False, **options
        )
        state = load_file(run.path / "checkpoint/state.safetensors")
        return {name: mean for name, mean in state.items() if name.endswith("exp_avg")}

    assert_close(trained(accumulate=3), trained(), atol=1e-7, rtol=1e-3)
    with pytest.raises(pw.SettingError, match="spans the batch"):
        train_tiny("scae", accumulate=2)


@pytest.mark.parametrize("name", ["tae", "aet", "rotnet", "point2spatialcapsule", "pointnet"])
def test_mixed_precision_trains_and_half_precision_predicts(name):
    run = train_tiny(name, precision="bf16-mixed")
    inputs = next(run.read(tiny_data(name)).batches(4)).inputs
    for dtype in torch.bfloat16, torch.float16:
        with torch.autocast("cpu", dtype), torch.no_grad():
            rough = [run.model(scale * inputs).float() for scale in (1, 1e-6, 100)]
        assert all(result.isfinite().all() for result in rough)
        assert_close(rough[0], run.model(inputs), atol=0.05, rtol=0.05)


def test_tensorboard_gets_what_the_log_has():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    train_tiny("cnn", out="r", tensorboard=True)
    lines = [json.loads(line) for line in Path("r/metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator("r/tensorboard").Reload().Scalars("loss")
    assert [event.value for event in events] == pytest.approx([line["loss"] for line in lines])
