"""Check that each published preset learns: a short real run beside the untrained model.

python benchmarks/presets.py [MODEL ...]
"""

import json
import sys
import tempfile

import partwhole as pw

CHECKS = {
    "capsnet": ("mnist-mini", {"steps": 30, "batch_size": 16}),
    "scae": ("mnist-mini", {"steps": 200, "batch_size": 32}),
    "pcae": ("mnist-mini", {"steps": 200, "batch_size": 32}),
    "ccae": ("constellations", {"steps": 500}),
}


def scores(model, preset, data, **options):
    with tempfile.TemporaryDirectory() as out:
        run = pw.train(model, data, preset=preset, out=out, report=False, quiet=True, **options)
        return {k: round(v, 4) for k, v in run.evaluate().items() if isinstance(v, float)}


if __name__ == "__main__":
    for model in sys.argv[1:] or CHECKS:
        data, options = CHECKS[model]
        for preset in "paper", "official":
            # One step too small to change a weight leaves the model as it was initialised.
            untrained = scores(model, preset, data, steps=1, lr=1e-30)
            trained = scores(model, preset, data, **options)
            print(
                json.dumps([model, preset, {"untrained": untrained, "trained": trained}]),
                flush=True,
            )
