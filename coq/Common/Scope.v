(** The one test on scopes that the checkers of certificates make. Mirrored by [Scope.covers] in
    [cuq_lsp/kernel/stmt.py]. *)

From Cuq Require Export Ptx.Event.

(** Whether [s] includes a thread that is as far away as [distance], the narrowest scope with both. *)
Definition scope_covers (s distance : scope) : bool :=
  match s, distance with
  | Cta, Cta | Gpu, (Cta | Gpu) | Sys, (Cta | Gpu | Sys) => true
  | Cta, (Gpu | Sys) | Gpu, Sys => false
  end.
