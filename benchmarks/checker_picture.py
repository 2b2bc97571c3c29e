"""Draw docs/checker.jpg: a good board and three faulty ones, as `predict --out` marks them."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import partwhole as pw

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
import boards  # noqa: E402

with tempfile.TemporaryDirectory() as folder:
    good = [boards.lying(seed) for seed in range(40)]
    run = pw.train("checker", good, out=Path(folder, "run"), report=False)
    faults = enumerate([None, "missing", "extra", "mixed"], 100)
    run.write_predictions([boards.lying(*fault) for fault in faults], Path(folder, "marked"))
    row = np.hstack([Image.open(path) for path in sorted(Path(folder).glob("marked/*.png"))])
    Image.fromarray(row).resize((1080, 270), Image.BOX).save(ROOT / "docs/checker.jpg", quality=90)
