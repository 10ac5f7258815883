"""Values, ops and blocks. A region is one block: control flow is structured at every layer."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Final, cast, overload

from eyas.compiler.ir.attributes import AttributeKind, hashable, substituted, symbols_in
from eyas.compiler.ir.conditions import Requirement
from eyas.compiler.ir.dims import Dim, Shape, Symbol
from eyas.compiler.ir.location import UNKNOWN, Location, located
from eyas.compiler.ir.types import TensorType, Type
from eyas.errors import InvalidModelError
from eyas.format.dtypes import DType

OP_CLASSES: Final[dict[str, type[Op]]] = {}


class Value:
    """The result of an op, or the argument of a block (which has no producer)."""

    __slots__ = ("_users", "producer", "type")

    def __init__(self, type: Type, producer: Op | None = None) -> None:
        self.type = type
        self.producer = producer
        self._users: dict[Op, None] = {}  # Ordered, so that passes are deterministic.

    @property
    def users(self) -> list[Op]:
        return list(self._users)

    @property
    def user_count(self) -> int:
        return len(self._users)

    @property
    def tensor(self) -> TensorType:
        assert isinstance(self.type, TensorType), self.type
        return self.type

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return len(self.tensor.shape)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    def replace_uses(self, new: Value) -> None:
        for user in self.users:
            user.set_operands([new if operand is self else operand for operand in user.operands])

    def __repr__(self) -> str:
        return f"<{self.producer.name if self.producer else 'argument'} : {self.type}>"


class Operand:
    """Declares the operand at `position` in an op class."""

    def __init__(self, position: int) -> None:
        self.position = position

    def __get__(self, op: Op, owner: type) -> Value:
        return op.operands[self.position]


class Operands:
    """Declares that all operands from `position` on form a list."""

    def __init__(self, position: int = 0) -> None:
        self.position = position

    def __get__(self, op: Op, owner: type) -> tuple[Value, ...]:
        return op.operands[self.position :]


class Attribute[T]:
    """Declares an attribute in an op class. With a default, it may be left out."""

    def __init__(self, kind: AttributeKind[T], default: T | None = None) -> None:
        self.kind = kind
        self.default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, op: Op, owner: type) -> T:
        return cast(T, op.attributes.get(self.name, self.default))

    def __set__(self, op: Op, value: T) -> None:
        op.attributes[self.name] = value


class Op:
    """An operation. A subclass that sets `name` is registered under it."""

    name: ClassVar[str]
    # A pure op does nothing but give its results, so it may be merged or removed.
    pure: ClassVar[bool] = False
    # The regions of an isolated op use no value or symbol from outside.
    isolated: ClassVar[bool] = False
    region_count: ClassVar[int] = 0
    result_count: ClassVar[int | None] = 0  # None for any number.
    declared: ClassVar[dict[str, Attribute[Any] | Operand | Operands]] = {}

    def __init_subclass__(cls) -> None:
        kinds = (Attribute, Operand, Operands)
        members = (member for base in reversed(cls.__mro__) for member in vars(base).items())
        cls.declared = {key: member for key, member in members if isinstance(member, kinds)}
        if "name" in vars(cls):
            OP_CLASSES[cls.name] = cls

    def __init__(
        self,
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        attributes: Mapping[str, Any] | None = None,
        regions: Iterable[Block] = (),
        location: Location = UNKNOWN,
    ) -> None:
        self.operands: tuple[Value, ...] = ()
        self.set_operands(operands)
        self.results = tuple(Value(type, self) for type in result_types)
        self.attributes = dict(attributes or {})
        self.regions = tuple(regions)
        self.location = location
        self.block: Block | None = None
        self.previous: Op | None = None
        self.next: Op | None = None
        for region in self.regions:
            region.owner = self

    def verify(self) -> None:
        """Raise if the op breaks its type rule. Counts and attribute kinds are already checked."""

    def requirements(self) -> Iterator[Requirement]:
        """What must be true of the sizes for the op to be valid."""
        yield from ()

    def verify_references(self, definitions: Mapping[str, Op]) -> None:
        """Raise if the op does not fit the definitions in its module that it names."""

    def bound_symbols(self) -> Sequence[Symbol]:
        """The symbols that this op gives a value, for itself and the ops after it."""
        return ()

    def region_symbols(self) -> Sequence[Symbol]:
        """The symbols that this op gives a value when one of its regions starts."""
        return ()

    def expect(self, holds: bool, cause: str) -> None:
        if not holds:
            raise InvalidModelError(located(self.location, f"{cause} (in {self.name})"))

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def dialect(self) -> str:
        return self.name.partition(".")[0]

    @property
    def parent(self) -> Op | None:
        return self.block.owner if self.block is not None else None

    def ancestor_in(self, block: Block) -> Op:
        """This op, or the op around it, that is directly in `block`."""
        op: Op | None = self
        while op is not None and op.block is not block:
            op = op.parent
        assert op is not None
        return op

    @property
    def is_dead(self) -> bool:
        return self.pure and not any(result.user_count for result in self.results)

    def set_operands(self, operands: Iterable[Value]) -> None:
        for operand in self.operands:
            operand._users.pop(self, None)
        self.operands = tuple(operands)
        for operand in self.operands:
            operand._users[self] = None

    def detach(self) -> None:
        """Take the op out of its block, to be put somewhere else."""
        if self.block is None:
            return
        if self.previous:
            self.previous.next = self.next
        else:
            self.block.first = self.next
        if self.next:
            self.next.previous = self.previous
        else:
            self.block.last = self.previous
        self.block = self.previous = self.next = None

    def erase(self) -> None:
        for op in self.walk():
            op.set_operands(())
        self.detach()

    def replace(self, values: Sequence[Value]) -> None:
        for result, value in zip(self.results, values, strict=True):
            result.replace_uses(value)
        self.erase()

    def walk(self) -> Iterator[Op]:
        """This op, then every op inside it, in order."""
        yield self
        for region in self.regions:
            for op in region:
                yield from op.walk()

    def symbols(self) -> list[Symbol]:
        """The symbols in this op's own attributes and result types."""
        return symbols_in((*(result.type for result in self.results), self.attributes))

    def clone[OpT: Op](
        self: OpT,
        values: dict[Value, Value] | None = None,
        symbols: Mapping[Symbol, Dim] | None = None,
    ) -> OpT:
        """A deep copy. `values` maps old values to new ones, and learns those made here."""
        values = {} if values is None else values
        copy = type(self)(
            [values.get(operand, operand) for operand in self.operands],
            [substituted(result.type, symbols) for result in self.results],
            substituted(self.attributes, symbols),
            [region.clone(values, symbols) for region in self.regions],
            self.location,
        )
        values.update(zip(self.results, copy.results, strict=True))
        return copy

    def signature(self) -> tuple[Any, ...]:
        """A key for all that the op says, less its operands, regions and location."""
        return self.name, hashable(self.attributes), tuple(result.type for result in self.results)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location}>"


