"""The Python that kernels are written in, and its translation into what Numba compiles well.

A kernel and the plain functions it calls are rewritten on their way to a compiler:

- Numbers are 32 bits wide: `0.5` is a float32, and integer results wrap. Only an offset that is
  added to a pointer is 64 bits. An integer still needs `f32()` to meet a float.
- `V` is the variant being compiled. It, outer names and keyword-only arguments are constants. An
  expression of constants is evaluated, and an `if` on one keeps a single branch.
- `tuple(... for i in constants)` and `for i in unrolled(constants)` are written out.
- `range` counts upward only, and is unrolled only if its bounds are constants.
- `//`, `%` and a pointer's `[]` take no negative numbers, and a slice of a tuple states its end.
- A variable that is assigned on several paths cannot hold a tuple of tuples: the compiler fails.
"""

import ast
import builtins
import copy
import inspect
import math
import textwrap
from collections.abc import Callable, Iterable
from functools import cache
from types import FunctionType
from typing import Any, TypeVar, cast

import numpy as np

from tilesplat.cuda.toolchain import primitives
from tilesplat.cuda.toolchain.primitives import Primitive, SharedArray, exp2, log2

T = TypeVar("T")

narrow = Primitive()  # int64 to int32; anything else is left as it is
SHARED_BASE = "_shared"  # Where shared memory starts: the first parameter of every callee.
_VARIANT = object()
_OPERATORS: dict[type, Primitive] = {
    ast.Div: primitives.divide,
    ast.FloorDiv: primitives.quotient,
    ast.Mod: primitives.remainder,
}
_SHIFTS: dict[type, Primitive] = {
    ast.LShift: primitives.shift_left,
    ast.RShift: primitives.shift_right,
}
_MATH = {math.sqrt: primitives.sqrt, math.exp2: exp2, math.log2: log2}


def variant(kind: type[T]) -> T:
    """What a kernel's module assigns to `V`."""
    return cast(T, _VARIANT)


def unrolled(values: Iterable[T]) -> Iterable[T]:
    """Marks a loop that is to be written out."""
    return values


def _power(base: float, exponent: float) -> float:
    power: float = exp2(exponent * log2(base))
    return power


class Linker:
    """Rewrites functions for one variant. A subclass says what the pieces become."""

    def __init__(self, variant: object) -> None:
        self.variant = variant
        self.namespace: dict[str, Any] = {}
        self._linked: dict[object, Any] = {}

    def integer(self, value: int) -> object:
        """The object that stands for an integer constant."""
        raise NotImplementedError

    def primitive(self, primitive: Primitive, arguments: list[ast.expr]) -> ast.expr:
        """The expression that stands for a call of a primitive."""
        raise NotImplementedError

    def device_function(self, function: Callable[..., Any]) -> object:
        """What a kernel calls in place of a rewritten function."""
        raise NotImplementedError

    def shared_base(self) -> ast.expr:
        """The expression for the address at which shared memory starts."""
        raise NotImplementedError

    def kernel(self, function: Callable[..., None]) -> Callable[..., None]:
        """The rewritten kernel: a plain function with the same parameters."""
        tree = self._rewrite(function, {})
        tree.body.insert(0, ast.Assign([ast.Name(SHARED_BASE, ast.Store())], self.shared_base()))
        return self._define(function, tree)

    def call(self, function: Any, arguments: list[ast.expr], **constants: object) -> ast.expr:
        """The expression that stands for a call of a plain function."""
        key = (function, *constants.items())
        if key not in self._linked:
            tree = self._rewrite(function, constants)
            tree.args.args.insert(0, ast.arg(SHARED_BASE))
            self._linked[key] = self.device_function(self._define(function, tree))
        base = ast.Name(SHARED_BASE, ast.Load())
        return ast.Call(self.name(self._linked[key]), [base, *arguments], [])

    def name(self, value: object) -> ast.expr:
        """An expression whose value is `value`."""
        name = f"_{len(self.namespace)}"
        self.namespace[name] = value
        return ast.Name(name, ast.Load())

    def _rewrite(self, function: Any, constants: dict[str, object]) -> ast.FunctionDef:
        tree = ast.parse(_source(function))
        ast.increment_lineno(tree, function.__code__.co_firstlineno - 1)
        return cast(ast.FunctionDef, _Rewriter(self, function, constants).visit(tree.body[0]))

    def _define(self, function: Any, tree: ast.FunctionDef) -> Callable[..., Any]:
        module = ast.fix_missing_locations(ast.Module([tree], []))
        for node in ast.walk(module):  # New nodes come from elsewhere: keep only the first lines.
            if hasattr(node, "lineno"):
                node.end_lineno, node.col_offset, node.end_col_offset = node.lineno, 0, 0  # type: ignore[attr-defined]
        defined: dict[str, Any] = {}
        exec(compile(module, function.__code__.co_filename, "exec"), self.namespace, defined)
        result: Callable[..., Any] = defined[tree.name]
        result.__qualname__ += f"_{len(self.namespace)}"  # Compilers tell functions apart by name.
        return result


