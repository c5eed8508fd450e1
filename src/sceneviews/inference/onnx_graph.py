"""The ONNX graph of a model: torch traces the work on one piece and on one vector, and ONNX's loops repeat it.

So the file takes any number of clips of any length, in memory that does not grow with either, and the traced code
needs to follow only one changing size: the length of a piece.
"""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch

OPSET = 18
_IR_VERSION = 9
_CLIP_LOOP = """
<ir_version: {ir_version}, opset_import: ["" : {opset}]>
sceneviews (float[clips, {width}] {name}) => (
    float[clips, {classes}] probabilities, float[clips] distance, bool[clips] silent)
<int64 zero = {{0}}, int64[1] clip_axis = {{0}}>
{{
    shape = Shape({name})
    clip_count = Gather(shape, zero)
    {prepare}
    probabilities, distance, silent = Loop(clip_count, "") <body = each_clip (int64 clip, bool go) => (
        bool go_on, float[{classes}] clip_probabilities, float clip_distance, bool clip_silent)
    {{
        go_on = Identity(go)
        clip_index = Unsqueeze(clip, clip_axis)
        row = Gather({name}, clip_index)
        {embed}
        clip_probabilities, clip_distance, clip_silent = Classify(vector)
    }}>
}}
"""
# As `audio.waveforms.pieces` does, the last piece takes up to half a piece more, so that none is a scrap.
_COUNT_PIECES = """
    size = Constant<value = int64 {{{size}}}>()
    slack = Constant<value = int64 {{{slack}}}>()
    most = Constant<value = int64 {{{most}}}>()
    time_axis = Constant<value = int64[1] {{1}}>()
    one = Constant<value = int64 {{1}}>()
    nothing = Constant<value = float[1, 1] {{0}}>()
    given = Gather(shape, one)
    length = Min(given, most)
    surplus = Sub(length, slack)
    last = Div(surplus, size)
    piece_count = Add(last, one)
    width = Constant<value = int64[2] {{1, {width}}}>()
    zeros = Expand(nothing, width)
"""
_PIECE_LOOP = """
        vector = Loop(piece_count, "", zeros) <body = each_piece (int64 piece, bool more, float[1, {width}] sum) => (
            bool more_still, float[1, {width}] new_sum)
        {{
            more_still = Identity(more)
            start = Mul(piece, size)
            usual_end = Add(start, size)
            is_last = Equal(piece, last)
            end = Where(is_last, length, usual_end)
            starts = Unsqueeze(start, clip_axis)
            ends = Unsqueeze(end, clip_axis)
            piece_samples = Slice(row, starts, ends, time_axis)
            piece_vector = Embed(piece_samples)
            piece_length = Sub(end, start)
            float_piece_length = Cast<to = 1>(piece_length)
            float_length = Cast<to = 1>(length)
            share = Div(float_piece_length, float_length)
            weighted = Mul(piece_vector, share)
            new_sum = Add(sum, weighted)
        }}>
"""
_NO_LIMIT = 2**62


def trace(
    function: Callable[[torch.Tensor], Any],
    example: torch.Tensor,
    networks: Iterable[torch.nn.Module] = (),
    any_length: bool = False,
) -> onnx.ModelProto:
    """The graph of a function of one tensor (1, n), where n is the example's unless it may be of `any_length`.

    torch can follow a loop in one of the function's `networks` only if it is told that the weights belong to it.
    """
    function(example)  # Whatever is loaded or cached on first use must be made of real tensors.
    shapes = ({1: torch.export.Dim.DYNAMIC},) if any_length else None
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            _Function(function, networks).eval(), (example,), dynamic_shapes=shapes, opset_version=OPSET, verbose=False
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    return model


def from_vectors(classify: onnx.ModelProto, classes: int) -> onnx.ModelProto:
    """`classify` maps a vector (1, dim) to its probabilities (classes,), its distance () and its silence ()."""
    outline = _outline("embeddings", str(_input_width(classify)), classes, prepare="", embed="vector = Identity(row)")
    _insert(outline.graph, "Classify", classify)
    return outline


