"""Reads the text form of a graph, checking each node as it goes."""

import dataclasses
import difflib
import json
import math
import re
import typing
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from gradloom.compiler.errors import IRError, OpError, shortened
from gradloom.compiler.ir.assumptions import Assumptions
from gradloom.compiler.ir.builder import checked_types
from gradloom.compiler.ir.dims import Dim, NeedsNumberError, is_symbolic, terms_of
from gradloom.compiler.ir.garbage import without_collections
from gradloom.compiler.ir.graph import OPS, Graph, Location, Node, Placement, Value
from gradloom.compiler.ir.op import Op
from gradloom.compiler.ir.printer import FORMAT_VERSION, NOWHERE, TYPES_OF_VERSION_3
from gradloom.compiler.ir.sizing import given_types, has_symbols, standing_alone
from gradloom.compiler.ir.symbol_table import SymbolTable
from gradloom.compiler.ir.types import DType, TensorType

_WORDS: dict[str, object] = {"true": True, "false": False, "inf": float("inf"), "nan": float("nan")}
_WORDS.update({dtype.value: dtype for dtype in DType})
_HEADER = re.compile(r"(?:\s|//.*+)*+gradloom-ir\s+([0-9]{1,18})")
_DEEPEST_NESTING = 200
"""Levels of the parse tree, about fifty of regions. Passes recurse, and so does this reader."""
_MOST_AXES = 32
_MOST_TERMS = 4096
"""In the product of a type's extents."""
_DOUBLE_SLASH = re.compile(r"[\w)]//[\w(]")


def parse_graph(text: str, source: str = "<text>", *, locate: bool = False) -> Graph:
    """Parse IR text. An IRError gives `source`, the line and the column of the first fault.

    With `locate`, a node that names no script line is located at its own line of the text.
    """
    with without_collections():
        return _GraphParser(source, locate).read(
            re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        )


def load_graph(path: Path, *, locate: bool = False) -> Graph:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise IRError(f"{path}: {error.strerror}") from None
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise IRError(f"{path}:{line}: not {encoding.upper()} text") from None
    return parse_graph(text, str(path), locate=locate)


@cache
def _grammar(*additions: str) -> Lark:
    texts = (Path(__file__).with_name(name).read_text() for name in ("grammar.lark", *additions))
    return Lark("".join(texts), parser="lalr", maybe_placeholders=True)


def _syntax_tree(text: str) -> Any:
    try:
        return _grammar("shortcuts.lark").parse(text)
    except UnexpectedInput:
        # The plain grammar has the finer tokens, and so describes the fault better.
        return _grammar().parse(text)


def _syntax_fault(error: UnexpectedInput) -> str:
    if isinstance(error, UnexpectedCharacters):
        return f"unexpected character {error.char!r}"
    assert isinstance(error, UnexpectedToken)
    found = "end of text" if error.token.type == "$END" else repr(error.token[:40])
    wanted = sorted(_describe(name) for name in error.accepts or error.expected)
    return f"unexpected {found}; expected {' or '.join(wanted)}"


def _describe(terminal: str) -> str:
    if terminal == "$END":
        return "the end"
    pattern = _grammar().get_terminal(terminal).pattern
    return repr(pattern.value) if pattern.type == "str" else terminal.lower().replace("_", " ")


