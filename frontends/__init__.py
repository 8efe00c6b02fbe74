"""The frontends: other frameworks' APIs on Gradloom's compiler."""

from gradloom.frontends.common.aliases import install

__all__ = ["install"]
