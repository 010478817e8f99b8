(** Forward progress: if the GPU is fair, every thread that it starts returns. *)

From Coq Require Import ZArith List.
From Cuq Require Export Kernel.Safety.
Import ListNotations.

(** The whole life of a launch: the blocks that ever start, and how things stand at each moment. *)
Record behaviour := Behaviour {
  behaviour_launch : launch;
  started : Z -> bool;
  so_far : nat -> execution;
  state_at : nat -> thread -> state
}.

(** The last thing that [t] did was to arrive at a meeting, which lacks a thread that has not returned. *)
Definition blocked (X : execution) (t : thread) : Prop :=
  exists u, misses X (Event t (pred (length (trace X t)))) u /\ ~ In Returned (trace X u).

Section Behaviour.
  Variables (k : kernel) (C : behaviour).
  Local Notation L := (behaviour_launch C).
  Local Notation X := (so_far C).

  Definition resident (t : thread) : Prop := launched L t /\ started C (block t) = true.

  Definition has_returned (t : thread) (n : nat) : Prop := In Returned (trace (X n) t).

  (** Between moment [n] and the next, [t] takes a step or more. *)
  Definition moves (t : thread) (n : nat) : Prop :=
    exists v a next more,
      step (context_of L t) (state_at C n t) v = Some (a, next) /\
      runs (context_of L t) next more (state_at C (S n) t) /\
      trace (X (S n)) t = trace (X n) t ++ emitted a ++ more.

  Definition rests (t : thread) (n : nat) : Prop :=
    state_at C (S n) t = state_at C n t /\ trace (X (S n)) t = trace (X n) t.

  (** A behaviour in which a thread stops for good, as in a panic, is not fair: the launch ends there. *)
  Record fair : Prop := {
    always_executes : forall n, executes (X n) k /\ launch_of (X n) = L;
    begins : forall t, runs (context_of L t) (start (body k)) (trace (X 0) t) (state_at C 0 t);
    goes_on : forall t n, moves t n \/ rests t n;
    only_residents : forall t n, trace (X n) t <> [] -> resident t;
    (* A thread that can move is not passed over for ever. *)
    threads_get_turns : forall t n, resident t ->
      exists later, n <= later /\ (moves t later \/ has_returned t later \/ blocked (X later) t);
    (* A write is not overlooked for ever. *)
    writes_get_seen : forall n, exists seen, forall later w r, seen <= later ->
      happens (graph_of (X n)) w -> ~ happens (graph_of (X seen)) r -> ~ fr (graph_of (X later)) r w
  }.
End Behaviour.

(** Which blocks start, however long the others take. CUDA promises [Together] to a cooperative launch,
    and otherwise only [AnyOrder]. *)
Inductive residency := AnyOrder | InOrder | Together.

Definition follows_residency (promise : residency) (C : behaviour) : Prop :=
  match promise with
  | AnyOrder => True
  | InOrder => forall a b, (0 <= a <= b)%Z -> started C b = true -> started C a = true
  | Together => forall b, (0 <= b < volume (grid_dim (behaviour_launch C)))%Z -> started C b = true
  end.

Definition hang_free_among (considered : execution -> Prop) (promise : residency) (k : kernel) : Prop :=
  forall C, fair k C -> follows_residency promise C -> (forall n, considered (so_far C n)) ->
  forall t, resident C t -> ~ forall n, ~ has_returned C t n.

Definition hang_free : residency -> kernel -> Prop := hang_free_among (fun _ => True).