def from_waveforms(
    embed: onnx.ModelProto, classify: onnx.ModelProto, classes: int, piece: int, most: int | None
) -> onnx.ModelProto:
    """`embed` maps (1, samples) to the vector of `classify`. A clip's vector is the mean over its pieces.

    A `piece` is that many samples long, and only the first `most` samples of a clip are heard.
    """
    width = _input_width(classify)
    prepare = _COUNT_PIECES.format(size=piece, slack=piece // 2 + 1, most=most or _NO_LIMIT, width=width)
    outline = _outline("waveform", "samples", classes, prepare, embed=_PIECE_LOOP.format(width=width))
    _insert(outline.graph, "Embed", embed)
    _insert(outline.graph, "Classify", classify)
    return outline


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[[torch.Tensor], Any], networks: Iterable[torch.nn.Module]) -> None:
        super().__init__()
        self.function, self.networks = function, torch.nn.ModuleList(networks)

    def forward(self, values: torch.Tensor) -> Any:
        return self.function(values)


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter reports on its own workings, such as the operators of libraries that are not installed."""
    loggers = [logging.getLogger(name) for name in ("torch.onnx", "torch.export", "onnxscript", "onnx_ir")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            warnings.simplefilter("ignore", DeprecationWarning)
            warnings.filterwarnings("ignore", "Dynamo does not know how to trace", UserWarning)
            # Constants are folded on both sides of a `where`, also on the side that divides by zero.
            warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"onnx\.reference")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def _outline(name: str, width: str, classes: int, prepare: str, embed: str) -> onnx.ModelProto:
    text = _CLIP_LOOP.format(
        ir_version=_IR_VERSION, opset=OPSET, name=name, width=width, classes=classes, prepare=prepare, embed=embed
    )
    return onnx.parser.parse_model(text)


def _input_width(model: onnx.ModelProto) -> int:
    return int(model.graph.input[0].type.tensor_type.shape.dim[1].dim_value)


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """A graph, and the bodies of its loops and branches."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _insert(outline: onnx.GraphProto, placeholder: str, model: onnx.ModelProto) -> None:
    """Put a traced model's nodes in the place of the outline's node of that type."""
    part = model.graph
    for graph in _graphs(part):
        _add_prefix(graph, f"{placeholder.lower()}/")
        _remove_notes(graph)
    _remove_unused_constants(part)
    body, position = next(
        (graph, position)
        for graph in _graphs(outline)
        for position, node in enumerate(graph.node)
        if node.op_type == placeholder
    )
    call = body.node[position]
    entering = [_link(call.input[0], part.input[0].name)]
    leaving = [_link(own.name, name) for own, name in zip(part.output, call.output, strict=True)]
    nodes = [*body.node[:position], *entering, *part.node, *leaving, *body.node[position + 1 :]]
    del body.node[:]
    body.node.extend(nodes)
    body.initializer.extend(part.initializer)


def _add_prefix(graph: onnx.GraphProto, prefix: str) -> None:
    """`onnx.compose.add_prefix_graph` misses some names that a loop's body takes from the graph around it."""
    for item in _items(graph):
        item.name = prefix + item.name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [prefix + name if name else "" for name in names]  # An empty name is an input left out.


def _remove_notes(graph: onnx.GraphProto) -> None:
    """The exporter notes each node's line of source, with its path on the user's machine."""
    for item in _items(graph):
        item.ClearField("metadata_props")
        item.ClearField("doc_string")


def _remove_unused_constants(outermost: onnx.GraphProto) -> None:
    """The exporter leaves some in the bodies of loops, and onnxruntime would warn of each when it loads the file."""
    graphs = list(_graphs(outermost))
    used = {name for graph in graphs for node in graph.node for name in node.input}
    used |= {output.name for graph in graphs for output in graph.output}
    for graph in graphs:
        for constant in [constant for constant in graph.initializer if constant.name not in used]:
            graph.initializer.remove(constant)


def _items(graph: onnx.GraphProto) -> list[Any]:
    return [graph, *graph.node, *graph.initializer, *graph.value_info, *graph.input, *graph.output]


def _link(source: str, target: str) -> onnx.NodeProto:
    return onnx.helper.make_node("Identity", [source], [target])
