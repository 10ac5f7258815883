"""Random edits of an ONNX model as a message: most edits of its bytes stop at the decoder."""

import contextlib
import math

import numpy as np
import onnx
from google.protobuf.message import Message
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from eyas.compiler.frontends.onnx import import_onnx
from eyas.compiler.frontends.onnx.registry import IMPORTERS, NEWEST_OPSET
from eyas.compiler.frontends.onnx.schemas import find_schema
from eyas.compiler.graph.passes.fold_constants import fold_constants
from eyas.compiler.ir.verifier import verify

_SMALL = [-2, -1, 0, 0, 1, 1, 1, 2, 2, 3, 4]
_INTEGERS = [*_SMALL * 2, 8, 65, 1000, 1 << 20, 1 << 31, 1 << 48, (1 << 63) - 1, -(1 << 63)]
_FLOATS = [0.0, 0.5, 1.0, 1.0, 2.0, -1.0, 1e-30, 1e30, math.inf, -math.inf, math.nan]
_SIZES = [0, 1, 1, 2, 2, 2, 3, 4, 4, "n", "m", None, 1 << 20, 1 << 40]
_WORDS = ["SAME_UPPER", "VALID", "reflect", "edge", "wrap", "linear", "cubic", "nearest", "add"]
_WORDS += ["max", "none", "reverse", "half_pixel", "constant", "tanh", "DCR", "Relu", "sum"]
_WORDS += ["bidirectional", "align_corners", "tf_crop_and_resize", "LEFT", "TF", "ij,j->i", ""]
_OPS = sorted(IMPORTERS)


def import_mutated_model(source):
    module = import_onnx(source)
    verify(module)
    fold_constants(module.functions[0])


def mutated_model(model, random):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        edit = random.choice([_edit_field] * 4 + [_edit_node] * 5 + [_edit_input, _start_afresh])
        # A model that was edited as bytes may hold names that are not text.
        with contextlib.suppress(TypeError, ValueError):
            edit(model, random)
    return model


