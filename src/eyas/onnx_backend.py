"""The standard `onnx.backend` interface. Pass this module to `onnx.backend.test.BackendTest`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from eyas.compiler.frontends.onnx.registry import NEWEST_OPSET
from eyas.errors import ArgumentError, UnsupportedModelError
from eyas.onnx_model import OnnxModel


class PreparedModel(base.BackendRep):
    def __init__(self, model: OnnxModel) -> None:
        self.model = model
        self._results = base.namedtupledict("Outputs", model.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Inputs go by name, or in order with those that have an initialiser last."""
        names = [info.name for info in (*self.model.required_inputs, *self.model.optional_inputs)]
        return self._results(*self.model.run(_by_name(inputs, names)))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """False for a model that `prepare` refuses."""
        if not cls.supports_device(device):
            return False
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedModelError:
            return False
        return True

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        *,
        target: str = "llvm-cpu",
        threads: int | None = None,
        **kwargs: Any,  # The test runner passes its tolerances.
    ) -> PreparedModel:
        """Compile the model. If an input decides a rank or an axis, that waits until it is run."""
        if not cls.supports_device(device):
            raise ArgumentError(f"the device must be 'CPU', not {device!r}")
        return PreparedModel(OnnxModel(model, threads=threads, target=target))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Run one node, at `opset_version` or the newest. Omitted inputs get no place in a list."""
        named = _by_name(inputs, [name for name in node.input if name])
        arrays = {name: np.asarray(value) for name, value in named.items()}
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
        newest = min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
        opsets = {node.domain: 1, "": kwargs.pop("opset_version", newest)}
        model = helper.make_model(
            helper.make_graph([node], node.op_type, declared, outputs),
            opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        )
        return cls.run_model(model, arrays, device, **kwargs)


def _by_name(inputs: Any, names: Sequence[str]) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, Sequence) else [inputs]
    if len(values) > len(names):
        raise ArgumentError(f"{len(values)} inputs were given, but there are only {len(names)}")
    return dict(zip(names, values, strict=False))


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
