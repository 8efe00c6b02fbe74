"""MindSpore's modules that have no file here, each with the module that holds its names."""

FRONTEND = "gradloom.frontends.mindspore"

_GROUPS = {
    "_c_expression": "common._stub_tensor",
    "_checkparam": "parallel._transformer.layers",
    "_hints": "_extends _extends.utils ops._primitive_cache",
    "common.dtype": "_c_expression.typing",
    "hal": "runtime",
    "mindrecord.filereader": "mindrecord.mindpage",
    "common.api": "common.lazy_inline common.recompute",
    "compression.common": "compression.common.constant",
    "compression.quant.qat": "compression.quant.quantizer",
    "compression.quant.quant_utils": "train.quant.quant_utils",
    "dataset.vision": "dataset.transforms.vision",
    "dataset.vision.c_transforms": "dataset.transforms.vision.c_transforms",
    "dataset.vision.py_transforms": "dataset.transforms.vision.py_transforms",
    "dataset.vision.utils": "dataset.transforms.vision.utils",
    "nn.metrics": """
        train.metrics train.metrics.metric train.metrics.accuracy train.metrics.topk
        train.metrics.loss train.metrics.error train.metrics.precision train.metrics.recall
        train.metrics.fbeta train.metrics.dice train.metrics.roc train.metrics.confusion_matrix
        train.metrics.perplexity train.metrics.bleu_score
        nn.metrics.topk nn.metrics.loss nn.metrics.precision nn.metrics.recall nn.metrics.fbeta
        nn.metrics.dice nn.metrics.perplexity nn.metrics.bleu_score
    """,
    "nn.optim": """
        nn.optim.momentum nn.optim.sgd nn.optim.lazyadam nn.optim.rmsprop nn.optim.adamax
        nn.optim.lamb nn.optim.lars nn.optim.ftrl nn.optim.ada_grad nn.optim.adadelta
        nn.optim.asgd nn.optim.rprop nn.optim.proximal_ada_grad
    """,
    "nn.layer": "nn.layer.math nn.layer.padding nn.layer.lstm",
    "ops.functional": """
        ops.function.activation_func ops.function.array_func ops.function.clip_func
        ops.function.ctc_func ops.function.loss_func ops.function.math_func ops.function.nn_func
        ops.function.random_func ops.function.reduce_func ops.function.rnn_func
        ops.function.state_func
    """,
    "ops.composite": "ops.composite.clip_ops ops.composite.math_ops",
    "ops.operations": """
        ops.operations.random_ops ops.operations.other_ops ops.operations._csr_ops
        ops.operations.sparse_ops ops.operations.array_ops ops.operations.math_ops
        ops.operations.nn_ops ops.operations.sequence_ops
    """,
    "_numpy_fft": "numpy.fft",
    "profiler": "profiler.profiling",
    "train.amp": "amp",
    "context": "train.parallel_utils",
    "train.summary": "train.summary.summary_record",
    "train.callback": "train.callback._loss_monitor train.callback._time_monitor",
}

MOVED = {path: home for home, paths in _GROUPS.items() for path in paths.split()}
