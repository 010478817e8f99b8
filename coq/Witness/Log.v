(** A log lists what the threads did, newest first. This file says when a log is valid and which
    execution it stands for: writes and [fence.sc] operations are ordered as they were logged. *)

From Coq Require Import ZArith Bool Lia List.
From Cuq Require Export Kernel.Safety Common.Node Common.Table.
Import ListNotations.
Local Open Scope Z_scope.

(** * Meetings *)

(** Two arrivals join each other exactly when they have the same name. *)
Inductive meeting :=
| OfBlock (block_id : Z) (s : site) (round : nat)
| OfLanes (block_id warp mask : Z) (c : collective) (round : nat).

Definition meeting_of (t : thread) (s : site) (g : group) (round : nat) : meeting :=
  match g with
  | WholeBlock => OfBlock (block t) s round
  | Lanes mask c => OfLanes (block t) (warp_of t) mask c round
  end.

Definition awaits (m : meeting) (u : thread) : bool :=
  match m with
  | OfBlock b _ _ => b =? block u
  | OfLanes b warp mask _ _ => (b =? block u) && (warp =? warp_of u) && Z.testbit mask (lane_of u)
  end.

Definition is_barrier (m : meeting) : bool :=
  match m with OfBlock _ _ _ | OfLanes _ _ _ CSync _ => true | _ => false end.

Definition collective_number (c : collective) : Z :=
  match c with
  | CSync => 0 | CShuffle => 1 | CBallot => 2 | CMatch => 3 | CSum => 4
  | CMin => 5 | CMax => 6 | CAnd => 7 | COr => 8 | CXor => 9 | CAligned s => Zneg s
  end.

(** Masks are usually all ones or nearly, and shorter keys are quicker. *)
Definition meeting_key (m : meeting) : key :=
  match m with
  | OfBlock b s round => [b; Zpos s; Z.of_nat round]
  | OfLanes b warp mask c round => [b; warp; mask - 4294967295; collective_number c; Z.of_nat round]
  end.

Lemma meeting_key_injective m n : meeting_key m = meeting_key n -> m = n.
Proof.
  destruct m as [| ? ? ? c], n as [| ? ? ? d]; intros [=]; f_equal; try lia. destruct c, d; cbn in *; congruence.
Qed.

Lemma awaits_iff t s g round u : awaits (meeting_of t s g round) u = true <-> names g t u.
Proof. unfold names. destruct g; cbn; rewrite ?andb_true_iff, !Z.eqb_eq; tauto. Qed.

(** * Entries *)

Inductive entry := Entry {
  node_of : node;
  time : positive;
  act : action;
  joined : option meeting;          (* of an arrival *)
  departed : option meeting;        (* of the action after an arrival *)
  source_at : Z -> option entry;    (* the write that gave a read each byte *)
  sources : list entry;             (* all those writes *)
  missed : list entry               (* the earlier writes that a stale read did not see *)
}.
Coercion node_of : entry >-> node.

Definition index (x : entry) : nat := index_of (event_of x).

Definition joins_in (m : meeting) (x : entry) : bool :=
  match joined x with Some n => same_key (meeting_key n) (meeting_key m) | None => false end.

Lemma joins_in_iff m x : joins_in m x = true <-> joined x = Some m.
Proof.
  unfold joins_in. destruct (joined x) as [n |]; [| easy].
  destruct (same_key_spec (meeting_key n) (meeting_key m)) as [->%meeting_key_injective |]; intuition congruence.
Qed.

Definition offer_of (x : entry) : Z * Z :=
  (lane_of (who x), match act x with Arrived _ _ _ offer _ => offer | _ => 0 end).

Definition offers_in (log : list entry) (m : meeting) : list (Z * Z) := map offer_of (filter (joins_in m) log).

Fixpoint trace_in (log : list entry) (t : thread) : list action :=
  match log with
  | [] => []
  | x :: past => if same_thread (who x) t then trace_in past t ++ [act x] else trace_in past t
  end.

