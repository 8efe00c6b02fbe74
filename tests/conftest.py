"""Keeps the tests apart from the settings and the kernel cache of whoever runs them."""

import os
import shutil
import signal
import tempfile
from fnmatch import fnmatchcase

import pytest
from support import emulator

SLOW = [
    "*/test_detection.py::test_proposals_are_*[[]cpu]",
    "*/test_learned_scale.py::test_it_trains_*[[]options1]",
    "*/test_thor.py::test_a_converted_model_*",
    "*test_on_the_cuda_device[[]*/net_alexnet_vgg]",
    "*test_on_the_cuda_device[[]*/net_*inception]",
    "*test_on_the_cuda_device[[]*/net_*netv2]",
    "*test_on_the_cuda_device[[]mindspore/optim_families]",
    "*test_on_the_cuda_device[[]mindspore/quant_fake_per_layer]",
    "*test_on_the_cuda_device[[]*/net_resnet*]",
    "*test_on_the_cuda_device[[]*/*_adaptive]",
    "*test_on_the_cuda_device[[]*/sequence_*]",
    "*test_on_the_cuda_device[[]cntk/learner_regularization]",
    "*test_on_the_cuda_device[[]cntk/learner_user_defined]",
    "*test_on_the_cuda_device[[]cntk/learner_*_schedules]",
    "*test_on_the_cuda_device[[]cntk/distributed_one_bit]",
    "*test_on_the_cuda_device[[]mindspore/quant_inverted_residual]",
    "*/test_counts.py::*",
    "*/test_fusion.py::test_random_rows[[][1-5]]",
    "*/test_fusion.py::test_a_short_product*[[]2400-*",
    "*/test_fusion.py::test_a_layer_norm*[[]([125],*",
    "*/test_fusion.py::test_a_residual_block*",
    "*/test_fusion.py::test_random_graphs_as_if_large*",
    "*/test_fusion.py::test_twin_depthwise*",
    "*/test_kernels.py::test_random_graphs[[]*[12][0-9]]",
    "*/test_kernels.py::test_random_convolutions[[]*1[0-9]]",
    "*/test_kernels.py::test_random_convolutions[[]*[5-9]]",
    "*/test_kernels.py::test_depthwise_layers_by_patches[[]1]",
    "*test_cuda_ranks_match_one_rank[[]variables2-*",
    "*test_the_real_cudnn_plans_*",
    "*test_cudnn_makes_a_convolution_and_both_gradients[[]image[12]-*",
    "*test_products_keep_16_bits_in_memory_and_sum_in_32[[]bf16]",
    "*test_a_script_that_asks_for_mixed_precision_gets_it[[]float16]",
    "*test_attention_reads_its_heads_where_they_lie[[]bf16-*",
    "*test_on_kernels[[]images:*",
    "*test_on_kernels[[]*:ops.Fractional*",
    "*test_on_kernels[[]*:ops.ScaleAndTranslate]",
    "*test_programs_agree_with_plain_python[[][1-3]0]",
    "*test_a_dropped_guard_on_sizes_is_noticed",
    "*test_they_are_the_same_on_a_gpu",
    "*test_ranks_match_one_rank_and_each_other[[]4-cpu]",
    "*test_a_classifier_learns_from_a_map_file*",
    "*test_a_detector_learns_on_the_saved_convnet[[]fast_rcnn.py]",
    "*test_resnet_learns_on_two_ranks_at_one_bit",
    "*test_resnet50_trains_on_two_ranks",
    "*test_mobilenet_learns_resumes_and_exports",
    "*test_the_full_mobilenet_takes_an_image_folder",
]
"""Further cases and seeds, and the larger examples. `make test-slow` runs them."""


def pytest_addoption(parser):
    parser.addoption("--gpu-tests", action="store_true", help="keep those of the CUDA device")


def pytest_ignore_collect(collection_path, config):
    """The other files may need packages that a GPU machine lacks."""
    is_test = collection_path.match("test_*.py")
    if config.getoption("--gpu-tests") and is_test and "cuda" not in collection_path.read_text():
        return True


def pytest_collection_modifyitems(config, items):
    if config.getoption("--gpu-tests"):
        items[:] = [x for x in items if "cuda" in x.nodeid or "cuda" in x.fixturenames]
    for item in items:
        if any(fnmatchcase(item.nodeid, pattern) for pattern in SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_configure(config):
    # A shell's background job ignores interrupts, and the tests that send one would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(config, "workerinput"):
        return  # An xdist worker inherits the environment that its controller prepared.
    for name in [name for name in os.environ if name.startswith("GRADLOOM_")]:
        del os.environ[name]
    # Idle BLAS threads spin, on the cores that the other tests need.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    cache = os.environ["GRADLOOM_CACHE"] = tempfile.mkdtemp(prefix="gradloom-test-cache-")
    config.add_cleanup(lambda: shutil.rmtree(cache, ignore_errors=True))


def pytest_sessionstart():
    """Or the first test file to import MindSpore would choose the release for all the others."""
    from gradloom.frontends.mindspore._core import release

    release._chosen = 1


@pytest.fixture
def cuda(monkeypatch):
    """The CUDA device: on a real GPU under `make test-gpu`, and otherwise through the emulator."""
    if not emulator.on_a_real_gpu():
        emulator.install(monkeypatch.setattr, monkeypatch.setitem)
    return "cuda"
