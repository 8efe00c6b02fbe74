"""The types of quantized values."""

from gradloom.frontends.mindspore._core.exports import publish
from gradloom.frontends.mindspore.nn.layer.quant.dtypes import QuantDtype as QuantDtype

publish(globals(), "QuantDtype")