class _GraphParser:
    def __init__(self, source: str, locate: bool) -> None:
        self._source, self._locate = source, locate
        self._whole_types: dict[str, TensorType] = {}
        self._formulas: dict[str, Dim] = {}
        self._symbols = SymbolTable()
        self._assumed = Assumptions({})
        self._format = FORMAT_VERSION

    def read(self, text: str) -> Graph:
        self._format = self._version(text)
        try:
            tree = _syntax_tree(text)
        except UnexpectedInput as error:
            place = f"{self._source}:{max(error.line, 1)}:{max(error.column, 1)}"
            raise IRError(f"{place}: {_syntax_fault(error)}{_slash_hint(text, error)}") from None
        self._check_nesting(tree)
        outermost = tree.children[-1]
        declared = self._declare_symbols(outermost)
        if declared and self._format < 2:
            first = next(iter(declared.values()))
            raise self._error(first, f"'{first}' is a symbol, which needs `gradloom-ir 2`")
        self._assumed.sizes = self._symbols.sizes
        with self._assumed:
            graph = self._graph(outermost, outermost=True)
        graph.sizes, graph.guards = self._symbols.sizes, tuple(self._symbols.guards)
        if declared:
            self._check_bound(graph, declared)
        return graph

    def _version(self, text: str) -> int:
        """Before parsing, because a later version may have another grammar."""
        header = _HEADER.match(text)
        if header and not 1 <= int(header[1]) <= FORMAT_VERSION:
            line = text.count("\n", 0, header.end()) + 1
            message = f"IR version {header[1]}; this release reads 1 to {FORMAT_VERSION}"
            raise IRError(f"{self._source}:{line}: {message}")
        return int(header[1]) if header else FORMAT_VERSION

    def _check_nesting(self, tree: Tree[Any]) -> None:
        level, last_token = [tree], None
        for _ in range(_DEEPEST_NESTING):
            children = [child for parent in level for child in parent.children]
            last_token = next((x for x in children if isinstance(x, Token)), last_token)
            level = [child for child in children if isinstance(child, Tree)]
        if level and last_token:
            raise self._error(last_token, "regions or lists are nested too deeply")

    def _error(self, token: Token, message: str) -> IRError:
        return IRError(f"{self._source}:{token.line}:{token.column}: {shortened(message)}")

    @contextmanager
    def _at(self, token: Token) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self._error(token, str(error)) from None

    def _declare_symbols(self, tree: Any) -> dict[str, Token]:
        """Those of `sizes` and of the parameters, each with its first place. Reads `guards` too."""
        _, *params, sizes, guards, _, _ = tree.children
        declared = {}
        for name, size in (x.children for x in (sizes.children if sizes else ())):
            with self._at(name):
                self._symbols.declare(str(name), int(size))
            declared[str(name)] = name
        for name in (name for param in params for name in _names_in(param.children[2].children[0])):
            if name not in declared:
                with self._at(name):
                    self._symbols.declare(str(name))
                declared[str(name)] = name
        places = {}
        for left, relation, right in (x.children for x in (guards.children if guards else ())):
            with self._at(relation):
                places[self._symbols.add_guard(_spelled(left), relation, _spelled(right))] = (
                    relation
                )
        self._symbols.choose_sizes()
        for guard, place in places.items():
            with self._at(place):
                self._symbols.require(guard)
        return declared

    def _check_bound(self, graph: Graph, declared: dict[str, Token]) -> None:
        bound = standing_alone(type.shape for type in given_types(graph))
        for name, token in declared.items():
            if name not in bound:
                raise self._error(token, f"no input's axis gives the symbol '{name}'")

    def _graph(self, tree: Any, *, outermost: bool = False) -> Graph:
        name, *params, sizes, guards, nodes, exits = tree.children
        if (sizes or guards) and not outermost:
            raise self._error(name, "only the outermost graph has sizes and guards")
        graph = Graph(name[1:])
        scope: dict[str, Value] = {}
        for state, token, stored_type in (param.children for param in params):
            graph.params.append(self._define(token, stored_type, scope))
            if state and not outermost:
                raise self._error(state, "a region cannot have state")
            if state and has_symbols(graph.params[-1].type):
                raise self._error(token, f"{token} is state, which cannot have a symbolic extent")
            if state:
                graph.state.add(graph.params[-1])
        graph.nodes = [self._node(node, scope) for node in nodes.children]
        for token, target in (exit.children for exit in exits.children):
            if target is None:
                graph.results.append(self._use(token, scope))
            else:
                self._tie(graph, self._use(token, scope), target, scope)
        return graph

    def _tie(self, graph: Graph, new: Value, target: Token, scope: dict[str, Value]) -> None:
        param = self._use(target, scope)
        if param not in graph.state:
            raise self._error(target, f"{target} is updated, but is not marked `state`")
        if param in graph.updates:
            raise self._error(target, f"{target} is updated twice")
        if new.type != param.type:
            raise self._error(target, f"{target} is {param.type}, but is updated with {new.type}")
        graph.updates[param] = new

    def _node(self, tree: Any, scope: dict[str, Value]) -> Node:
        names, name, operands, attributes, types, location, regions = tree.children
        names, operands, types = (
            part.children if part else [] for part in (names, operands, types)
        )
        if len(names) != len(types):
            counts = f"{len(names)} named, {len(types)} typed"
            raise self._error(name, f"each result of {name} needs one type ({counts})")
        inputs = [self._use(token, scope) for token in operands]
        outputs = [self._define(*pair, scope) for pair in zip(names, types, strict=True)]
        declared = [value.type for value in outputs]
        graphs = [self._graph(region) for region in regions.children]
        self._assumed.guards.clear()
        try:
            op = self._op(name, attributes.children if attributes else [], declared)
            inferred = list(checked_types(op, inputs, graphs, None))
        except NeedsNumberError as error:
            raise self._error(name, f"{name} needs a number for {min(error.symbols)}") from None
        except OpError as error:
            sizes = self._symbols.describe(*(guard.extent for guard in self._assumed.guards))
            raise self._error(name, f"{error}{sizes and ','}{sizes}") from None
        here = Location(self._source, name.line) if self._locate else None
        named, placement = self._location(location) if location else (NOWHERE, Placement.DEVICE)
        node = Node(op, inputs, outputs, graphs, here if named == NOWHERE else named, placement)
        if inferred != declared:
            gives, marked = (", ".join(map(str, side)) for side in (inferred, declared))
            raise self._error(name, f"{node} gives ({gives}), but is marked ({marked})")
        return node

    def _op(self, name: Token, attributes: Sequence[Any], results: Sequence[TensorType]) -> Op:
        if name not in OPS:
            hints = [
                f"; did you mean '{near}'?" for near in difflib.get_close_matches(name, OPS, 1)
            ]
            raise self._error(name, f"unsupported op '{name}'{''.join(hints)}")
        cls = OPS[name]
        fields = {field.name: field for field in dataclasses.fields(cls)}
        given: dict[str, Any] = {}
        for key, literal in (attribute.children for attribute in attributes):
            if key not in fields:
                known = ", ".join(fields) or "none"
                raise self._error(key, f"{name} has no attribute '{key}' (it has {known})")
            if key in given:
                raise self._error(key, f"attribute '{key}' is given twice")
            try:
                given[str(key)] = _conform(self._literal(literal), _hints(str(name))[key])
            except TypeError as error:
                raise self._error(key, f"attribute '{key}' of {name}: {error}") from None
        for key, field in fields.items():
            if field.default is dataclasses.MISSING and key not in given:
                raise self._error(name, f"{name} needs the attribute '{key}'")
        return cls.from_text(given, results)

    def _literal(self, tree: Tree[Any]) -> object:
        if tree.data == "type":
            return self._type(tree)
        if tree.data == "sequence":
            return tuple(self._literal(child) for child in tree.children)
        if tree.data == "formula":
            return self._extent(tree)
        token: Any = tree.children[0]
        if tree.data == "string":
            return self._string(token)
        if tree.data == "number":
            return int(token) if token.lstrip("-").isdigit() and len(token) < 22 else float(token)
        if token in self._symbols.sizes:
            return self._extent(token)
        if token not in _WORDS:
            raise self._error(token, f"unknown word '{token}'")
        return _WORDS[token]

    def _extent(self, item: Token | Tree[Any]) -> Dim:
        text = _spelled(item)
        if text.isdigit() and len(text) < 19:
            return int(text)
        if text not in self._formulas:
            with self._at(next(_tokens(item))):
                self._formulas[text] = self._symbols.extent(text)
                self._symbols.example(self._formulas[text])
        return self._formulas[text]

    def _string(self, token: Token) -> str:
        try:
            return str(json.loads(token))
        except json.JSONDecodeError as error:
            raise self._error(token, f"bad string: {error.msg}") from None

    def _type(self, tree: Any) -> TensorType:
        first = tree.children[0]
        if first.type != "WHOLE_TYPE":
            return self._checked_type(first, *tree.children)
        if first.value not in self._whole_types:
            words = _words_of(first) if _has_letters(first) else re.findall(r"\w+", first)
            self._whole_types[first.value] = self._checked_type(first, *words)
        return self._whole_types[first.value]

    def _checked_type(self, start: Token, name: str, *extents: Any) -> TensorType:
        dtype = _WORDS.get(name)
        if not isinstance(dtype, DType):
            raise self._error(start, f"unknown element type '{name}'")
        if dtype in TYPES_OF_VERSION_3 and self._format < 3:
            raise self._error(start, f"the element type '{name}' needs `gradloom-ir 3`")
        if len(extents) > _MOST_AXES:
            raise self._error(start, f"a tensor has at most {_MOST_AXES} axes, not {len(extents)}")
        shape = tuple(map(self._extent, extents))
        type, is_static = TensorType(dtype, shape), not any(map(is_symbolic, shape))
        lengths = shape if is_static else tuple(map(self._symbols.example, shape))
        if min(lengths, default=0) < 0:
            raise self._error(
                start, f"{type} has a negative extent{self._symbols.describe(*shape)}"
            )
        if math.prod(max(length, 1) for length in lengths) >= 2**59:
            message = f"{type} is too large to address{self._symbols.describe(*shape)}"
            raise self._error(start, message)
        if not is_static and math.prod(len(terms_of(n)) or 1 for n in shape) > _MOST_TERMS:
            raise self._error(start, f"the extents of {type} are too complex to multiply")
        return type

    def _location(self, tree: Any) -> tuple[Location, Placement]:
        if tree.children[0].type == "WHOLE_LOCATION":
            _, file, line, *scope = tree.children[0].split('"')
            return Location(
                file, int(line.strip(":, )")), scope[0] if scope else ""
            ), Placement.DEVICE
        file, line, scope, host = tree.children
        path = self._string(scope) if scope else ""
        return Location(
            self._string(file), int(line), path
        ), Placement.HOST if host else Placement.DEVICE

    def _define(self, token: Token, stored_type: Any, scope: dict[str, Value]) -> Value:
        if token in scope:
            raise self._error(token, f"{token} is defined twice")
        type, layout = stored_type.children
        value = Value(self._type(type), None if token[1:].isdigit() else token[1:])
        if layout:
            value.layout = tuple(map(int, layout.children))
            if sorted(value.layout) != list(range(value.rank)):
                raise self._error(token, f"the layout of {token} is not an order of its axes")
        scope[token] = value
        return value

    def _use(self, token: Token, scope: dict[str, Value]) -> Value:
        if token not in scope:
            raise self._error(token, f"{token} is not defined")
        return scope[token]


