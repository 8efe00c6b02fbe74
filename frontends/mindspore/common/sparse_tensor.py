"""Sparse tensors."""

from gradloom.frontends.mindspore._core import exports, sparse_tensors

exports.stand_for(sparse_tensors, globals())
