"""Compiles a cargo target by repeating the compiler calls that cargo made for it."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuq_lsp.base.budget import Budget
from cuq_lsp.base.text import digest, normalise, write_atomically
from cuq_lsp.rust import flags, host_functions
from cuq_lsp.rust.cargo.build import Build, build_for
from cuq_lsp.rust.cargo.manifest import optimises_release
from cuq_lsp.rust.cargo.plan import Call, Dependency, Plan, stamp
from cuq_lsp.rust.model import Backend, Dialect, Library, Progress, Unit
from cuq_lsp.rust.modules import crate_files, link_digests, source_text, texts
from cuq_lsp.rust.rustc import Printed, Run, run_rustc
from cuq_lsp.rust.shadow import Shadow, shadow_tree

_OUTPUT_OPTIONS = ("--error-format", "--json", "--emit", "--out-dir", "--diagnostic-width")


def print_cargo_target(
    unit: Unit, printing: Sequence[str], budget: Budget, overlay: Mapping[str, str], progress: Progress
) -> Printed:
    build = build_for(unit)
    # A generic kernel may be given a closure, which makes device code of the host function around it.
    may_have_closures = flags.EVEN_UNUSED[0] in printing
    spares_host = unit.dialect is Dialect.OXIDE and flags.EMIT_MIR in printing and not may_have_closures
    with _replaying(unit, build, budget, overlay, progress, spares_host) as replay:
        plan = replay.plan
        crates = _crates(plan)
        run = replay.compile(_apart_from(crates, plan.call), (*printing, *replay.own_flags))
        backend = _backend(unit, build, plan.call, overlay)
        read = plan.inputs | replay.links | run.inputs
        inputs = {file: seen for file, seen in read.items() if not build.owns(file)}
        return Printed(
            run.text,
            run.ir,
            backend,
            replay.sources,
            build.toolchain,
            inputs,
            replay.digest(run),
            crates=crates,
        )


def print_dependency(unit: Unit, crate: str, budget: Budget, overlay: Mapping[str, str]) -> str | None:
    """Its MIR. None unless exactly one dependency has that name."""
    with _replaying(unit, build_for(unit), budget, overlay, _ignore) as replay:
        named = [each for each in replay.plan.dependencies if each.call.option("--crate-name") == crate]
        return replay.print_dependency(named[0]) if len(named) == 1 else None


@dataclass
class _Replay:
    build: Build
    plan: Plan
    budget: Budget
    shadow: Shadow
    sources: dict[str, str]
    links: dict[str, str]
    own_flags: Sequence[str]  # that the unit's own text needs
    rebuilt: dict[str, str] = field(default_factory=dict)  # cargo's metadata files, and ours in their place

    def compile(self, call: Call, extra: Sequence[str]) -> Run:
        command = [
            str(self.build.toolchain.rustc),
            *self._arguments(call),
            f"-Ldependency={self.shadow.prefix}",
        ]
        command += [*self.build.options.dialect_flags, *extra]
        env = self.build.environment() | call.variables
        return run_rustc(command, self.budget, Path(call.folder), env, self.shadow)

    def rebuild_users_of(self, changed: set[str]) -> None:
        for each in self.plan.dependencies:
            if changed.intersection(each.files) or self.rebuilt.keys() & each.call.libraries:
                self.compile(
                    each.call, [*flags.ANALYSABLE, "--emit=metadata", f"--out-dir={self.shadow.prefix}"]
                )
                self.rebuilt[each.metadata] = os.path.join(
                    self.shadow.prefix, os.path.basename(each.metadata)
                )

    def print_dependency(self, dependency: Dependency) -> str:
        printing = flags.PRINT_DEPENDENCY
        if dependency.metadata in self.rebuilt:
            return self.compile(dependency.call, printing).text
        saved = Path(dependency.metadata).with_suffix(".mir")
        heading = f"// {digest(repr((stamp(dependency.metadata), printing)))}\n"
        with contextlib.suppress(OSError, ValueError):
            if (text := saved.read_text("utf-8")).startswith(heading):
                return text
        text = heading + self.compile(dependency.call, printing).text
        with contextlib.suppress(OSError):
            write_atomically(saved, text.encode())
        return text

    def digest(self, run: Run) -> str:
        helpers = [
            self.sources.get(file) for each in self.plan.dependencies if each.editable for file in each.files
        ]
        return digest(repr((self.build.toolchain.identity, run.digest, self.plan.libraries_digest, helpers)))

    def _arguments(self, call: Call) -> Iterator[str]:
        root = str(call.root)
        for word in call.arguments:
            if word == root and (copy := self.shadow.path(os.path.realpath(word))).exists():
                yield str(copy)
            elif word.startswith("--extern=") and (file := word.split("=", 2)[-1]) in self.rebuilt:
                yield word.removesuffix(file) + self.rebuilt[file]
            elif word.startswith("--crate-type="):
                yield "--crate-type=lib"  # needs no panic handler or allocator, and `main` gets no IR
            elif not word.startswith(_OUTPUT_OPTIONS):
                yield word


@contextlib.contextmanager
def _replaying(
    unit: Unit,
    build: Build,
    budget: Budget,
    overlay: Mapping[str, str],
    progress: Progress,
    spares_host: bool = False,
) -> Iterator[_Replay]:
    plan = build.plan(budget, progress)
    modules = crate_files(plan.call.root, overlay)
    own, links = texts(modules), link_digests(modules)
    files = (file for each in plan.dependencies if each.editable for file in each.files)
    helpers = {file: source_text(file, {}) for file in files if not build.owns(file)}
    changed = {file: normalise(overlay[file]) for file in helpers.keys() & overlay.keys()}
    changed = {file: text for file, text in changed.items() if text != helpers[file]}
    sources = own | helpers | changed
    # A file that a dependency compiles too is left as it is.
    can_mark = spares_host and host_functions.can_be_marked(own) and own.keys().isdisjoint(helpers)
    marked = host_functions.unoptimised(own) if can_mark else {}
    with shadow_tree({**overlay, **(sources if changed else own), **marked}, unit.folder) as shadow:
        replay = _Replay(build, plan, budget, shadow, sources, links, [host_functions.FLAG] * can_mark)
        replay.rebuild_users_of(set(changed))
        yield replay


def _crates(plan: Plan) -> dict[str, Library]:
    names = {each.metadata: each.call.option("--crate-name") for each in plan.dependencies}
    crates: dict[str, Library] = {}
    for each in plan.dependencies:
        direct = [names[file] for file in each.call.libraries if file in names]
        uses = frozenset(direct).union(*(crates[name].uses for name in direct))
        crates[names[each.metadata]] = Library(uses, each.metadata in plan.call.libraries, each.editable)
    return crates


def _apart_from(crates: Mapping[str, Library], call: Call) -> Call:
    """A binary is often named like its package's library, and debug information would mix them up."""
    name = call.option("--crate-name")
    renamed = {f"--crate-name={name}": f"--crate-name={name}_unit"} if name in crates else {}
    return replace(call, arguments=[renamed.get(word, word) for word in call.arguments])


def _backend(unit: Unit, build: Build, call: Call, overlay: Mapping[str, str]) -> Backend:
    stated = re.search(r"\d+", call.option("-Ctarget-cpu"))
    sm = build.options.sm or (int(stated[0]) if stated else build.toolchain.default_sm())
    versions = re.findall(r"\+ptx(\d+)", ",".join(call.options("-Ctarget-feature")))
    ptx = max(map(int, versions), default=0)
    return Backend(unit.dialect, build.toolchain.llvm, sm, _threads_jumps(unit, call, overlay), ptx)


def _threads_jumps(unit: Unit, call: Call, overlay: Mapping[str, str]) -> bool:
    """Cargo never sees an overlay, so a proposed change to its configuration is read here."""
    proposed = [text for path, text in overlay.items() if Path(path).parent.name == ".cargo"]
    disabled = any("-JumpThreading" in text for text in (*call.options("-Zmir-enable-passes"), *proposed))
    if unit.dialect is Dialect.OXIDE or (unit.dialect is Dialect.STOCK and disabled):
        return False  # Rust-CUDA's builder replaces the user's flags with its own
    return optimises_release(unit.folder)


def _ignore(_message: str) -> None:
    pass
