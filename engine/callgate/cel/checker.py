"""Gives a parsed expression its types, refuses what could never work, and notes what it reads."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from callgate.cel import advice, macros, rewrites, tree, types
from callgate.cel.budget import Budget
from callgate.cel.errors import CelError
from callgate.cel.functions import FUNCTIONS, METHODS, OPERATORS
from callgate.cel.overloads import Overload, candidates
from callgate.cel.reads import Reads
from callgate.cel.syntax import Syntax
from callgate.cel.tree import Constant, Node, path_of
from callgate.cel.types import BOOL, DYN, LIST, MAP, OPTIONAL, ListOf, MapOf, OptionalOf, Record, Type
from callgate.cel.values import TypeName, type_of_value

_TYPE_NAMES = {name.value: name for name in TypeName}
_KEEP_ITEMS = ("distinct", "reverse", "slice")


class Checker:
    """Unless `strict`, a mistake is left to fail if evaluation reaches it."""

    def __init__(self, declarations: Mapping[str, Type], *, strict: bool = True) -> None:
        self._declarations = declarations
        self._strict = strict
        self._names: dict[str, Node] = {}
        """What each variable of the enclosing macros stands for."""
        self.reads = Reads()

    def check(self, syntax: Syntax) -> Node:
        """The checked tree of a part whose whole value is used."""
        return self.used(self.node(syntax))

    def used(self, node: Node) -> Node:
        """Note that the node's whole value is read."""
        # Passed on whole, as in `[call].all(c, ...)`, its fields would be read unnoted.
        if isinstance(node, tree.Variable) and isinstance(node.type, Record):
            self._refuse(f"{node.subject} is no value by itself. Read a field: {', '.join(node.type.fields)}.")
        self.reads.note(node)
        return node

    def _refuse(self, problem: str | None) -> None:
        if problem and self._strict:
            raise CelError(problem)

    def failure(self, text: str, problem: str) -> Node:
        """Raise for a mistake or, unless strict, give a node that fails with it."""
        self._refuse(problem)
        return tree.Failure(DYN, text, problem)

    def node(self, syntax: Syntax) -> Node:
        """As `check`, but it notes no read, since the part may only begin a longer path, as `args` in `args.a`."""
        text = syntax.text
        match syntax.form, syntax.value, syntax.parts:
            case "literal", value, _:
                return Constant(type_of_value(value), text, value)
            case "name", name, _:
                return self._name(text, name) or self.failure(text, advice.unknown_variable(name, self._in_scope()))
            case "select", field, [operand]:
                return self._qualified(syntax) or self._select(text, self.node(operand), field)
            case ".?", field, [operand]:
                return self._select(text, self.node(operand), field, optional=True)
            case "?", _, _:
                return self.failure(text, "a `?` marks only an index, a list's item or a map's key as optional.")
            case "list", _, parts:
                return self._list(text, parts)
            case "map", _, parts:
                return self._map(text, parts)
            case "operator", name, parts:
                return self._operator(text, name, parts)
            case "function", "has", [Syntax("select", field, [operand])]:
                return self._has(text, self.node(operand), field)
            case "function", "has", _:
                return self.failure(text, '`has` takes one field, as in `has(args.path)`. Or write `"path" in args`.')
            case "method", name, [Syntax("name", namespace), *parts] if self._is_function(namespace, name):
                return self._function_in_namespace(text, f"{namespace}.{name}", tuple(parts))
            case "method", name, parts if name in advice.MACROS:
                return macros.over_items(self, text, name, parts)
            case "method", name, parts if name in advice.OPTIONAL_MACROS:
                return macros.on_optional(self, text, name, parts)
        return self._call(text, syntax.value, METHODS if syntax.form == "method" else FUNCTIONS, syntax.parts)

    def _in_scope(self) -> list[str]:
        return [*self._names, *self._declarations]

    @contextmanager
    def naming(self, names: Mapping[str, Node]) -> Iterator[None]:
        """Put a macro's variables in scope."""
        outer, self._names = self._names, {**self._names, **names}
        yield
        self._names = outer

    def _name(self, text: str, name: str) -> Node | None:
        if name in self._names:
            return self._names[name]
        name = name.removeprefix(".")
        if name in self._declarations:
            return tree.Variable(self._declarations[name], text, name)
        return Constant(types.TYPE, text, _TYPE_NAMES[name]) if name in _TYPE_NAMES else None

    def _qualified(self, syntax: Syntax) -> Node | None:
        """A variable or a type may have dots in its name, and the longest name wins."""
        if self._strict or syntax.text.partition(".")[0] in self._names:
            return None
        return self._name(syntax.text, syntax.text)

    def _select(self, text: str, operand: Node, field: str, *, optional: bool = False) -> Node:
        if isinstance(operand.type, OptionalOf):
            return self._through(text, operand, lambda held: self._select(text, held, field, optional=True))
        if problem := advice.missing_field(operand, field):
            return self.failure(text, problem)
        type = types.present(operand.type)
        result = type.fields[field] if isinstance(type, Record) else type.value if isinstance(type, MapOf) else DYN
        select = tree.Select(result, text, operand, field)
        if not optional:
            return select
        self.reads.note_test(operand, field)
        return self.reads.derive(rewrites.optional_field(select), select)

    def _through(self, text: str, optional: Node, step: Callable[[Node], Node]) -> Node:
        """After one optional step, as in `a.?b.c[0]`, each further step is optional too."""
        held = rewrites.held(optional)
        then = step(self.reads.derive(held, optional))
        return self.reads.derive(tree.IfPresent(then.type, text, optional, held.name, then, rewrites.NONE), then)

    def _has(self, text: str, operand: Node, field: str) -> Node:
        selected = self.used(self._select(text, operand, field))
        if isinstance(operand.type, OptionalOf):
            return rewrites.has_value(text, selected)
        self.reads.note_test(operand, field)
        return tree.Has(BOOL, text, operand, field)

    def _index(self, text: str, operand: Node, index: Syntax) -> Node:
        optional = index.form == "?"
        written = index.parts[0] if optional else index
        if written.form == "literal" and isinstance(written.value, str):
            return self._select(text, operand, written.value, optional=optional)
        key = self.check(written)

        def element(container: Node, name: str = "[?]") -> Node:
            return self.reads.derive_item(self._apply(text, name, OPERATORS[name], [container, key]), container)

        if isinstance(self.used(operand).type, OptionalOf):
            return self._through(text, operand, element)
        return element(operand, "[?]" if optional else "[]")

    def _list(self, text: str, parts: tuple[Syntax, ...]) -> Node:
        items = [self.optional(part.parts[0]) if part.form == "?" else self.check(part) for part in parts]
        if not any(part.form == "?" for part in parts):
            return tree.ListLiteral(ListOf(types.common([item.type for item in items])), text, items)
        marked = zip(parts, items, strict=True)
        return rewrites.list_of_present(
            text, [one if part.form == "?" else rewrites.wrapped(one) for part, one in marked]
        )

    def _map(self, text: str, parts: tuple[Syntax, ...]) -> Node:
        if not any(part.form == "?" for part in parts):
            return tree.MapLiteral(MAP, text, [self.check(part) for part in parts])
        entries = [
            rewrites.optional_entry(self.check(key.parts[0]), self.optional(value))
            if key.form == "?"
            else rewrites.entry(self.check(key), self.check(value))
            for key, value in zip(parts[::2], parts[1::2], strict=True)
        ]
        return rewrites.merged(tree.ListLiteral(LIST, text, entries))

    def optional(self, syntax: Syntax) -> Node:
        """A part that must be an optional. No variable holds one, so a plain path has only forgotten its `?`."""
        node = self.check(syntax)
        if path_of(node) or not types.may_be(node.type, OPTIONAL):
            self._refuse(f"{node.subject} is not an optional. Mark a field that may be absent: `args.?name`.")
        return node

    def condition(self, syntax: Syntax) -> Node:
        """A part that must be a bool."""
        node = self.check(syntax)
        if self._strict:
            require_bool(node)
        return node

    def collection(self, node: Node, fix: str = "") -> Node:
        """A part that must be a list or a map."""
        if not (types.may_be(node.type, LIST) or types.may_be(node.type, MAP)):
            self._refuse(advice.wrong_type(node, "a list or a map") + fix)
        return self.used(node)

    def _operator(self, text: str, name: str, parts: tuple[Syntax, ...]) -> Node:
        match name, parts:
            case "&&" | "||", _:
                return tree.Logic(BOOL, text, name == "||", [self.condition(part) for part in parts])
            case "?:", [first, second, third]:
                condition, then, otherwise = self.condition(first), self.check(second), self.check(third)
                return tree.Choice(rewrites.either([then, otherwise]), text, condition, then, otherwise)
            case "==" | "!=", _:
                left, right = map(self.check, parts)
                for one, other in (left, right), (right, left):
                    self._refuse(advice.still_optional(one, other.type))
                for one, other in (left, right), (right, left):
                    if not isinstance(one, Constant) or isinstance(other, Constant):
                        self._refuse(advice.never_equal(one.subject, one.type, other))
                return tree.Equal(BOOL, text, left, right, name == "!=")
            case "in", [value, container]:
                return self._in(text, self.check(value), self.node(container))
            case "[]", [operand, index]:
                return self._index(text, self.node(operand), index)
        return self._call(text, name, OPERATORS, parts)

    def _in(self, text: str, value: Node, container: Node) -> Node:
        if isinstance(value, Constant) and isinstance(value.value, str):
            if isinstance(container.type, MapOf):
                return self._has(text, container, value.value)
            self.reads.note_test(container, value.value)
        is_text = types.is_a(types.present(container.type), types.STRING)
        self.collection(container, f" Write `{container.text}.contains({value.text})`." if is_text else "")
        self._refuse(advice.still_optional(value, types.item_of(container.type)) or advice.never_in(value, container))
        return tree.In(BOOL, text, value, container)

    def _is_function(self, namespace: str, name: str) -> bool:
        """Whether `namespace.name(...)` is no method of a variable that happens to be called `math` or `lists`."""
        return f"{namespace}.{name}" in FUNCTIONS or (
            namespace in advice.NAMESPACES and namespace not in self._in_scope()
        )

    def _function_in_namespace(self, text: str, name: str, parts: tuple[Syntax, ...]) -> Node:
        if name == "cel.bind":
            return macros.bind(self, text, parts)
        if name in ("math.greatest", "math.least") and len(parts) > 1:
            parts = (Syntax("list", None, parts, text),)
        return self._call(text, name, FUNCTIONS, parts)

    def _call(self, text: str, name: str, table: Mapping[str, list[Overload]], parts: tuple[Syntax, ...]) -> Node:
        if name not in table:
            return self.failure(text, (advice.unknown_method if table is METHODS else advice.unknown_function)(name))
        check = self.optional if name in ("hasValue", "value") else self.check
        arguments = [check(part) for part in parts]
        node = self._apply(text, name, table[name], arguments)
        if name in ("first", "last"):
            return self.reads.derive_item(node, arguments[0])
        return self.reads.derive(node, arguments[0]) if name in _KEEP_ITEMS else node

    def _apply(self, text: str, name: str, known: list[Overload], arguments: list[Node]) -> Node:
        given = [argument.type for argument in arguments]
        if not (overloads := candidates(known, given)):
            return self.failure(text, advice.no_overload(name, known, given))
        overload, result = overloads[0], types.common([overload.result_for(given) for overload in overloads])
        constants = [argument.value for argument in arguments if isinstance(argument, Constant)]
        try:
            if overload.prepare and isinstance(last := arguments[-1], Constant):
                overload.prepare(last.value)
            # A constant is worked out now, so that a bad duration or timestamp shows at load.
            if len(constants) == len(arguments) and result is not DYN:
                if not overload.metered:
                    value = overload.run(*constants)
                    return Constant(type_of_value(value) if result is types.NUMBER else result, text, value)
                if result is types.TIMESTAMP:
                    return Constant(result, text, overload.run(Budget(), *constants))
        except CelError as error:
            return self.failure(text, f"{error}.")
        return tree.Apply(result, text, name, overloads, arguments)


def require_bool(node: Node) -> None:
    """Raise `CelError` if the node can never be a bool."""
    if not types.may_be(node.type, BOOL):
        fix = "" if isinstance(node.type, OptionalOf) else " Compare it with something."
        raise CelError(advice.wrong_type(node, "a bool") + fix)
