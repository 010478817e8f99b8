(** The second hypothesis that a proof about a protocol may need. *)

From Coq Require Import ZArith List.
From Cuq Require Export Kernel.Safety.

(** No atomic operation at one of these sites makes its cell smaller: tickets do not wrap round. *)
Definition never_wrap (counters : list site) (X : execution) : Prop :=
  forall e s k q b offset width read written,
    action_at X e = Some (Accessed s k q b offset width read written) -> In s counters ->
    k <> Read /\ (read <= written)%Z.

Definition meets_hypotheses (counters : list site) (X : execution) : Prop :=
  no_load_buffering X /\ never_wrap counters X.
