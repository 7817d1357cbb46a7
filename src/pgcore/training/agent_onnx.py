"""An agent as an ONNX model, step for step as `Agent.__call__` runs it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import features
from .._base.checks import Array
from ..environments.encoding import Actions, Observations, Part
from ..policies import Policy
from ..policies.network import Network
from .agent_files import without_code

try:
    import onnx
except ImportError as error:
    raise ImportError('exporting needs ONNX: install pgcore with the extra "onnx".') from error

OPSET, IR_VERSION = 13, 7  # of 2020, which runtimes for small devices read
FLOAT, INTEGER = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
FORBIDDEN = -1e30  # the logit of an action that is masked


class Graph:
    """Its values are names, and most are float32 of shape (batch, numbers)."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *arguments: str | ArrayLike, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in arguments]
        result = attributes.pop("result", f"{operator}_{len(self.nodes)}")
        self.nodes.append(onnx.helper.make_node(operator, names, [result], **attributes))
        return str(result)

    def constant(self, values: ArrayLike, dtype: type = np.float32) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def reshape(self, x: str, *shape: int) -> str:
        return self("Reshape", x, self.constant([-1, *shape], np.int64))

    def columns(self, x: str, which: ArrayLike) -> str:
        return self("Gather", x, self.constant(which, np.int64), axis=1)

    def equal(self, x: str, values: ArrayLike) -> str:
        return self("Cast", self("Equal", x, values), to=FLOAT)

    def best(self, x: str) -> str:
        """The place of each row's highest, (batch, 1)."""
        return self("Cast", self("ArgMax", x, axis=1), to=FLOAT)

    def input(self, name: str, kind: int, shape: tuple[int, ...]) -> str:
        self.inputs.append(onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        return self.reshape(self("Cast", name, to=FLOAT), int(np.prod(shape)))

    def output(self, name: str, kind: int, shape: tuple[int, ...], x: str) -> None:
        self.outputs.append(onnx.helper.make_tensor_value_info(name, kind, ["batch", *shape]))
        self("Cast", self.reshape(x, *shape), to=kind, result=name)


def model_of(policy: Policy, theta: Array, observations: Observations, actions: Actions) -> Any:
    network, graph = without_code(policy), Graph()
    states = graph("Concat", *_encoded(graph, observations), axis=1)
    x = _layers(graph, network, theta, _features(graph, network, observations.size, states))
    if policy.masked:
        x = graph("Where", _allowed(graph, actions), x, FORBIDDEN)
    decoded = _of_choices(graph, actions, x) if actions.choices else _of_numbers(graph, actions, x)
    for part, values in zip(actions.parts, decoded, strict=True):
        graph.output(part.name("action"), _kind(part), part.shape, values)
    return onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "agent", graph.inputs, graph.outputs, graph.constants),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="pgcore",
    )


def _kind(part: Part) -> int:
    return FLOAT if part.dtype.startswith("float") else INTEGER


def _encoded(graph: Graph, observations: Observations) -> Iterator[str]:
    for part in observations.parts:
        x = graph.input(part.name("observation"), _kind(part), part.shape)
        if part.categorical and not observations.plain:
            entries = np.arange(len(part.counts)).repeat(part.counts)
            labels = part.low[entries] + np.concatenate([np.arange(n) for n in part.counts])
            x = graph.equal(graph.columns(x, entries), labels)
        yield x


def _features(graph: Graph, network: Network, inputs: int, x: str) -> str:
    """From the numbers that features.pxd reads."""
    own, compiled = network.features, network.features.compiled(inputs)
    assert compiled is not None
    numbers = compiled.numbers
    match own:
        case features.Scaled():
            return graph("Add", graph("Mul", x, numbers[:, 0]), numbers[:, 1])
        case features.Fourier():
            return graph("Cos", graph("Gemm", x, numbers[:, :-1], numbers[:, -1], transB=1))
        case features.RadialBasis():
            gaps = graph("Mul", graph("Sub", graph.reshape(x, 1, inputs), numbers[1:]), numbers[0])
            return graph(
                "Exp", graph("Mul", graph("ReduceSumSquare", gaps, axes=[2], keepdims=0), -0.5)
            )
        case features.Polynomial():
            powers = np.zeros((compiled.size, inputs))
            for k, (earlier, factor) in enumerate(numbers.astype(int)[1:], 1):
                powers[k] = powers[earlier] + (np.arange(inputs) == factor)
            raised = graph("Pow", graph.reshape(x, 1, inputs), powers)
            return graph("ReduceProd", raised, axes=[2], keepdims=0)
        case features.OneHot():
            sizes, starts = numbers
            strides = np.append(np.cumprod(sizes[:0:-1])[::-1], 1)
            place = graph("MatMul", graph("Sub", x, starts), strides[:, None])
            return graph.equal(place, np.arange(compiled.size))
    return x


def _layers(graph: Graph, network: Network, theta: Array, x: str) -> str:
    for k, layer in enumerate(network.layers(theta)):
        weights = (layer[:, :-1], layer[:, -1]) if network.bias else (layer,)
        x = graph("Gemm", graph("Tanh", x) if k else x, *weights, transB=1)
    return x


def _allowed(graph: Graph, actions: Actions) -> str:
    mask = graph.input("action_mask", INTEGER, (sum(actions.counts),))
    flags = graph.columns(mask, actions.combinations + np.cumsum([0, *actions.counts[:-1]]))
    return graph("Greater", graph("ReduceMin", flags, axes=[2], keepdims=0), 0)


def _of_choices(graph: Graph, actions: Actions, logits: str) -> Iterator[str]:
    choice, first = graph("ArgMax", logits, axis=1, keepdims=0), 0
    for part in actions.parts:
        places = actions.combinations[:, first : (first := first + len(part.low))]
        yield graph("Gather", graph.constant(places + part.low, np.int64), choice)


def _of_numbers(graph: Graph, actions: Actions, means: str) -> Iterator[str]:
    means, first = graph("Min", graph("Max", means, actions.limits[0]), actions.limits[1]), 0
    for part in actions.parts:
        own = np.arange(first, first := first + part.width)
        if part.categorical:
            groups = np.split(own, np.cumsum(part.counts[:-1]))
            places = [graph.best(graph.columns(means, group)) for group in groups]
            yield graph("Add", graph("Concat", *places, axis=1), part.low)
        else:
            values = graph.columns(means, own)
            yield values if _kind(part) == FLOAT else graph("Round", values)
