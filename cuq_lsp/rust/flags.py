"""The compiler flags that make MIR fit for analysis."""

NVPTX = "nvptx64-nvidia-cuda"
NO_LINTS = "--cap-lints=allow"  # or rustc would stop at an invalid ordering, which is ours to report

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
    "-Zub-checks=no",
    "-Cdebug-assertions=off",
    NO_LINTS,
    # rustc follows only a few calls down from the caller, so libraries must come already inlined.
    "-Zinline-mir=yes",
    "-Zinline-mir-threshold=1000",
    "-Zinline-mir-hint-threshold=3000",
    "-Zinline-mir-forwarder-threshold=1000",
)

# Only with overflow checks does MIR tell `a - b` from `a.wrapping_sub(b)`.
ANALYSABLE = (
    *EVERY_CRATE,
    "-Coverflow-checks=on",
    "-Zmir-enable-passes=" + ",".join(f"-{name}" for name in _DISABLED_PASSES),
)

RELEASE = ("-Copt-level=3", "-Cdebug-assertions=off", "-Coverflow-checks=off", NO_LINTS)

# rustc's own inliner flattens iterators, closures and generics.
_INLINE_ALL = (
    "-Zinline-mir-threshold=100000",
    "-Zinline-mir-hint-threshold=100000",
    "-Zinline-mir-forwarder-threshold=100000",
)

PRINT_MIR = (
    "-Zunpretty=mir",
    "-Zmir-include-spans=on",
    "-Ztrim-diagnostic-paths=no",
    "-Zspan-free-formats",
    "-Cpanic=abort",
)

FOR_ANALYSIS = (*ANALYSABLE, *_INLINE_ALL, *PRINT_MIR)
EXPAND_MACROS = (*ANALYSABLE, "-Zunpretty=expanded")
