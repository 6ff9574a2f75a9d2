"""What an ELF or PE file imports, exports and runs when it is loaded."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path

import pefile
from elftools.elf.elffile import ELFFile


@dataclass
class Binary:
    machine: str
    needed: set[str]
    exported: list[str]
    stripped: bool


@dataclass
class Elf(Binary):
    versions: set[str]
    search_path: str | None
    alignment: int
    executable_stack: bool
    hooks: set[str]


def read_elf(path: Path) -> Elf:
    with path.open("rb") as file:
        elf = ELFFile(file)
        tags = list(elf.get_section_by_name(".dynamic").iter_tags())
        paths = [tag.runpath for tag in tags if tag["d_tag"] == "DT_RUNPATH"]
        paths += [tag.rpath for tag in tags if tag["d_tag"] == "DT_RPATH"]
        symbols = elf.get_section_by_name(".dynsym").iter_symbols()
        needs = [need for section in elf.iter_sections("SHT_GNU_verneed") for need in section.iter_versions()]
        (stack,) = elf.iter_segments("PT_GNU_STACK")
        return Elf(
            machine=elf["e_machine"],
            needed={tag.needed for tag in tags if tag["d_tag"] == "DT_NEEDED"},
            exported=sorted(symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"),
            stripped=not any(section.name.startswith((".symtab", ".debug")) for section in elf.iter_sections()),
            versions={version.name for _, versions in needs for version in versions},
            search_path=":".join(paths) or None,
            alignment=min(segment["p_align"] for segment in elf.iter_segments("PT_LOAD")),
            executable_stack=bool(stack["p_flags"] & 1),
            hooks={tag["d_tag"] for tag in tags if re.fullmatch("DT_(PREINIT|INIT|FINI)(_ARRAY)?", tag["d_tag"])},
        )


def read_pe(path: Path) -> Binary:
    pe = pefile.PE(data=path.read_bytes())
    imports = pe.DIRECTORY_ENTRY_IMPORT + getattr(pe, "DIRECTORY_ENTRY_DELAY_IMPORT", [])
    exports = pe.DIRECTORY_ENTRY_EXPORT.symbols if hasattr(pe, "DIRECTORY_ENTRY_EXPORT") else []
    return Binary(
        machine=pefile.MACHINE_TYPE[pe.FILE_HEADER.Machine],
        needed={entry.dll.decode().lower() for entry in imports},
        exported=sorted(symbol.name.decode() for symbol in exports),
        stripped=pe.FILE_HEADER.NumberOfSymbols == 0,
    )


def pe_hook_owners(path: Path, link_map: Path) -> set[str]:
    """The object files whose code a DLL runs as it loads or unloads, or as a thread starts or ends.

    The addresses are read from the DLL. It is stripped, so the linker's map has to say whose they are.
    """
    pe, text = pefile.PE(data=path.read_bytes(), fast_load=True), link_map.read_text()
    pe.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_TLS"]])
    base = pe.OPTIONAL_HEADER.ImageBase
    code = re.findall(r"^ \.text\S*\s+0x(\w+) +0x(\w+) (.+)", text, re.M)

    def address_of(symbol: str) -> int:
        return int(re.search(rf"^ +0x(\w+) +(PROVIDE \()?{symbol}\b", text, re.M)[1], 16)

    def pointer_at(address: int) -> int:
        return struct.unpack("<Q", pe.get_data(address - base, 8))[0]

    def until_null(address: int) -> list[int]:
        return [pointer, *until_null(address + 8)] if (pointer := pointer_at(address)) else []

    def owner(address: int) -> str:
        (name,) = [name for start, size, name in code if 0 <= address - int(start, 16) < int(size, 16)]
        return re.sub(r"^.*/|(?<=\()\w+-", "", name)  # without its folder, or the prefix that Automake gave it

    hooks = [base + pe.OPTIONAL_HEADER.AddressOfEntryPoint, address_of("DllMain")]
    hooks += until_null(pe.DIRECTORY_ENTRY_TLS.struct.AddressOfCallBacks)
    for table in ("__CTOR_LIST__", "__DTOR_LIST__"):
        assert pointer_at(address_of(table)) == 2**64 - 1, f"{link_map} is not the map of {path}"
        hooks += until_null(address_of(table) + 8)
    for table in ("xi", "xc"):  # the C runtime's own tables, which may have gaps
        slots = range(address_of(f"___crt_{table}_start__"), address_of(f"___crt_{table}_end__"), 8)
        hooks += filter(None, map(pointer_at, slots))
    return set(map(owner, hooks))