def _tokens(item: Token | Tree[Any]) -> Iterator[Token]:
    return iter([item]) if isinstance(item, Token) else item.scan_values(lambda _: True)


def _spelled(extent: Token | Tree[Any]) -> str:
    return extent if isinstance(extent, str) else "".join(_tokens(extent))


def _has_letters(whole_type: str) -> bool:
    return re.search(r"[\[,][a-z]", whole_type) is not None


def _words_of(whole_type: Token) -> Iterator[Token]:
    """The tokens that it stands for, in their own columns."""
    for word in re.finditer(r"\w+", whole_type):
        kind = "NUMBER" if word[0].isdigit() else "NAME"
        yield Token(kind, word[0], None, whole_type.line, (whole_type.column or 1) + word.start())


def _names_in(type: Tree[Any]) -> list[Token]:
    """Of the symbols in a type. A name before a bracket is a function's."""
    first: Any = type.children[0]
    if first.type == "WHOLE_TYPE" and not _has_letters(first):
        return []
    _, *tokens = _words_of(first) if first.type == "WHOLE_TYPE" else _tokens(type)
    pairs = zip(tokens, [*tokens[1:], ""], strict=False)
    return [token for token, after in pairs if token.type == "NAME" and after != "("]


def _slash_hint(text: str, error: UnexpectedInput) -> str:
    """Python's way to divide starts a comment here, and the fault then shows a line later."""
    line = max(error.line, 1)
    nearby = "\n".join(x[:2000] for x in text.split("\n", line)[max(line - 2, 0) : line])
    return " (`//` starts a comment; `/` rounds down)" if _DOUBLE_SLASH.search(nearby) else ""


@cache
def _hints(op_name: str) -> dict[str, Any]:
    return typing.get_type_hints(OPS[op_name])


def _conform(value: object, hint: Any) -> object:
    """Check a parsed literal against an attribute's annotation."""
    if typing.get_origin(hint) is tuple:
        items = typing.get_args(hint)
        if not isinstance(value, tuple):
            raise TypeError(f"expected a list, not {value}")
        if items[-1] is Ellipsis:
            items = items[:1] * len(value)
        if len(items) != len(value):
            raise TypeError(f"expected {len(items)} entries, not {len(value)}")
        return tuple(_conform(*pair) for pair in zip(value, items, strict=True))
    if hint == DType | None:
        hint = DType
    if hint is float and type(value) is int:
        return float(value)
    if hint is int and is_symbolic(value):
        return value
    if hint in (bool, int, float, str, DType, TensorType) and type(value) is not hint:
        raise TypeError(f"expected {hint.__name__}, not {value}")
    return value
