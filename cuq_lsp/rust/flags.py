"""The compiler flags that make MIR fit for analysis."""

NVPTX = "nvptx64-nvidia-cuda"
NO_LINTS = "--cap-lints=allow"  # or rustc would stop at an invalid ordering, which is ours to report
OUTPUT = "{output}"  # stands for a folder that lasts as long as one run
IR_FILE = "unit.ll"
MIR_FILE = "unit.mir"
DUMP_FOLDER = "dumps"

# These passes delete a load whose value is unused, and such a load can still race.
_DISABLED_PASSES = (
    "CopyProp",
    "SimplifyLocals-before-const-prop",
    "SimplifyLocals-after-value-numbering",
    "SimplifyLocals-final",
)

# Higher MIR levels merge loads and duplicate barriers.
EVERY_CRATE = (
    "-Zmir-opt-level=1",
    "-Zalways-encode-mir",
    "-Zcross-crate-inline-threshold=always",
    "-Zshare-generics=no",  # so that the IR of the checked crate has every instance that it uses
    "-Zub-checks=no",
    "-Cdebug-assertions=off",
    NO_LINTS,
    # rustc follows only a few calls down from the caller, so libraries must come already inlined.
    "-Zinline-mir=yes",
    "-Zinline-mir-threshold=1000",
    "-Zinline-mir-hint-threshold=3000",
    "-Zinline-mir-forwarder-threshold=1000",
)

# The users of a crate that is built so declare its ordinary functions, and do not compile them again.
AS_IF_LINKED = ("--emit=link", "-Zno-codegen")

# Only with overflow checks does MIR tell `a - b` from `a.wrapping_sub(b)`.
ANALYSABLE = (
    *EVERY_CRATE,
    "-Coverflow-checks=on",
    "-Zmir-enable-passes=" + ",".join(f"-{name}" for name in _DISABLED_PASSES),
)

RELEASE = ("-Copt-level=3", "-Cdebug-assertions=off", "-Coverflow-checks=off", NO_LINTS)

# How the Rust project builds the `core` of a toolchain, as far as that shapes its MIR.
AS_DISTRIBUTED = (
    "-Copt-level=3",
    "-Zinline-mir",
    "-Zinline-mir-preserve-debug",
    "-Zmir-strip-debuginfo=locals-in-tiny-functions",
    NO_LINTS,
)

# rustc's own inliner flattens iterators, closures and generics.
_INLINE_ALL = (
    "-Zinline-mir-threshold=100000",
    "-Zinline-mir-hint-threshold=100000",
    "-Zinline-mir-forwarder-threshold=100000",
)

_NAMES = ("-Zverbose-internals", "-Ztrim-diagnostic-paths=no", "-Zspan-free-formats")
_MIR_FORMAT = (
    *_NAMES,
    "-Zdump-mir=runtime-optimized & impl",
    "-Zdump-mir-exclude-pass-number",
    f"-Zdump-mir-dir={OUTPUT}/{DUMP_FOLDER}",
)

# Unoptimised, so that it keeps the blocks and calls of the MIR.
_EMIT_IR = (
    f"--emit=llvm-ir={OUTPUT}/{IR_FILE}",
    f"--out-dir={OUTPUT}",
    "-Cno-prepopulate-passes",
    "-Ccodegen-units=1",
    "-Cdebuginfo=2",
    "-Ccollapse-macro-debuginfo=no",
    "-Zfewer-names=no",
    "-Csymbol-mangling-version=v0",
    "-Cpanic=abort",
)
EMIT_MIR = f"--emit=mir={OUTPUT}/{MIR_FILE}"  # a pipe would be written line by line
_EMIT_BOTH = (*_EMIT_IR, EMIT_MIR, *_MIR_FORMAT, "-Zmir-include-spans=on")

FOR_ANALYSIS = (*ANALYSABLE, *_INLINE_ALL, "-Copt-level=0", *_EMIT_BOTH)
AS_RELEASED = (*RELEASE, "-Zinline-mir-preserve-debug=no", "-Zmir-enable-passes=+JumpThreading", *_EMIT_BOTH)
EVEN_UNUSED = ("-Clink-dead-code",)

# A library is printed with the flags that built it, or its blocks would not be those of the IR.
PRINT_LIBRARY = ("-Zunpretty=mir", *_MIR_FORMAT)
PRINT_DEPENDENCY = (*ANALYSABLE, *PRINT_LIBRARY, "-Zmir-include-spans=on")

FOR_PROBES = (*ANALYSABLE, *_NAMES, "--emit=metadata", f"--out-dir={OUTPUT}", "--diagnostic-width=100000")
FOR_TYPE_PROBES = (*ANALYSABLE, "-Copt-level=0", *_EMIT_IR)
EMIT_PTX = (*RELEASE, "-Cpanic=abort", "-Ccodegen-units=1", "--emit=asm=-", f"--out-dir={OUTPUT}")
EXPAND_MACROS = (*ANALYSABLE, "-Zunpretty=expanded")
