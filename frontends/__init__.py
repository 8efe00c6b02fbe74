"""Frontends: they trace other frameworks' scripts into the IR."""
