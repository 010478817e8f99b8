(** Deadlock at gates. [Progress] takes every wait at a gate to end, so it says nothing of these. *)

From Coq Require Import ZArith List.
From Cuq Require Export Kernel.Progress Kernel.Asynchrony Kernel.Gates.
Import ListNotations.
Local Open Scope Z_scope.

Section Deadlock.
  Variables (A : asynchrony) (k : kernel) (X : execution) (history : list event).

  (** As things stand, this operation would keep [t] waiting. *)
  Definition holds_up (t : thread) (op : operation) (values : list Z) : Prop :=
    match op with
    | Await kind _ by_parity =>
        let g := Gate kind (block t + nth 0 values 0) (nth 1 values 0) in
        let s := state_after X history g in
        allowed op 0 0 s 0 /\
        if by_parity then phase s mod 2 = nth 2 values 0
        else exists own before,
          thread_of own = t /\ is_arrival_at X g own /\ finds X history own g before /\ round before = round s
    | ClusterWait =>
        ~ cluster_gathered (cluster_size A) X t (ordinal X is_cluster_wait (Event t (length (trace X t))))
    | _ => False
    end.

  Definition waits_at_gate (t : thread) : Prop := exists s op values now,
    runs (context_of (launch_of X) t) (start (body k)) (trace X t ++ [Operated s op values]) now /\ holds_up t op values.

  (** No signal is still to take effect, and no thread of the cluster can move. No other can reach its gates. *)
  Definition deadlocked (t : thread) : Prop :=
    launched (launch_of X) t /\ waits_at_gate t /\ (forall e, gate_at X e <> None -> In e history) /\
    forall u, launched (launch_of X) u -> in_one_cluster (cluster_size A) (block u) (block t) ->
      In Returned (trace X u) \/ blocked X u \/ waits_at_gate u.
End Deadlock.

Definition deadlock_free (A : asynchrony) (k : kernel) : Prop :=
  forall X history t, executes_asynchronously A X history k -> ~ deadlocked A k X history t.
