"""Draw docs/finder.png. It takes the FOLDER of finder_trays.py."""

import sys
from pathlib import Path

import numpy as np
import torch
from finder_trays import KITS, trays
from PIL import Image

import partwhole as pw
from partwhole.figures.outlines import outlined

run, random = pw.load(Path(sys.argv[1], "hardware")), np.random.default_rng(3)
ground, strangers = trays.ground((720, 480), random, 1), [trays.sprite("star")]
scene, _ = trays.tray(KITS["hardware"], random, 18, scene=ground, others=strangers, gap=0.75)
seen = run.infer(scene)
with torch.no_grad():
    rows = dict(next(run.model.pictures(seen)).rows)
panels = next(row for name, row in rows.items() if name.startswith("key"))[1:]
sheet = Image.new("RGB", (960, 480))
sheet.paste(outlined(scene, run.find(seen)[0]["objects"], run.classes))
sheet.paste(Image.fromarray((255 * torch.cat([*panels], 1)).byte().movedim(0, 2).numpy()), (720, 0))
sheet.quantize(256, Image.Quantize.MAXCOVERAGE).save(
    Path(__file__).parents[1] / "docs" / "finder.png", optimize=True
)
