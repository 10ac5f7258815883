"""C structs, as generated code reads and writes them."""

from dataclasses import dataclass

from eyas.compiler.targets.kernel.values import I64, Arg, Ty, Val


@dataclass(frozen=True)
class Field:
    name: str
    ty: Ty
    count: int = 1
    # For the header, if the struct is public.
    c_type: str = ""
    about: str = ""


class Struct:
    """Laid out as C and LLVM both do: each field at the next multiple of its element's size."""

    def __init__(self, *fields: Field, name: str = "", about: str = "") -> None:
        self.name, self.about = name, about
        self.fields = {field.name: field for field in fields}
        self.offsets_bytes: dict[str, int] = {}
        end = 0
        for field in fields:
            end += -end % field.ty.element_bytes
            self.offsets_bytes[field.name] = end
            end += field.count * field.ty.element_bytes
        self.size_bytes = end + -end % max(field.ty.element_bytes for field in fields)

    @property
    def text(self) -> str:
        """LLVM's type, for a struct without arrays."""
        return f"{{{', '.join(field.ty.text for field in self.fields.values())}}}"

    def constant(self, **values: str | int) -> str:
        items = (f"{field.ty.text} {values[name]}" for name, field in self.fields.items())
        return f"{{{', '.join(items)}}}"

    def at(self, pointer: Val, index: Val | int = 0) -> Record:
        """An element of the array at `pointer`."""
        return Record(self, pointer.builder.offset(pointer, index * self.size_bytes))


class Record:
    """A struct in memory. Integers of any width are read and written as i64."""

    def __init__(self, struct: Struct, pointer: Val) -> None:
        self.struct, self.pointer = struct, pointer

    def address(self, name: str, index: Val | int = 0) -> Val:
        b = self.pointer.builder
        start = b.offset(self.pointer, self.struct.offsets_bytes[name])
        return b.offset(start, index, self.struct.fields[name].ty)

    def __getitem__(self, name: str) -> Val:
        b, ty = self.pointer.builder, self.struct.fields[name].ty
        value = b.load(ty, self.address(name))
        return b.resize(value, I64) if ty.kind == "i" else value

    def __setitem__(self, name: str, value: Arg) -> None:
        b, ty = self.pointer.builder, self.struct.fields[name].ty
        if isinstance(value, Val) and ty.kind == "i":
            value = b.resize(value, ty)
        b.store(b.typed(value, ty), self.address(name))

    def update(self, **values: Arg) -> None:
        for name, value in values.items():
            self[name] = value
