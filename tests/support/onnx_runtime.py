"""Checking exported models and running them in ONNX Runtime."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime


def session(model, optimized_path=None):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without VNNI, the default u8 x s8 kernels saturate pairs of products at 16 bits.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if optimized_path:
        options.optimized_model_filepath = str(optimized_path)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


def run_model(model, *arrays):
    feeds = {x.name: np.asarray(a) for x, a in zip(model.graph.input, arrays, strict=True)}
    return session(model).run(None, feeds)


def op_counts(model):
    return Counter(node.op_type for node in model.graph.node)


def fused_op_counts(model, folder):
    """The ops that ONNX Runtime really runs."""
    session(model, folder / "optimized.onnx")
    return op_counts(onnx.load(folder / "optimized.onnx"))


def input_shape(model):
    return [x.dim_param or x.dim_value for x in model.graph.input[0].type.tensor_type.shape.dim]