@cache
def _source(function: Any) -> str:
    return textwrap.dedent(inspect.getsource(function))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, linker: Linker, function: Any, constants: dict[str, object]) -> None:
        self.linker = linker
        known = vars(builtins) | function.__globals__ | inspect.getclosurevars(function).nonlocals
        variables = set(function.__code__.co_varnames + function.__code__.co_cellvars)
        self.known = {name: value for name, value in known.items() if name not in variables}
        self.known |= constants | {"_loop_step": primitives.loop_step}
        if self.known.get("V") is _VARIANT:
            self.known["V"] = linker.variant

    def is_constant(self, node: ast.AST) -> bool:
        return not any(
            isinstance(part, ast.Call)
            or (isinstance(part, ast.Name) and part.id not in self.known)
            or self.shared_array(part)
            for part in ast.walk(node)
        )

    def shared_array(self, node: ast.AST) -> SharedArray | None:
        """The array, if `node` indexes shared memory."""
        if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
            array = self.known.get(node.value.id)
            return array if isinstance(array, SharedArray) else None
        return None

    def primitive(self, primitive: Primitive, arguments: list[ast.expr]) -> ast.expr:
        """Rewrites the arguments, and turns a place in shared memory into an address."""
        arguments = list(arguments)
        place = primitive.signature[:1]
        if place == "w":
            arguments[0] = ast.BinOp(arguments[0], ast.Mult(), ast.Constant(4))
        if place in ("w", "b"):
            arguments[0] = ast.BinOp(ast.Name(SHARED_BASE, ast.Load()), ast.Add(), arguments[0])
        return self.linker.primitive(primitive, [self.visit(each) for each in arguments])

    def evaluate(self, node: ast.expr) -> Any:
        expression = ast.fix_missing_locations(ast.Expression(node))
        return eval(compile(expression, "<constant>", "eval"), self.known)

    def embed(self, value: object) -> ast.expr:
        if isinstance(value, bool | str) or value is None:
            return ast.Constant(value)
        if isinstance(value, int | np.integer):
            return self.linker.name(self.linker.integer((int(value) + 2**31) % 2**32 - 2**31))
        if isinstance(value, float | np.floating):
            return self.linker.name(np.float32(value))
        if isinstance(value, tuple):
            return ast.Tuple([self.embed(each) for each in value], ast.Load())
        return self.linker.name(value)

    def visit(self, node: ast.AST) -> Any:
        if (
            isinstance(node, ast.expr)
            and not isinstance(node, ast.Slice)
            and self.is_constant(node)
        ):
            return self.embed(self.evaluate(node))
        return super().visit(node)

    def block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        result: list[ast.stmt] = []
        for statement in statements:
            rewritten = self.visit(statement)
            result += rewritten if isinstance(rewritten, list) else [rewritten]
            if isinstance(result[-1], ast.Return):
                break
        return result or [ast.Pass()]

    def written_out(self, target: ast.expr, values: ast.expr, body: Callable[[], T]) -> list[T]:
        name, outer, results = cast(ast.Name, target).id, self.known, []
        for value in self.evaluate(values):
            self.known = outer | {name: value}
            results.append(body())
        self.known = outer
        return results

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        node.decorator_list, node.returns = [], None
        node.args.kwonlyargs, node.args.kw_defaults = [], []
        for argument in node.args.args:
            argument.annotation = None
        node.body = self.block(node.body)
        return node

    def visit_If(self, node: ast.If) -> Any:
        if self.is_constant(node.test):
            return self.block(node.body if self.evaluate(node.test) else node.orelse)
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if self.is_constant(node.test):
            return self.visit(node.body if self.evaluate(node.test) else node.orelse)
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        call = cast(ast.Call, node.iter)
        if self.evaluate(call.func) is unrolled:
            bodies = self.written_out(
                node.target, call.args[0], lambda: self.block(copy.deepcopy(node.body))
            )
            return [statement for body in bodies for statement in body] or [ast.Pass()]
        bounds = [ast.unparse(argument) for argument in call.args]
        start, stop, step = ("0", *bounds, "1") if len(bounds) == 1 else (*bounds, "1")[:3]
        i = ast.unparse(node.target)
        is_fixed = all(map(self.is_constant, call.args))
        following = f"{i} + {step}" if is_fixed else f"_loop_step({i}, {step})"
        loop = ast.parse(
            f"{i}_next = {start}; {i}_stop = {stop}\n"
            f"while {i}_next < {i}_stop: {i} = {i}_next; {i}_next = {following}"
        )
        for part in ast.walk(loop):
            ast.copy_location(part, node)
        cast(ast.While, loop.body[-1]).body += node.body
        return self.block(loop.body)

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.stmt:
        current = cast(ast.Name, copy.deepcopy(node.target))
        current.ctx = ast.Load()
        value = ast.copy_location(ast.BinOp(current, node.op, node.value), node)
        return self.visit_Assign(ast.copy_location(ast.Assign([node.target], value), node))

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        target = node.targets[0]
        if array := self.shared_array(target):
            store = self.primitive(array.store, [cast(ast.Subscript, target).slice, node.value])
            return ast.copy_location(ast.Expr(store), node)
        return cast(ast.stmt, self.generic_visit(node))

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        index = node.slice
        if array := self.shared_array(node):
            return self.primitive(array.load, [index])
        if isinstance(index, ast.Slice):
            first, stop = (
                self.evaluate(end or ast.Constant(0)) for end in (index.lower, index.upper)
            )
            values = self.visit(node.value)
            items = [ast.Subscript(values, ast.Constant(i), ast.Load()) for i in range(first, stop)]
            return ast.Tuple([*items], ast.Load())
        # A tuple's index must stay a literal.
        node.slice = (
            ast.Constant(self.evaluate(index)) if self.is_constant(index) else self.visit(index)
        )
        node.value = self.visit(node.value)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        result = self.arithmetic(node)
        return self.linker.primitive(narrow, [result]) if result is node else result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        return self.linker.primitive(narrow, [cast(ast.expr, self.generic_visit(node))])

    def arithmetic(self, node: ast.expr) -> Any:
        """Rewrites an operand. Wrapping the outermost of a run of + − × wraps them all."""
        if not isinstance(node, ast.BinOp) or self.is_constant(node):
            return self.visit(node)
        if isinstance(node.op, ast.FloorDiv) and self.is_constant(node.right):
            divisor = self.evaluate(node.right)
            if divisor.bit_count() == 1:
                node.op, node.right = ast.RShift(), ast.Constant(divisor.bit_length() - 1)
        operators = _OPERATORS if self.is_constant(node.right) else _OPERATORS | _SHIFTS
        if type(node.op) in operators:
            return self.primitive(operators[type(node.op)], [node.left, node.right])
        operand = self.visit if isinstance(node.op, ast.RShift) else self.arithmetic
        operands = [operand(node.left), operand(node.right)]
        if isinstance(node.op, ast.Pow):
            return self.linker.call(_power, operands)
        node.left, node.right = operands
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        function = self.evaluate(node.func)
        if function is tuple:
            generator = cast(ast.GeneratorExp, node.args[0])
            loop = generator.generators[0]
            items = self.written_out(
                loop.target, loop.iter, lambda: self.visit(copy.deepcopy(generator.elt))
            )
            return ast.Tuple(items, ast.Load())
        if function is np.float32 and self.is_constant(node.args[0]):
            return self.embed(float(self.evaluate(node.args[0])))
        function = _MATH.get(function, function)
        if isinstance(function, Primitive):
            return ast.copy_location(self.primitive(function, node.args), node)
        arguments = [self.visit(argument) for argument in node.args]
        if not isinstance(function, FunctionType):
            return ast.copy_location(ast.Call(self.embed(function), arguments, []), node)
        constants = {str(keyword.arg): self.evaluate(keyword.value) for keyword in node.keywords}
        return ast.copy_location(self.linker.call(function, arguments, **constants), node)
