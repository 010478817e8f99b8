(** The two properties that proofs establish and witnesses refute. *)

From Coq Require Import ZArith List.
From Cuq Require Export Kernel.Execution.

Definition race_free_among (considered : execution -> Prop) (k : kernel) : Prop :=
  forall X, executes X k -> considered X -> forall e f, ~ race (graph_of X) e f.

Definition race_free : kernel -> Prop := race_free_among (fun _ => True).

(** No thread has come, or is about to come, to a warp operation whose mask leaves it out. *)
Definition masks_name_their_lanes (k : kernel) (X : execution) : Prop :=
  forall t next now s g c offer lane, launched (launch_of X) t -> length next <= 1 ->
    runs (context_of (launch_of X) t) (start (body k)) (trace X t ++ next) now ->
    In (Arrived s g c offer lane) (trace X t ++ next) -> names g t t.

(** A matrix instruction needs every lane: the warp is a full one, and no lane has returned without it. *)
Definition warps_stay_whole (X : execution) : Prop :=
  forall e s mask instruction n, arrival X e s (Lanes mask (CAligned instruction)) n ->
    (32 * warp_of (thread_of e) + 32 <= volume (block_dim (launch_of X)))%Z /\
    forall u, misses X e u -> ~ In Returned (trace X u).

(** Nor do two threads ever wait for each other at different meetings. *)
Definition divergence_free (k : kernel) : Prop :=
  forall X, executes X k ->
    (masks_name_their_lanes k X /\ warps_stay_whole X) /\
    forall e f, ~ (misses X e (thread_of f) /\ misses X f (thread_of e)).

(** The execution can be laid out in time: no read takes its value from a write that depends on it
    through program order, other reads and meetings, which end only after each thread that they
    wait for has come or returned. PTX itself allows such cycles. *)
Definition no_load_buffering (X : execution) : Prop :=
  let G := graph_of X in
  exists time : event -> nat,
    (forall e f, po G e f \/ rf G e f -> time e < time f) /\
    (forall g f e later, joins X g f e -> po G e later -> time f < time later) /\
    (forall e u later, misses X e u -> po G e later ->
       exists f, thread_of f = u /\ action_at X f = Some Returned /\ time f < time later).
