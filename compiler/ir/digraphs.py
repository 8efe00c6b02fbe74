"""What the compiler uses of networkx, loaded on first use since that takes longer than NumPy."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from networkx import DiGraph as DiGraph
    from networkx import add_path as add_path
    from networkx import is_directed_acyclic_graph as is_directed_acyclic_graph
    from networkx import lexicographical_topological_sort as lexicographical_topological_sort
    from networkx import minimum_cut as minimum_cut
    from networkx import strongly_connected_components as strongly_connected_components
    from networkx import topological_sort as topological_sort
    from networkx import utils as utils
else:

    def __getattr__(name):
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module("networkx"), name)
