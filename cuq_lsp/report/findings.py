"""Verdicts, diagnostics and counterexample traces, as plain data that can be pickled."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from cuq_lsp.base.spans import Edit, Span


class Verdict(StrEnum):
    PROVED = "proved"
    PASSED = "passed"
    BOUNDED = "bounded"
    VIOLATION = "violation"
    UNKNOWN = "unknown"


class CheckName(StrEnum):
    RACES = "races"
    BOUNDS = "bounds"
    INIT = "init"
    PROGRESS = "progress"


class Code(StrEnum):
    WEAK_ORDERING = "weak-ordering"
    NARROW_SCOPE = "narrow-scope"
    DATA_RACE = "data-race"
    MISSING_PROXY_FENCE = "missing-proxy-fence"
    BARRIER_DIVERGENCE = "barrier-divergence"
    INVALID_ORDERING = "invalid-ordering"
    COMPILER_HAZARD = "compiler-hazard"
    LOCKSTEP_ASSUMPTION = "lockstep-assumption"
    OUT_OF_BOUNDS = "out-of-bounds"
    MISALIGNED_ACCESS = "misaligned-access"
    INDEX_OVERFLOW = "index-overflow"
    UNINITIALISED_READ = "uninitialised-read"
    INACTIVE_LANE = "inactive-lane"
    DEADLOCK = "deadlock"
    ASSUMED_LAUNCH = "assumed-launch"
    NOT_CHECKED = "not-checked"
    INVALID_COMMENT = "invalid-comment"
    UNUSED_ALLOW = "unused-allow"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFORMATION = "information"


@dataclass(frozen=True)
class Fix:
    """Offered only after every kernel that it reaches was checked with it applied."""

    title: str
    edits: tuple[Edit, ...]
    # It keeps what the author meant and adds no assumption. At most one for each diagnostic.
    preferred: bool = False
    shared: tuple[Edit, ...] = ()  # those of its edits that other kernels may see
    combines: bool = False  # it was also checked together with the kernel's other fixes that say so


@dataclass(frozen=True)
class Related:
    span: Span
    message: str


@dataclass(frozen=True)
class TraceThread:
    """A lane of the picture. Those of one block stand together."""

    block: str  # "block 1"
    name: str  # "thread 0", "thread (3, 1)"

    @property
    def title(self) -> str:
        return f"{self.block}, {self.name}"


@dataclass(frozen=True)
class TraceStep:
    thread: int  # its position in `Trace.threads`
    # "load", "store", "update", "fence", "barrier", "branch", "loop", "return", "fail", "undefined" or "use";
    # in asynchronous code also "issue", "commit", "signal", "wait" or "misuse"
    kind: str
    text: str  # "table[1] = 7"
    qualifiers: str = ""  # "relaxed.sys"
    span: Span | None = None
    source_line: str = ""
    reads_from: int | None = None  # the position of another step
    meeting: int | None = None  # equal for the steps of one completed barrier
    in_violation: bool = False
    loop_round: int | None = None  # from 1, in a loop with a barrier


@dataclass(frozen=True)
class Trace:
    """A witness cut down to the threads and events that explain it, in order."""

    launch: str  # "grid = 2, block = 1, n = 4"
    threads: tuple[TraceThread, ...]
    steps: tuple[TraceStep, ...]
    missing_link: tuple[int, int] | None = None  # the steps that the fix would order
    omitted: str = ""  # what was left out: "254 other threads"


@dataclass(frozen=True)
class Diagnostic:
    code: Code
    severity: Severity
    message: str
    span: Span
    confirmed: bool = False
    related: tuple[Related, ...] = ()
    fixes: tuple[Fix, ...] = ()
    trace: Trace | None = None
    in_baseline: bool | None = None  # None without a baseline, and for information


@dataclass(frozen=True)
class Assumption:
    text: str  # "block = 256"
    reason: str  # "declared", "inferred from the size of `tile`"
    span: Span | None = None


@dataclass(frozen=True)
class SyncOperation:
    """An atomic, fence or barrier, for hovers and inlay hints."""

    span: Span
    ptx: str
    explanation: str  # what it orders, and any way in which the backend weakens it
    orders: tuple[Related, ...] = ()


@dataclass(frozen=True)
class CheckReport:
    """What one check says of one kernel."""

    name: CheckName
    verdict: Verdict
    detail: str
    diagnostics: tuple[Diagnostic, ...] = ()
    assumptions: tuple[Assumption, ...] = ()  # beyond those that all checks of the kernel share
    needs: tuple[str, ...] = ()  # of the caller, in the syntax of `requires`
    discharges: tuple[str, ...] = ()  # the texts of the assumptions that its proof makes unnecessary
    place: Span | None = None  # of what made it `unknown`
    final: bool = True
    seconds: float = field(default=0.0, compare=False)  # of processor time


@dataclass(frozen=True)
class KernelReport:
    """It gathers the diagnostics, assumptions and needs of its checks."""

    name: str
    span: Span  # of its name
    verdict: Verdict
    detail: str
    launch: str = ""  # "any 1-D grid, block = 256"
    assumptions: tuple[Assumption, ...] = ()
    diagnostics: tuple[Diagnostic, ...] = ()
    operations: tuple[SyncOperation, ...] = ()
    final: bool = True  # False while the search, Coq or the check of a fix is still running
    checks: tuple[CheckReport, ...] = ()
    needs: tuple[str, ...] = ()
    require_needs: Fix | None = None
    seconds: float = field(default=0.0, compare=False)


@dataclass(frozen=True)
class Failure:
    """Why a file or package could not be checked."""

    file: str
    message: str
    is_compile_error: bool = False


@dataclass(frozen=True)
class UnitReport:
    """The state of one crate or lone file. Each report replaces the one before it."""

    kernels: tuple[KernelReport, ...] = ()
    failures: tuple[Failure, ...] = ()
    # Every file that a finding or a fix may point into, with the `digest` of the text that was checked.
    sources: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()  # to be said once, such as how to install Coq
    inputs: Mapping[str, str] = field(default_factory=dict)  # the build's other files, by `file_digest`
    unwatched_inputs: Mapping[str, str] = field(default_factory=dict)  # the rest, such as the compiler
    # False if the clock or a missing program had a say, so that another check of the same files may differ.
    is_repeatable: bool = field(default=False, compare=False)
