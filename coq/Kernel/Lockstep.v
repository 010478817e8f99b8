(** Volatile accesses are morally strong, so they never race. But the lanes of a warp do not run in
    lock-step, so data that they exchange through such accesses needs an order all the same. *)

From Coq Require Import List.
From Cuq Require Export Kernel.Execution.

Definition made_at (X : execution) (sites : list site) (e : event) : Prop :=
  exists s k q b offset width read written,
    action_at X e = Some (Accessed s k q b offset width read written) /\ In s sites.

(** Causality orders any two conflicting accesses that different lanes of a warp make at these sites. *)
Definition lanes_ordered (sites : list site) (k : kernel) : Prop :=
  forall X, executes X k -> let G := graph_of X in forall e f,
    made_at X sites e -> made_at X sites f ->
    let t := thread_of e in let u := thread_of f in
    t <> u -> block t = block u -> warp_of t = warp_of u ->
    overlap G e f -> writes G e \/ writes G f ->
    cause G e f \/ cause G f e.
