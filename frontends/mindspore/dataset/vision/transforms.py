"""Every image transform, in its 2.x form. Each takes an array or a Pillow image."""

from gradloom.frontends.mindspore.dataset import refused
from gradloom.frontends.mindspore.dataset.vision import (
    augment,
    colors,
    conversions,
    framing,
    policies,
    utils,
    warps,
    with_boxes,
)
from gradloom.frontends.mindspore.dataset.vision.augment import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.colors import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.conversions import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.framing import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.policies import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.utils import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.warps import *  # noqa: F403
from gradloom.frontends.mindspore.dataset.vision.with_boxes import *  # noqa: F403

__all__ = []
__all__ += augment.__all__
__all__ += colors.__all__
__all__ += conversions.__all__
__all__ += framing.__all__
__all__ += policies.__all__
__all__ += utils.__all__
__all__ += warps.__all__
__all__ += with_boxes.__all__

__getattr__ = refused.image_transforms(__name__)
