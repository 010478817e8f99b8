(** Memory safety: each access is inside its buffer and aligned, and no assertion fails. The lowering
    asserts that index arithmetic does not overflow, and that a checked index is in range. *)

From Coq Require Import ZArith List.
From Cuq Require Export Kernel.Safety.
Local Open Scope Z_scope.

(** The buffer starts at a multiple of [boundary]. A kernel that looks at its address has that as an
    argument, the [base]. *)
Record allocation := Allocation { allocated : buffer; bytes : expr; boundary : Z; base : option expr }.

(** An access whose site is listed needs an address that is a multiple of that number. *)
Record layout := Layout { allocations : list allocation; alignments : list (site * Z) }.

Section Launch.
  Variables (T : layout) (L : launch).

  Definition value_at_launch (e : expr) : Z := eval (context_of L (Thread 0 0 0)) (fun _ => 0) e.

  Definition inside (m : allocation) (offset width : Z) : Prop :=
    0 <= offset /\ offset + width <= value_at_launch (bytes m).

  Definition aligned (m : allocation) (offset alignment : Z) : Prop :=
    (boundary m mod alignment = 0 /\ offset mod alignment = 0) \/
    exists start, base m = Some start /\ (value_at_launch start + offset) mod alignment = 0.

  Definition harmless (a : action) : Prop :=
    match a with
    | Accessed s _ _ b offset width _ _ =>
        forall m, In m (allocations T) -> allocated m = b ->
          inside m offset width /\ forall alignment, In (s, alignment) (alignments T) -> aligned m offset alignment
    | Failed _ => False
    | _ => True
    end.
End Launch.

Definition memory_safe (T : layout) (k : kernel) : Prop :=
  forall X, executes X k -> forall e a, action_at X e = Some a -> harmless T (launch_of X) a.
