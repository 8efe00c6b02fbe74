"""Ranks and groups."""

from gradloom.frontends.mindspore.communication.management import *  # noqa: F403
