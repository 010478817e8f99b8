"""Builds programs for this machine, with the arithmetic of a release build, and runs them."""

import subprocess

from cuq_lsp.rust.toolchain import find_toolchain

# The checks in `core` stop a generated program that breaks the contract of an unsafe function.
_FLAGS = ("--edition=2024", "--cap-lints=allow", "-Coverflow-checks=off", "-Cdebug-assertions=on")


def native_values(programs, folder):
    """The value of each program. Only on a 64-bit little-endian machine are layouts those of nvptx64."""
    source, binary = folder / "native.rs", folder / "native"
    calls = "".join(f"show({program.entry}{program.inputs});\n" for program in programs)
    main = f"""
    const _: () = assert!(cfg!(all(target_pointer_width = "64", target_endian = "little")));
    fn show(value: u32) {{ println!("{{value}}") }}
    fn main() {{ {calls} }}"""
    source.write_text("".join(program.text for program in programs) + main, encoding="utf-8")
    subprocess.run([find_toolchain(folder).rustc, source, *_FLAGS, "-o", binary], check=True)
    return [*map(int, subprocess.run([binary], stdout=subprocess.PIPE, check=True).stdout.split())]
