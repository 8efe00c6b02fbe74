"""Every op, and helpers that emit common combinations. A file per family."""

from gradloom.compiler.ops import (
    decompositions,
    fourier_transforms,
    matrix_functions,
    special_functions,
)
from gradloom.compiler.ops.collectives import (
    AllGather,
    AllReduce,
    AllReduceStart,
    AllReduceWait,
    AllToAll,
    BroadcastFrom,
    Bucket,
    Collective,
    GroupOp,
    Rank,
    ReduceGradients,
    ReduceScatter,
    Reducing,
    Replicate,
    reduce_widened,
)
from gradloom.compiler.ops.complex_numbers import complex_of, conj, imag, real
from gradloom.compiler.ops.constants import Constant, Extent, Iota, constant
from gradloom.compiler.ops.control import If, While
from gradloom.compiler.ops.convolution import Conv, ConvGradFilter, ConvGradInput, Convolution
from gradloom.compiler.ops.cross_entropy import LogSoftmax, SoftmaxCrossEntropy, softmax
from gradloom.compiler.ops.effects import FLAG, Check, Dequeue, HostOp, QueueHas, TapePop, TapePush
from gradloom.compiler.ops.elementwise import (
    Abs,
    Add,
    And,
    Cast,
    Clamp,
    Comparison,
    Cos,
    Div,
    Elementwise,
    Equal,
    Erf,
    Erfc,
    Exp,
    Expm1,
    Extreme,
    Floor,
    FloorDiv,
    Less,
    LessEqual,
    Log,
    Log1p,
    Maximum,
    Minimum,
    Mul,
    Neg,
    Not,
    Or,
    Pow,
    Relu,
    Rem,
    Round,
    Select,
    ShiftRight,
    Sigmoid,
    Sin,
    Sqrt,
    StopGradient,
    Sub,
    Tanh,
    Xor,
    cast,
    equal,
    exp,
    log,
    maximum,
    minimum,
    quotient,
    rsqrt,
    select,
    sign,
    sqrt,
    stop_gradient,
)
from gradloom.compiler.ops.fused_attention import Attending, Attention, AttentionGrad
from gradloom.compiler.ops.gather_scatter import Gather, Scatter, ScatterAdd, one_hot, positions
from gradloom.compiler.ops.host_call import HostCall, HostFunction
from gradloom.compiler.ops.integer import ConvInteger, MatmulInteger
from gradloom.compiler.ops.library_call import LibraryCall, library, library_results
from gradloom.compiler.ops.matmul import Matmul
from gradloom.compiler.ops.normalization import BatchNorm, BatchNormInference
from gradloom.compiler.ops.pooling import (
    MaxPool,
    MaxUnpool,
    PickPool,
    Pool,
    SumPool,
    SumUnpool,
    Unpool,
    average_pool,
)
from gradloom.compiler.ops.product import Product
from gradloom.compiler.ops.quantization import (
    BatchNormFolding,
    FakeQuant,
    Grid,
    Quantizer,
    Rounding,
)
from gradloom.compiler.ops.quantized_sum import PACKED_BITS, ReduceQuantized
from gradloom.compiler.ops.random import RandomUniform
from gradloom.compiler.ops.recomputation import Barrier, Recompute
from gradloom.compiler.ops.reduction import (
    Reduce,
    ReduceExtreme,
    ReduceMax,
    ReduceMin,
    ReduceProd,
    ReduceSum,
    position_of,
    reduce_all,
    reduce_mean,
    reduce_sum,
)
from gradloom.compiler.ops.regions import CustomGradient, Fused, Grad, RegionOp
from gradloom.compiler.ops.reinterpretation import reinterpret
from gradloom.compiler.ops.rows import FirstPositions, PutRows, merge_rows
from gradloom.compiler.ops.scan import Scan, scan
from gradloom.compiler.ops.scatter_reduce import ScatterReduce, reduction_of
from gradloom.compiler.ops.serving import (
    OnStripe,
    PullRows,
    PushRows,
    WholeTable,
    stripe_of,
    stripe_window,
)
from gradloom.compiler.ops.shape import (
    Broadcast,
    Concat,
    Copy,
    Pad,
    Reshape,
    Slice,
    Transpose,
    View,
    along,
    broadcast,
    full,
    narrow,
    pad,
    reshape,
    split,
    sum_to,
    transpose,
)
from gradloom.compiler.ops.sharding import Held, Partition, Shard
from gradloom.compiler.ops.transfers import ToDevice, ToHost
from gradloom.compiler.ops.vectorizing import Vmap, vmap
from gradloom.compiler.ops.window import NO_PADDING, Padding, Pair, Window, same_padding
