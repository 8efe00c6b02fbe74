"""The names that parameters have in the checkpoints of Gradloom's first release.

It named a container's new member by the container's place in the network, and MindSpore goes by
the names of the other members. MindSpore's names can collide. It then changes to names by place.
"""

from collections.abc import Sequence

from gradloom.frontends.mindspore._core.parameters import Parameter


def rename(parameter: Parameter, name: str) -> None:
    """Its present name becomes its former one. Clones, such as moments, inherit the pair."""
    if name == parameter.name:
        vars(parameter).pop("_renaming", None)
    else:
        vars(parameter)["_renaming"] = parameter.name, name
    parameter.name = name


def former_names(parameters: Sequence[Parameter]) -> list[str]:
    present = {parameter.name for parameter in parameters}
    return [_former_name(parameter, present) for parameter in parameters]


def _former_name(parameter: Parameter, present: set[str]) -> str:
    name = parameter.name
    old, new = vars(parameter).get("_renaming", (name, name))
    # A network that becomes an attribute names all its parameters by place again.
    is_by_place = _ends_with(name, old) and not (_ends_with(new, old) and new in present)
    return name.removesuffix(new) + old if _ends_with(name, new) and not is_by_place else name


def _ends_with(name: str, end: str) -> bool:
    return f".{name}".endswith(f".{end}")


def distinct_names(parameters: Sequence[Parameter]) -> list[str]:
    """Their names, or their former ones if those tell more of them apart."""
    names = [parameter.name for parameter in parameters]
    return max(names, former_names(parameters), key=lambda choice: len(set(choice)))


def make_distinct(parameters: Sequence[Parameter]) -> None:
    """As MindSpore does at a network's first call."""
    for parameter, name in zip(parameters, distinct_names(parameters), strict=True):
        parameter.name = name