def _messages(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for inner in [value] if isinstance(value, Message) else value:
                yield from _messages(inner)


def _names(model):
    nodes = [m for m in _messages(model) if isinstance(m, onnx.NodeProto)]
    given = [value.name for value in (*model.graph.input, *model.graph.initializer)]
    return ["", *given, *(name for node in nodes for name in node.output)]


def _edit_field(model, random):
    message = random.choice(list(_messages(model)))
    present = [field for field, _ in message.ListFields()]
    field = random.choice(present * 8 + list(message.DESCRIPTOR.fields))
    value = getattr(message, field.name)
    is_repeated = hasattr(value, "append")
    action = random.random()
    if action < 0.1:
        message.ClearField(field.name)
    elif is_repeated and value and action < 0.3:
        del value[random.randrange(len(value))]
    elif is_repeated and value and (action < 0.5 or field.message_type):
        value.append(random.choice(value))
    elif field.message_type:
        value.add() if is_repeated else value.SetInParent()
    elif not is_repeated:
        setattr(message, field.name, _scalar(field, model, random))
    elif value and action < 0.9:
        value[random.randrange(len(value))] = _scalar(field, model, random)
    else:
        value.append(_scalar(field, model, random))


def _scalar(field, model, random):
    if field.type == field.TYPE_STRING:
        return random.choice(_names(model))
    if field.type == field.TYPE_BYTES:
        return random.choice([random.choice(_WORDS).encode(), random.randbytes(8)])
    if field.type in (field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return random.choice(_FLOATS)
    return random.choice(_INTEGERS) if field.type == field.TYPE_INT64 else random.randrange(30)


def _schema(model, node):
    versions = {entry.domain: entry.version for entry in model.opset_import}
    return find_schema(node.domain, node.op_type, min(max(versions.get(node.domain, 1), 0), 99))


def _edit_node(model, random):
    node = random.choice([m for m in _messages(model) if isinstance(m, onnx.NodeProto)] or [None])
    if node is None or (schema := _schema(model, node)) is None:
        return
    action = random.random()
    if action < 0.1:
        node.domain, node.op_type = random.choice(_OPS)
    elif action < 0.2:
        node.output.append(f"extra{random.randrange(1000)}")
        model.graph.output.add(name=node.output[-1])
    elif action < 0.55 and schema.attribute_types:
        _set_attribute(node, schema, random.choice(sorted(schema.attribute_types)), random)
    elif schema.parameters:
        position = random.randrange(max(len(schema.parameters), len(node.input)))
        node.input.extend([""] * (position + 1 - len(node.input)))
        parameter = schema.parameters[min(position, len(schema.parameters) - 1)]
        node.input[position] = _new_value(model.graph, _element_type(parameter, random), random)


def _edit_input(model, random):
    if model.graph.input:
        info = random.choice(model.graph.input)
        code = info.type.tensor_type.elem_type
        info.CopyFrom(helper.make_tensor_value_info(info.name, code, _shape(random)))


def _start_afresh(model, random):
    """One node of any op, with the inputs and the attributes that its schema asks for."""
    domain, op_type = random.choice(_OPS)
    opset = random.choice([NEWEST_OPSET, NEWEST_OPSET, random.randint(1, NEWEST_OPSET)])
    opsets = {domain: 1, "": min(opset, onnx.defs.onnx_opset_version())}
    if (schema := find_schema(domain, op_type, opsets[domain])) is None:
        return
    model.Clear()
    model.ir_version = 10
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())
    node = model.graph.node.add(op_type=op_type, domain=domain, output=["y"])
    model.graph.output.add(name="y")
    codes, shape = {}, _shape(random)
    for parameter in schema.parameters:
        code = codes.setdefault(parameter.type_variable, _element_type(parameter, random))
        is_given = parameter.required or random.random() < 0.4
        like = shape if random.random() < 0.6 else None
        node.input.append(_new_value(model.graph, code, random, like) if is_given else "")
    for name in sorted(schema.attribute_types):
        if name in schema.required_attributes or random.random() < 0.15:
            _set_attribute(node, schema, name, random)


def _set_attribute(node, schema, name, random):
    kind, count = schema.attribute_types[name], random.choice([0, 1, 1, 2, 2, 3, 4])
    attribute = next((a for a in node.attribute if a.name == name), None) or node.attribute.add()
    attribute.Clear()
    attribute.name, attribute.type = name, kind
    if kind == AttributeProto.TENSOR:
        attribute.t.CopyFrom(_tensor("", TensorProto.FLOAT, [count], random))
    field = {"INT": "i", "FLOAT": "f", "STRING": "s"}.get(
        word := attribute.AttributeType.Name(kind)
    )
    words = [word.encode() for word in _WORDS]
    choices = {"INT": _INTEGERS, "FLOAT": _FLOATS, "STRING": words}.get(word.removesuffix("S"))
    if field:
        setattr(attribute, field, random.choice(choices))
    elif choices:
        getattr(attribute, word.lower()).extend(random.choices(choices, k=count))


def _element_type(parameter, random):
    names = sorted(name[7:-1] for name in parameter.types if name.startswith("tensor("))
    names = names or ["float", "float", "int32", "int64", "uint8"]
    usual = next((name for name in ("float", "int64") if name in names), names[0])
    return getattr(TensorProto, (usual if random.random() < 0.7 else random.choice(names)).upper())


def _shape(random):
    if random.random() < 0.02:  # Parts of NumPy stop at 32 axes, and all of it at 64.
        return [1] * random.choice([33, 63, 64])
    return random.choices(_SIZES, k=random.choice([0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5]))


def _new_value(graph, code, random, shape=None):
    name, shape = f"new{random.randrange(1 << 20)}", _shape(random) if shape is None else shape
    if code != TensorProto.STRING and random.random() < (0.7 if code == TensorProto.INT64 else 0.3):
        small = [size if isinstance(size, int) and size < 9 else 2 for size in shape]
        graph.initializer.append(_tensor(name, code, small[: random.choice([0, 1, 1, 64])], random))
    else:
        graph.input.append(helper.make_tensor_value_info(name, code, shape))
    return name


def _tensor(name, code, shape, random):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    choices = _FLOATS if dtype.kind == "f" else random.choice([_SMALL, _INTEGERS])
    with np.errstate(all="ignore"):
        array = np.array(random.choices(choices, k=math.prod(shape))).astype(dtype)
    return numpy_helper.from_array(array.reshape(shape), name)
