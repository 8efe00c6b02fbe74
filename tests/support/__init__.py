"""Aids that tests of several folders share."""
