(** Named barriers, mbarriers and the cluster barrier (PTX ISA, "Parallel Synchronization and
    Communication Instructions"): which signals a wait has waited for, and what is a misuse. *)

From Coq Require Import ZArith Bool List.
From Cuq Require Export Kernel.Execution.
Import ListNotations.
Local Open Scope Z_scope.

Record gate := Gate { gate_of : gate_kind; owner : Z; gate_offset : Z }.

Definition gate_eq_dec (a b : gate) : {a = b} + {a <> b}.
Proof. repeat decide equality. Defined.

(** [round] counts the phases that ever completed, and [phase] those since the gate was opened.
    [observed]: a wait has seen the last of them complete. *)
Record gate_state := GateState {
  is_open : bool; round : Z; phase : Z; observed : bool;
  expected : Z; arrived : Z; leavers : Z; owed_bytes : Z
}.

Definition unopened : gate_state := GateState false 0 0 true 0 0 0 0.

(** * One operation on one gate *)

Section Effect.
  Variables (op : operation) (amount bytes : Z) (s : gate_state).

  Definition count_in (needed count left : Z) : gate_state :=
    if (arrived s + count =? needed) && (owed_bytes s + bytes =? 0)
    then GateState (is_open s) (round s + 1) (phase s + 1) false (needed - left) 0 0 0
    else GateState (is_open s) (round s) (phase s) (observed s) needed (arrived s + count) left (owed_bytes s + bytes).

  Definition effect : gate_state :=
    match op with
    | Open _ => GateState true (round s) 0 true amount 0 0 0
    | Close _ => GateState false (round s) (phase s) (observed s) (expected s) (arrived s) (leavers s) (owed_bytes s)
    | Signal Named _ _ _ => count_in amount 1 0
    | Signal (InMemory _) _ _ leaving => count_in (expected s) amount (leavers s + if leaving then amount else 0)
    | _ => GateState (is_open s) (round s) (phase s) true (expected s) (arrived s) (leavers s) (owed_bytes s)
    end.

  Definition largest_count : Z := 2 ^ 20 - 1.

  Definition allowed (offset : Z) : Prop :=
    match op with
    | Open _ => is_open s = false /\ 0 < amount <= largest_count
    | Signal Named _ _ _ => 0 <= offset < 16 /\ 0 < amount /\ amount mod 32 = 0 /\ (arrived s = 0 \/ amount = expected s)
    | Signal (InMemory _) _ _ _ =>
        is_open s = true /\ arrived s + amount <= expected s /\ (0 < amount -> observed s = true) /\
        (bytes = 0 \/ Z.abs (owed_bytes s + bytes) <= largest_count)
    | Close _ | Await (InMemory _) _ _ => is_open s = true
    | _ => True
    end.
End Effect.

(** * All operations of an execution *)

Section Gates.
  Variables (cluster_size : Z) (X : execution).
  (** The operations on gates in the order in which they take effect, the latest first. *)
  Variable history : list event.

  Definition operation_at (e : event) : option operation :=
    match action_at X e with Some (Operated _ op _) => Some op | _ => None end.

  Definition operand (e : event) (position : nat) : Z :=
    match action_at X e with Some (Operated _ _ values) => nth position values 0 | _ => 0 end.

  Definition gate_kind_of (op : operation) : option gate_kind :=
    match op with
    | Open id | Close id => Some (InMemory id)
    | Signal g _ _ _ | Await g _ _ => Some g
    | _ => None
    end.

  Definition gate_at (e : event) : option gate :=
    match operation_at e with
    | Some op => option_map (fun g => Gate g (block (thread_of e) + operand e 0) (operand e 1)) (gate_kind_of op)
    | None => None
    end.

  Fixpoint state_after (past : list event) (g : gate) : gate_state :=
    match past with
    | [] => unopened
    | e :: older =>
        let s := state_after older g in
        match operation_at e, gate_at e with
        | Some op, Some its => if gate_eq_dec its g then effect op (operand e 2) (operand e 3) s else s
        | _, _ => s
        end
    end.

  (** [e] takes effect on [g] when that is in state [s]. *)
  Definition finds (e : event) (g : gate) (s : gate_state) : Prop :=
    gate_at e = Some g /\ exists later past, history = later ++ e :: past /\ s = state_after past g.

  Definition is_arrival_at (g : gate) (e : event) : Prop :=
    gate_at e = Some g /\ exists kind q leaving, operation_at e = Some (Signal kind q None leaving).

  Definition latest_arrival (g : gate) (w own : event) : Prop :=
    let earlier e := is_arrival_at g e /\ po (graph_of X) e w in
    earlier own /\ forall e, earlier e -> (index_of e <= index_of own)%nat.

  (** A wait by [w] on [g], which is in state [s], is over. *)
  Definition lets_through (w : event) (by_parity : bool) (parity : Z) (g : gate) (s : gate_state) : Prop :=
    if by_parity then phase s mod 2 <> parity
    else forall own before, latest_arrival g w own -> finds own g before -> round before < round s.

  (** A wait for a parity has waited for every phase so far, and one for an arrival for that phase alone. *)
  Definition passes_gate (signal w : event) : Prop :=
    exists g kind q q' after leaving by_parity sent seen,
      operation_at signal = Some (Signal kind q after leaving) /\ operation_at w = Some (Await kind q' by_parity) /\
      finds signal g sent /\ finds w g seen /\ round sent < round seen /\
      (by_parity = false -> exists own before, latest_arrival g w own /\ finds own g before /\ round before = round sent).

  (** How often the thread of [e] has done such an operation before [e]. *)
  Definition ordinal (such : operation -> bool) (e : event) : Z :=
    Z.of_nat (length (filter (fun a => match a with Operated _ op _ => such op | _ => false end)
      (firstn (index_of e) (trace X (thread_of e))))).

  Definition is_cluster_arrival (op : operation) : bool := match op with ClusterArrive _ => true | _ => false end.
  Definition is_cluster_wait (op : operation) : bool := match op with ClusterWait => true | _ => false end.

  Definition in_one_cluster (a b : Z) : Prop := a / cluster_size = b / cluster_size.

  Definition in_cluster_round (n : Z) (e : event) : Prop :=
    (exists q, operation_at e = Some (ClusterArrive q)) /\ ordinal is_cluster_arrival e = n.

  Definition passes_cluster (signal w : event) : Prop :=
    operation_at w = Some ClusterWait /\ in_cluster_round (ordinal is_cluster_wait w) signal /\
    in_one_cluster (block (thread_of signal)) (block (thread_of w)).

  Definition cluster_gathered (t : thread) (n : Z) : Prop :=
    forall u, launched (launch_of X) u -> in_one_cluster (block u) (block t) ->
      (exists e, thread_of e = u /\ in_cluster_round n e) \/ In Returned (trace X u).

  (** The wait [w] ended only after [signal]. *)
  Definition passes (signal w : event) : Prop := passes_gate signal w \/ passes_cluster signal w.

  (** It takes effect later than the thread issues it, or not yet. *)
  Definition deferred (e : event) : Prop := exists g q after leaving, operation_at e = Some (Signal g q (Some after) leaving).

  (** A trace holds a wait only once that is over. *)
  Record waits_are_over : Prop := {
    once_each : NoDup history;
    only_gates : forall e, In e history -> gate_at e <> None;
    all_effective : forall e, gate_at e <> None -> deferred e \/ In e history;
    gate_waits_over : forall w kind q by_parity g s, operation_at w = Some (Await kind q by_parity) -> finds w g s ->
      allowed (Await kind q by_parity) 0 0 s 0 -> lets_through w by_parity (operand w 2) g s;
    cluster_waits_over : forall w, operation_at w = Some ClusterWait ->
      cluster_gathered (thread_of w) (ordinal is_cluster_wait w)
  }.

  Record well_used : Prop := {
    states_allow : forall e op g s, operation_at e = Some op -> finds e g s ->
      allowed op (operand e 2) (operand e 3) s (gate_offset g);
    one_arrival_a_phase : forall e f g s s', gate_of g = Named -> is_arrival_at g e -> is_arrival_at g f ->
      thread_of e = thread_of f -> finds e g s -> finds f g s' -> round s = round s' -> e = f;
    gates_in_reach : forall e g, gate_at e = Some g ->
      match operation_at e with
      | Some (Signal (InMemory _) _ _ _) => in_one_cluster (owner g) (block (thread_of e))
      | _ => owner g = block (thread_of e)
      end;
    halves_alternate : forall e op, operation_at e = Some op -> is_cluster_arrival op || is_cluster_wait op = true ->
      ordinal is_cluster_arrival e = ordinal is_cluster_wait e + Z.b2z (is_cluster_wait op)
  }.
End Gates.
