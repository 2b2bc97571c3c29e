"""The performance page and its chart, from what benchmarks/speed.py measured."""

import re
from importlib.metadata import version
from pathlib import Path

import torch
from matplotlib.figure import Figure

OURS, PLAIN, COMPILED = "partwhole", "plain", "compiled"
PEERS = ("labml-nn", "fpsample")
LEVELS = {"avx512": "AVX-512", "avx2": "AVX2", "baseline": "128-bit vectors"}

PAGE = """\
# Performance

`make bench` writes this page. It was measured on {threads} cores of an {processor} with {level}, torch {torch} and
float32. Contenders take turns in one process, and each time is the median of 3 to 31 turns. Ratios move by about a
fifth between runs on a shared machine. Nothing has been measured on a GPU.

![How many times faster partwhole is than plain PyTorch]({chart})

## Times

Operations with gradients are timed forward and backward. A step is the training loop's own: batch, loss, gradients
and optimiser. Plain PyTorch is `backend="reference"`, and compiled is that under `torch.compile`. For the
neighbours it is `cdist` with `topk`, which is faster than the exact reference.

{times}

A peer's time includes its faults. The `Router` of labml-nn {labml} takes its softmax over the parts instead of the wholes, so it
computes another function, and it updates its logits once more than it needs to. fpsample {fpsample} has no known fault; its
time is that of its k-d line sampler, which takes one cloud at a time on one thread.

## The default models

A step of 64 digits.

{defaults}

## Memory

How far one call raises the resident memory, gradients included.

{memory}

## Against the processor's limit

This machine multiplies matrices (`sgemm`) at {sgemm:.0f} GFLOP/s. The table divides the arithmetic of the plain form by each
time. The convolution can pass 100% because its transform needs fewer products.

{rates}

## Growth

Routing with one size multiplied by ten.

{growth}

## Other settings

Routing, with the kernel and torch both held to each level by `ATEN_CPU_CAPABILITY`. torch's matrix products
follow their own library, and stay at the best level.

{levels}

Much of plain PyTorch's time is page faults. With `MALLOC_MMAP_THRESHOLD_=4000000000` and
`MALLOC_TRIM_THRESHOLD_=4000000000`, glibc keeps freed memory for both sides. partwhole never changes the allocator.

{kept}

AET's published projective pairs are prepared at {pairs:,.0f} a second, at 32 pixels.
"""


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def shown(ms, ours=None):
    return f"{ms:,.{int(ms < 10)}f} ms" + (f" ({ms / ours:.1f}x)" if ours else "")


def against_plain(first, cases):
    rows = [
        [name, shown(c["ms"][OURS]), shown(c["ms"][PLAIN], c["ms"][OURS])]
        for name, c in cases.items()
    ]
    return table([first, OURS, "Plain PyTorch"], rows)


def time_row(case):
    ms = case["ms"]
    others = [shown(ms[who], ms[OURS]) if who in ms else "" for who in (PLAIN, COMPILED)]
    peers = [f"{who}: {shown(ms[who], ms[OURS])}" for who in PEERS if who in ms]
    return [case["title"], shown(ms[OURS]), *others, "".join(peers)]


def draw_chart(path, cases):
    axes = Figure(figsize=(8, 0.34 * len(cases) + 0.8), layout="constrained").add_subplot()
    ratios = [case["ms"][PLAIN] / case["ms"][OURS] for case in cases]
    bars = axes.barh([case["title"].replace("`", "") for case in cases], ratios, color="#2f7fd1")
    axes.bar_label(bars, [f"{ratio:.1f}x" for ratio in ratios], padding=3)
    axes.set(xscale="log", xlim=(1, 1.6 * max(ratios)), xlabel="times as fast as plain PyTorch")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.figure.savefig(path, dpi=110)


def write_page(path, results, kept, levels, sgemm):
    """`sgemm` is in operations a millisecond."""
    cases = [case for case in results.values() if PLAIN in case["ms"]]
    defaults, growth = results["defaults"]["ms"], results["growth"]
    draw_chart(chart := path.with_suffix(".png"), cases)
    sizes = ("parts", "classes", "batch")
    page = PAGE.format(
        threads=torch.get_num_threads(),
        processor=re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1],
        level=LEVELS[next(iter(levels))],
        torch=torch.__version__.partition("+")[0],
        labml=version("labml-nn"),
        fpsample=version("fpsample"),
        chart=chart.name,
        sgemm=sgemm / 1e6,
        times=table(["Work", OURS, "Plain PyTorch", "Compiled", "Peer"], map(time_row, cases)),
        defaults=table(
            ["Model", "Step", "Against `cnn`"],
            [[f"`{n}`", shown(ms), f"{ms / defaults['cnn']:.2f}x"] for n, ms in defaults.items()],
        ),
        memory=table(
            ["Work", OURS, "Plain PyTorch", "Compiled", "labml-nn"],
            [
                [
                    c["title"],
                    *(
                        f"{c['mb'][who]:,.0f} MB" if who in c["mb"] else ""
                        for who in (OURS, PLAIN, COMPILED, PEERS[0])
                    ),
                ]
                for c in cases
                if c["mb"][PLAIN] > 50
            ],
        ),
        rates=table(
            ["Work", OURS, "Plain PyTorch"],
            [
                [c["title"], *(f"{c['flops'] / c['ms'][who] / sgemm:.0%}" for who in (OURS, PLAIN))]
                for c in cases
                if "flops" in c
            ],
        ),
        growth=table(
            ["Ten times the", "Time", "Memory"],
            [
                [
                    size,
                    shown(growth["ms"][size], growth["ms"][OURS]),
                    f"{growth['mb'][size]:,.0f} MB",
                ]
                for size in sizes
            ],
        ),
        levels=against_plain("Level", {LEVELS[level]: case for level, case in levels.items()}),
        kept=against_plain("With memory kept", {case["title"]: case for case in kept.values()}),
        pairs=round(512_000 / results["pairs"]["ms"][OURS], -3),
    )
    path.write_text(page, encoding="utf-8")
