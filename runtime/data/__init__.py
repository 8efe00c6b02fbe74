"""Reading, ordering, transforming and batching samples, for every frontend.

A pipeline is a chain of `Stream`s. It describes work and holds no position, so it can be read any
number of times, and each reading is a generator whose `close` stops all that it started.
"""