Definition latest (log : list entry) (t : thread) : option entry :=
  find (fun x : entry => same_thread (who x) t) log.

Definition writes_at (p : place) (offset : Z) (w : entry) : bool := is_write w && covering w p offset.

Definition overwrites (w : entry) (seen : option entry) : Prop :=
  match seen with Some v => (time v < time w)%positive | None => True end.

Section Valid.
  Variable L : launch.

  (** * Valid logs *)

  Definition all_arrived (log : list entry) (m : meeting) : Prop :=
    forall u, launched L u -> awaits m u = true ->
    exists y : entry, In y log /\ who y = u /\ (joined y = Some m \/ act y = Returned).

  (** A thread names itself, and does not come to a meeting that is over. *)
  Definition arrives_properly (past : list entry) (x : entry) : Prop :=
    match act x with
    | Arrived s g _ _ _ =>
        let m := meeting_of (who x) s g (arrivals g (trace_in past (who x))) in
        joined x = Some m /\ awaits m (who x) = true /\ forall y, In y (x :: past) -> departed y <> Some m
    | _ => joined x = None
    end.

  Definition departs_properly (past : list entry) (x : entry) : Prop :=
    forall a s g c own lane m,
    latest past (who x) = Some a -> act a = Arrived s g c own lane -> joined a = Some m ->
    departed x = Some m /\ all_arrived past m /\ forall v, act x = Left v -> yields c own lane (offers_in past m) v.

  Definition reads_properly (past : list entry) (x : entry) : Prop :=
    forall p offset, is_read x = true -> covering x p offset = true ->
    match source_at x offset with
    | Some w =>
        In w past /\ In w (sources x) /\ writes_at p offset w = true /\ read_byte x offset = written_byte w offset
    | None => read_byte x offset = memory L p offset
    end /\
    forall w, In w past -> writes_at p offset w = true -> overwrites w (source_at x offset) -> In w (missed x).

  Record follows (past : list entry) (x : entry) : Prop := {
    by_launched : launched L (who x);
    comes_later : forall y, In y past -> (time y < time x)%positive;
    next_index : index x = length (trace_in past (who x));
    labelled : what x = label_for (who x) (act x);
    arrival_proper : arrives_properly past x;
    departure_proper : departs_properly past x;
    reading_proper : reads_properly past x
  }.

  Inductive valid : list entry -> Prop :=
  | valid_nil : valid []
  | valid_cons x past : valid past -> follows past x -> valid (x :: past).

  (** * Entries and traces *)

  Lemma entry_in_trace log (x : entry) : valid log -> In x log ->
    nth_error (trace_in log (who x)) (index x) = Some (act x).
  Proof.
    induction 1 as [| y past _ IH next]; [easy |]. cbn [trace_in]. intros [-> | older].
    - destruct (same_thread_spec (who x) (who x)); [| easy].
      now rewrite (next_index _ _ next), nth_error_app2, Nat.sub_diag.
    - destruct (same_thread _ _); [| auto]. rewrite nth_error_app1; [auto |].
      apply nth_error_Some. now rewrite IH.
  Qed.

  Lemma index_in_trace log (x : entry) : valid log -> In x log -> (index x < length (trace_in log (who x)))%nat.
  Proof. intros ok listed. apply nth_error_Some. now rewrite entry_in_trace. Qed.

  Lemma trace_has_entries log t i : valid log -> (i < length (trace_in log t))%nat ->
    exists x : entry, In x log /\ event_of x = Event t i.
  Proof.
    induction 1 as [| y past _ IH next]; cbn [trace_in length]; [lia |]. intros within.
    destruct (Nat.lt_ge_cases i (length (trace_in past t))) as [(x & ? & ?)%IH | beyond]; [exists x; cbn; auto |].
    destruct (same_thread_spec (who y) t) as [<- |]; [| lia].
    exists y. split; [now left |]. rewrite last_length, <- (next_index _ _ next) in *.
    replace i with (index y) by lia. unfold who, index. now destruct (event_of y).
  Qed.

  Lemma latest_is_last log (x : entry) : valid log -> In x log ->
    S (index x) = length (trace_in log (who x)) -> latest log (who x) = Some x.
  Proof.
    induction 1 as [| y past ok IH next]; [easy |]. cbn [trace_in latest find].
    destruct (same_thread_spec (who y) (who x)); intros [-> | older]; try easy; auto.
    rewrite last_length. apply index_in_trace in older; [lia | easy].
  Qed.

  Definition before (x y : entry) : Prop :=
    (time x < time y)%positive /\ (who x = who y -> (index x < index y)%nat).

  Lemma entries_ordered log x y : valid log -> In x log -> In y log -> x = y \/ before x y \/ before y x.
  Proof.
    induction 1 as [| z past ok IH next]; [easy |].
    assert (forall old, In old past -> before old z).
    { intros old listed. split; [now apply next |]. rewrite (next_index _ _ next). intros <-.
      now apply index_in_trace. }
    intros [-> | ?] [-> | ?]; auto.
  Qed.

  Lemma time_identifies log x y : valid log -> In x log -> In y log -> time x = time y -> x = y.
  Proof. intros ok in_x in_y same. destruct (entries_ordered log x y) as [| [[] | []]]; auto; lia. Qed.

  Lemma event_identifies log (x y : entry) : valid log -> In x log -> In y log -> event_of x = event_of y -> x = y.
  Proof.
    intros ok in_x in_y same. destruct (entries_ordered log x y) as [| [[_ order] | [_ order]]]; auto;
      unfold who, index in order; rewrite same in order; specialize (order eq_refl); lia.
  Qed.

  Lemma past_of log x : valid log -> In x log -> exists past,
    valid past /\ follows past x /\
    (forall y, In y past <-> In y log /\ (time y < time x)%positive) /\
    trace_in past (who x) = firstn (index x) (trace_in log (who x)).
  Proof.
    induction 1 as [| z past ok IH next]; [easy |]. pose proof (comes_later _ _ next) as later.
    cbn [trace_in In]. intros [-> | older].
    - exists past. split; [easy |]. split; [easy |]. split.
      + intros y. split; [auto |]. intros [[-> | ?] ?]; [lia | easy].
      + destruct (same_thread_spec (who x) (who x)); [| easy].
        now rewrite (next_index _ _ next), firstn_app, Nat.sub_diag, firstn_all, app_nil_r.
    - destruct (IH older) as (earlier & ? & ? & members & prefix).
      exists earlier. split; [easy |]. split; [easy |]. split.
      + intros y. rewrite members. split; [tauto |]. intros [[-> | ?] ?]; [| easy]. apply later in older. lia.
      + destruct (same_thread _ _); [| easy]. apply index_in_trace in older; [| easy].
        rewrite firstn_app. replace (index x - _)%nat with O by lia. now rewrite app_nil_r.
  Qed.

  (** * The execution *)

  Variable log : list entry.

  Definition entry_at (e : event) : entry :=
    match find (fun x : entry => same_event (event_of x) e) log with
    | Some x => x
    | None => Entry (Node e Other) 1 Returned None None (fun _ => None) [] []
    end.

  Definition earlier (e f : event) : Prop := (time (entry_at e) < time (entry_at f))%positive.

  Definition execution_of : execution :=
    Execution L (trace_in log)
      (fun r offset => option_map (fun w : entry => event_of w) (source_at (entry_at r) offset))
      (fun v w => is_write (entry_at v) = true /\ is_write (entry_at w) = true /\ earlier v w)
      (fun e f => is_sc (entry_at e) = true /\ is_sc (entry_at f) = true /\
                  mutually_strong (entry_at e) (entry_at f) = true /\ earlier e f)
      (fun _ _ => False).

  Local Notation G := (graph_of execution_of).
  Hypothesis log_valid : valid log.

  Lemma entry_at_event e : event_of (entry_at e) = e.
  Proof.
    unfold entry_at. destruct (find _ log) eqn:found; [| easy].
    now apply find_some in found as [_ ?%same_event_iff].
  Qed.

  Lemma who_entry_at e : who (entry_at e) = thread_of e.
  Proof. unfold who. now rewrite entry_at_event. Qed.

  Lemma entry_at_listed (x : entry) : In x log -> entry_at (event_of x) = x.
  Proof.
    intros listed. unfold entry_at. destruct (find _ log) eqn:found.
    - apply find_some in found as [? ?%same_event_iff]. now apply (event_identifies log).
    - apply find_none with (x := x) in found; [| easy]. now destruct (same_event_spec (event_of x) (event_of x)).
  Qed.

  Lemma action_listed (x : entry) : In x log -> action_at execution_of (event_of x) = Some (act x).
  Proof. now apply entry_in_trace. Qed.

  Lemma action_has_entry e a : action_at execution_of e = Some a -> In (entry_at e) log /\ act (entry_at e) = a.
  Proof.
    intros acted. destruct (trace_has_entries log (thread_of e) (index_of e)) as (x & listed & same); [easy | |].
    - apply nth_error_Some. unfold action_at in acted; cbn in acted. now rewrite acted.
    - replace e with (event_of x) in * by now destruct e.
      rewrite entry_at_listed, action_listed in * by easy. intuition congruence.
  Qed.

  Lemma happens_iff e : happens G e <-> In (entry_at e) log.
  Proof.
    unfold happens; cbn [label_of graph_of]. split.
    - destruct (action_at _ e) eqn:acted; [| easy]. now apply action_has_entry in acted.
    - intros acted%action_listed. rewrite entry_at_event in acted. now rewrite acted.
  Qed.

  Lemma node_agrees e : node_of (entry_at e) = node_in G e.
  Proof.
    unfold node_in; cbn [label_of graph_of]. destruct (action_at _ e) eqn:acted; cbn [option_map].
    - apply action_has_entry in acted as [listed <-].
      destruct (past_of log _ log_valid listed) as (past & _ & next & _).
      rewrite <- who_entry_at, <- (labelled _ _ next). rewrite <- (entry_at_event e) at 2. now destruct (node_of _).
    - unfold entry_at. destruct (find _ log) eqn:found; [| easy].
      apply find_some in found as [listed <-%same_event_iff]. now rewrite action_listed in acted.
  Qed.

  Lemma node_listed (x : entry) : In x log -> node_of x = node_in G (event_of x).
  Proof. intros listed. now rewrite <- node_agrees, entry_at_listed. Qed.

  Lemma acts_listed e : acts G e -> In (entry_at e) log.
  Proof. now intros ?%acts_happens%happens_iff. Qed.

  Lemma earlier_total e f : In (entry_at e) log -> In (entry_at f) log -> e <> f -> earlier e f \/ earlier f e.
  Proof.
    intros in_e in_f distinct. destruct (entries_ordered log _ _ log_valid in_e in_f) as [same | [[] | []]]; auto.
    destruct distinct. now rewrite <- (entry_at_event e), same, entry_at_event.
  Qed.

  Lemma po_earlier e f : po G e f -> earlier e f.
  Proof.
    intros (in_e%happens_iff & in_f%happens_iff & same & order).
    assert (who (entry_at f) = who (entry_at e)) as one_thread by now rewrite !who_entry_at.
    rewrite <- (entry_at_event e), <- (entry_at_event f) in order.
    destruct (entries_ordered log _ _ log_valid in_e in_f) as [equal | [[] | [_ reverse]]]; auto.
    - rewrite equal in order. lia.
    - apply reverse in one_thread. unfold index in one_thread. lia.
  Qed.

  Lemma active_threads_launched t : trace_in log t <> [] -> launched L t.
  Proof.
    generalize log log_valid. induction 1 as [| x past _ IH next]; [easy |]. cbn [trace_in].
    destruct (same_thread_spec (who x) t) as [<- |]; [intros _; apply next | auto].
  Qed.
End Valid.
