"""Writing a run as an ONNX file that needs nothing of partwhole."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from partwhole.data import Collection, Item, Source
from partwhole.data.kinds.exporting import Example, Interface
from partwhole.errors import RunError
from partwhole.extras import require_extra
from partwhole.files import write_file
from partwhole.models.base import Model
from partwhole.runs.record import Record
from partwhole.seeding import CPU, seeded

TOLERANCE, BATCHES_CHECKED, LARGEST_FILE = 1e-4, (1, 7), 2**31

OUTPUT = "output:"


class _Graph(nn.Module):
    def __init__(self, interface: Interface, model: Model) -> None:
        super().__init__()
        self.prepare, self.model, self.outputs = interface.prepare, model, model.task.outputs(model)

    def forward(self, given: Tensor) -> dict[str, Tensor]:
        return self.outputs(self.prepare(given))


def export(record: Record, model: Model, path: Path) -> dict[str, Any]:
    runtime = require_extra("onnxruntime", "onnx", "export")
    require_extra("onnxscript", "onnx", "export")
    if sum(tensor.nbytes for tensor in model.state_dict().values()) > LARGEST_FILE:
        raise RunError(f"{record.model} cannot be exported: one ONNX file holds at most 2 GB.")
    interface = model.task.kind.exported()
    graph = _Graph(interface, deepcopy(model).cpu()).eval()
    with torch.no_grad(), seeded(0):
        outputs = list(graph(example := interface.example(3).given))
        content = _translated(graph, example, interface, outputs, record)
        options = runtime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, torch.get_num_threads()
        session = runtime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        difference = max(_difference(session, graph, interface.example(n)) for n in BATCHES_CHECKED)
    if not difference <= TOLERANCE:
        raise RunError(
            f"{record.model} cannot be exported: in onnxruntime its outputs differ by "
            f"{difference:.1e}, which is over {TOLERANCE:g}. Nothing was written."
        )
    write_file(path, content)
    return {
        "path": str(path),
        "input": interface.description,
        "outputs": outputs,
        "difference": difference,
    }


def _translated(
    graph: _Graph, example: Tensor, interface: Interface, outputs: list[str], record: Record
) -> bytes:
    try:
        with _quietly():
            program = torch.onnx.export(
                graph,
                (example,),
                input_names=["input"],
                output_names=[OUTPUT + name for name in outputs],
                custom_translation_table={torch.ops.aten.sort.stable: _stable_sort},
                dynamic_shapes=(interface.free_axes,),
                opset_version=20,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        reason = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(f"{record.model} cannot be exported: {reason}") from error
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold the paths of the source files.
        for value in node.outputs:  # An inner value may have the name that an output is to get.
            name = value.name or ""
            value.name = f"inner_{name}" if name in outputs else name.removeprefix(OUTPUT)
    for body in program.model.graphs():
        body.metadata_props.clear()
    program.model.metadata_props.update(
        model=record.model,
        task=json.dumps(record.task.stored()),
        classes=json.dumps(list(graph.model.task.labels)),
        input=interface.description,
        scores=graph.model.score_meaning,
        preprocessing=json.dumps({**record.preprocessing.stored(), **interface.stored}),
    )
    return bytes(program.model_proto.SerializeToString())


def _stable_sort(
    values: Any, *, stable: bool = True, dim: int = -1, descending: bool = False
) -> Any:
    """ONNX's TopK breaks ties by index, so over a whole axis it is a stable sort."""
    op = require_extra("onnxscript", "onnx", "export").opset20
    count = op.Gather(op.Shape(values), op.Constant(value_ints=[dim]))
    return op.TopK(values, count, axis=dim, largest=descending)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter tells at length of its own workings."""
    logs = [
        logging.getLogger(name) for name in ("torch.onnx", "onnxscript", "onnx_ir", "partwhole")
    ]
    levels = [log.level for log in logs]
    with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
        try:
            for log in logs:
                log.setLevel(logging.ERROR)
            yield
        finally:
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)


def _difference(session: Any, graph: _Graph, example: Example) -> float:
    """The largest gap from what `predict` gives, relative to each output's size above 1."""
    items = Collection("The example", [Item(*row) for row in enumerate(example.contents)])
    with _quietly():
        source = Source.load(items, graph.model.task.kind.in_any_units(), CPU)
    wanted = [value.double().numpy() for value in graph.outputs(source.inputs()).values()]
    found = session.run(None, {"input": example.given.numpy()})
    gaps = [
        abs(got - want).max() / max(abs(want).max(), 1)
        for got, want in zip(found, wanted, strict=True)
    ]
    return float(np.nan_to_num(gaps, nan=np.inf).max())
