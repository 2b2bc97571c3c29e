"""Time partwhole beside plain PyTorch, compiled PyTorch and its peers, and write the page.

    python benchmarks/speed.py [--page docs/performance.md] [--only CASE ...] [--yardsticks FILE]

Use a quiet Linux machine. FILE has a WORKLOADS dict of further contenders, by the names of the
cases, and a function `routing`. Those are printed, and stay off the page.
"""

import argparse
import ctypes
import json
import os
import re
import runpy
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import workloads as w
from speed_page import COMPILED, OURS, PLAIN, write_page
from torch.utils.flop_counter import FlopCounterMode

import partwhole as pw

KEEP_MEMORY = dict.fromkeys(["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"], "4000000000")
LEAST_TURNS, MOST_TURNS, SECONDS = 3, 31, 12


class Case(NamedTuple):
    title: str
    contenders: dict
    is_products: bool = False
    """Whether its plain form is mostly matrix products, whose rate then means something."""


def both(build, **others):
    return {OURS: partial(build, "auto"), PLAIN: partial(build, "reference"), **others}


def with_compiled(build, **others):
    return both(build, **{COMPILED: partial(build, "reference", compiled=True)}, **others)


CASES = {
    "routing": Case(
        "Routing, 1,152 x 8 to 10 x 16, batch 128",
        with_compiled(w.routing, **{"labml-nn": w.labml_routing}),
        True,
    ),
    "single": Case("The same for one input, forward only", both(w.single_routing)),
    "convolution": Case("The 9 x 9 primary convolution, batch 128", both(w.convolution), True),
    "template_mixture": Case(
        "Likelihood, 40 templates on 40 x 40, batch 128", with_compiled(w.likelihood)
    ),
    "farthest_points": Case(
        "512 farthest points, 32 clouds of 1,024",
        both(w.farthest_points, fpsample=w.fpsample_points),
    ),
    "nearest_neighbors": Case("32 nearest neighbours of those 512", both(w.nearest_neighbors)),
    "capsnet_step": Case("`capsnet` step, `paper`", both(partial(w.step, "capsnet", "paper"))),
    "matrix_step": Case(
        "`matrix-capsnet` step, `paper`, batch 16",
        both(partial(w.step, "matrix-capsnet", "paper", batch_size=16)),
    ),
    "point_step": Case(
        "`point2spatialcapsule` step, `official`",
        both(partial(w.step, "point2spatialcapsule", "official")),
    ),
    "scae_step": Case("`scae` step, `official`", both(partial(w.step, "scae", "official"))),
    "defaults": Case(
        "Default steps",
        {
            name: partial(w.step, name, "default", "auto", batch_size=64)
            for name in ("cnn", "capsnet", "efficient-capsnet", "matrix-capsnet")
        },
    ),
    "growth": Case(
        "Routing at ten times the size",
        {
            OURS: partial(w.routing, "auto"),
            "parts": partial(w.routing, "auto", parts=11_520),
            "classes": partial(w.routing, "auto", wholes=100),
            "batch": partial(w.routing, "auto", batch=1280),
        },
    ),
    "pairs": Case("AET's pairs", {OURS: w.projective_pairs}),
}


def median_milliseconds(works):
    """They take turns, so that a change in the machine's speed meets them all."""
    times, start = {name: [] for name in works}, time.perf_counter()
    for turn in range(MOST_TURNS):
        if turn >= LEAST_TURNS and time.perf_counter() - start > SECONDS:
            break
        for name, work in works.items():
            before = time.perf_counter()
            work()
            times[name].append(1000 * (time.perf_counter() - before))
    return {name: statistics.median(taken) for name, taken in times.items()}


def peak_megabytes(work):
    """How far one call raises the resident memory, once freed memory is back with the system."""

    def status(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1000

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    work()
    return status("VmHWM") - before


def measure(name, yardsticks, *, only_plain):
    case = CASES[name]
    works = {
        who: build()
        for who, build in case.contenders.items()
        if who in (OURS, PLAIN) or not only_plain
    }
    if yardsticks and name in (extra := runpy.run_path(yardsticks))["WORKLOADS"]:
        works["yardstick"] = extra["WORKLOADS"][name]()
        if name == "routing" and not only_plain:
            works["compiled yardstick"] = w.routed(torch.compile(extra["routing"]))
    for work in works.values():
        work()
    result = {"title": case.title, "ms": median_milliseconds(works)}
    if not only_plain:
        result["mb"] = {
            who: peak_megabytes(work) for who, work in works.items() if "yardstick" not in who
        }
    if case.is_products and not only_plain:
        with FlopCounterMode(display=False) as counter:
            works[PLAIN]()
        result["flops"] = counter.get_total_flops()
    first = next(iter(result["ms"].values()))
    told = ", ".join(f"{who} {ms:.1f} ms ({ms / first:.2f}x)" for who, ms in result["ms"].items())
    print(f"{name}: {told}", file=sys.stderr, flush=True)
    return result


def elsewhere(names, yardsticks, **environment):
    """Ours and the plain form, in a process with other settings."""
    print(environment, file=sys.stderr, flush=True)
    words = [
        sys.executable,
        __file__,
        "--plain",
        "--only",
        *names,
        *(["--yardsticks", yardsticks] if yardsticks else []),
    ]
    return json.loads(
        subprocess.run(
            words, env=os.environ | environment, stdout=subprocess.PIPE, check=True
        ).stdout
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--page", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES)
    parser.add_argument(
        "--plain", action="store_true", help="Leave out compiled PyTorch and peers."
    )
    parser.add_argument("--yardsticks")
    given = parser.parse_args()
    results = {
        name: measure(name, given.yardsticks, only_plain=given.plain)
        for name in given.only or CASES
    }
    if given.only or not given.page:
        return print(json.dumps(results))
    square = torch.randn(2048, 2048)
    sgemm = 2 * 2048**3 / median_milliseconds({OURS: lambda: square @ square})[OURS]
    kept = elsewhere(
        ["routing", "template_mixture", "capsnet_step"], given.yardsticks, **KEEP_MEMORY
    )
    levels = {pw.ops.kernel_level(): results["routing"]}
    for level, capability in ("avx2", "avx2"), ("baseline", "default"):
        if level not in levels and level in pw.ops.backends.runnable_levels():
            levels[level] = elsewhere(
                ["routing"], given.yardsticks, ATEN_CPU_CAPABILITY=capability
            )["routing"]
    write_page(given.page, results, kept, levels, sgemm)


if __name__ == "__main__":
    main()