class Block:
    """A list of ops, linked so that an edit takes constant time."""

    def __init__(self, argument_types: Iterable[Type] = ()) -> None:
        self.arguments = [Value(type) for type in argument_types]
        self.owner: Op | None = None
        self.first: Op | None = None
        self.last: Op | None = None

    def __iter__(self) -> Iterator[Op]:
        """The ops as they are now. Those erased during the iteration are skipped."""
        ops = []
        op = self.first
        while op:
            ops.append(op)
            op = op.next
        return (op for op in ops if op.block is self)

    @overload
    def ops(self) -> list[Op]: ...
    @overload
    def ops[OpT: Op](self, kind: type[OpT]) -> list[OpT]: ...
    def ops(self, kind: type[Op] = Op) -> list[Any]:
        return [op for op in self if isinstance(op, kind)]

    def clone(
        self, values: dict[Value, Value], symbols: Mapping[Symbol, Dim] | None = None
    ) -> Block:
        """As `Op.clone`."""
        block = Block(substituted(argument.type, symbols) for argument in self.arguments)
        values.update(zip(self.arguments, block.arguments, strict=True))
        for op in self:
            block.insert(op.clone(values, symbols))
        return block

    def insert[OpT: Op](self, op: OpT, before: Op | None = None) -> OpT:
        """Put `op` in front of `before`, or at the end."""
        op.detach()
        op.block, op.next = self, before
        op.previous = before.previous if before else self.last
        if op.previous:
            op.previous.next = op
        else:
            self.first = op
        if before:
            before.previous = op
        else:
            self.last = op
        return op


class Builder:
    """Creates ops at one place in a block, with one location."""

    def __init__(
        self, block: Block, before: Op | None = None, location: Location = UNKNOWN
    ) -> None:
        self.block = block
        self.before = before
        self.location = location

    def create[OpT: Op](
        self,
        op_class: type[OpT],
        operands: Iterable[Value] = (),
        result_types: Iterable[Type] = (),
        regions: Iterable[Block] = (),
        **attributes: Any,
    ) -> OpT:
        op = op_class(operands, result_types, attributes, regions, self.location)
        return self.block.insert(op, self.before)
