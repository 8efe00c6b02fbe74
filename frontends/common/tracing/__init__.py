"""Records what Python code does to tensors, and what that depended on."""

# Pickles made by release 0.1 name this here.
from gradloom.frontends.common.tracing.known import Known  # noqa: F401
