(** In a fair behaviour each thread either takes steps for ever, or comes to rest and has then returned
    or is blocked ([busy_or_resting]). *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Progress.
From Cuq Require Import Protocol.Finite.
Import ListNotations.

Lemma runs_app c from first middle more now :
  runs c from first middle -> runs c middle more now -> runs c from (first ++ more) now.
Proof.
  intros First. induction 1; [now rewrite app_nil_r | rewrite app_assoc; eapply runs_more; eassumption].
Qed.

Lemma runs_once c from v a next : step c from v = Some (a, next) -> runs c from (emitted a) next.
Proof. apply (runs_more c from []), runs_none. Qed.

Lemma runs_first c from actions now : runs c from actions now ->
  (actions = [] /\ now = from) \/
  exists v a next more, step c from v = Some (a, next) /\ runs c next more now /\ actions = emitted a ++ more.
Proof.
  induction 1 as [| actions now v a next _ [[-> ->] | (v' & a' & second & more & ? & ? & ->)] Step]; auto; right.
  - exists v, a, next, []. rewrite app_nil_r. auto using runs_none.
  - exists v', a', second, (more ++ emitted a). rewrite app_assoc. eauto using runs_more.
Qed.

(** * A later execution *)

Definition last_of (X : execution) (t : thread) : event := Event t (pred (length (trace X t))).

Lemma arrival_kept X Y e s g n more : trace Y (thread_of e) = trace X (thread_of e) ++ more ->
  index_of e < length (trace X (thread_of e)) -> (arrival X e s g n <-> arrival Y e s g n).
Proof.
  intros Longer Old. unfold arrival, action_at. rewrite Longer, nth_error_app1, firstn_app by assumption.
  replace (index_of e - _) with 0 by lia. now rewrite app_nil_r.
Qed.

Lemma arrival_happens X e s g n : arrival X e s g n -> index_of e < length (trace X (thread_of e)).
Proof. intros [(? & ? & ? & Action) _]. apply nth_error_Some. unfold action_at in Action. congruence. Qed.

Lemma blocked_before X Y t : launch_of Y = launch_of X -> trace Y t = trace X t ->
  (forall u, exists more, trace Y u = trace X u ++ more) -> blocked Y t -> blocked X t.
Proof.
  intros Launch Same Longer (u & (s & g & n & Arrival & Launched & Names & Absent) & Running). rewrite Same in *.
  assert (Kept : forall e s g n, arrival X e s g n -> arrival Y e s g n).
  { intros e ? ? ? Old. destruct (Longer (thread_of e)). eapply (arrival_kept X Y); eauto using arrival_happens. }
  exists u. split; [| destruct (Longer u) as [more Whole]; rewrite Whole, in_app_iff in Running; tauto].
  exists s, g, n. split; [unfold arrival, action_at in *; simpl in *; now rewrite Same in Arrival|].
  rewrite <- Launch. do 2 (split; [assumption|]). intros f Of (? & s1 & s2 & i & ? & ? & ?).
  apply (Absent f Of). split; [assumption|]. exists s1, s2, i. auto.
Qed.

(** * From some moment on *)

Definition eventually (P : nat -> Prop) : Prop := exists n, forall later, n <= later -> P later.

Lemma eventually_all L (P : thread -> nat -> Prop) : (forall t, launched L t -> ~ ~ eventually (P t)) ->
  ~ ~ eventually (fun n => forall t, launched L t -> P t n).
Proof.
  intros Each.
  assert (Listed : forall l, ~ ~ eventually (fun n => forall t, In t l -> launched L t -> P t n)).
  { induction l as [| t l IH]; intros Never; [apply Never; now exists 0|]. apply IH. intros [n Rest].
    assert (Outside : ~ launched L t).
    { intros Own%Each. apply Own. intros [m First]. apply Never. exists (n + m).
      intros later Later u [<- | ?] ?; [apply First | apply Rest]; auto; lia. }
    apply Never. exists n. intros later Later u [<- | ?] ?; [contradiction | auto]. }
  intros Never.
  apply (Listed (flat_map (fun b => map (Thread 0 b) (up_to (volume (block_dim L)))) (up_to (volume (grid_dim L))))).
  intros [n All]. apply Never. exists n. intros later Later [g b r] Launched. apply All; auto.
  destruct Launched as (Gpu & Block & Rank). simpl in *. subst g. apply in_flat_map. exists b.
  auto using in_map, in_up_to.
Qed.

Section Behaviour.
  Variables (k : kernel) (C : behaviour).
  Hypothesis is_fair : fair k C.
  Local Notation X := (so_far C).

  Lemma trace_grows t n later : n <= later -> exists more, trace (X later) t = trace (X n) t ++ more.
  Proof.
    induction 1 as [| later _ [more IH]]; [exists []; now rewrite app_nil_r|].
    destruct (goes_on _ _ is_fair t later) as [(? & ? & ? & ? & _ & _ & ->) | [_ ->]]; rewrite IH, <- ?app_assoc; eauto.
  Qed.

  Variable t : thread.
  Local Notation c := (context_of (behaviour_launch C) t).

  Definition busy : Prop := forall n, ~ ~ exists later, n <= later /\ moves C t later.

  (** The thread is in this state, with these actions behind it, on its way to some moment. *)
  Definition passes_through (actions : list action) (now : state) : Prop :=
    exists n more, runs c now more (state_at C n t) /\ actions ++ more = trace (X n) t.

  Lemma passes_start : passes_through [] (start (body k)).
  Proof. exists 0, (trace (X 0) t). split; [apply is_fair | reflexivity]. Qed.

  Lemma busy_never_stops : busy -> forall actions now, passes_through actions now ->
    ~ ~ exists v a next, step c now v = Some (a, next) /\ passes_through (actions ++ emitted a) next.
  Proof.
    intros Busy actions now (n & more & [[-> <-] | (v & a & next & rest & Step & Runs & ->)]%runs_first & Trace) Never.
    2: { apply Never. exists v, a, next. split; [assumption|]. exists n, rest. now rewrite <- app_assoc. }
    rewrite app_nil_r in Trace. subst actions. apply (Busy n). intros (later & Later & Moves).
    assert (Still : forall m, state_at C m t = state_at C n t /\ trace (X m) t = trace (X n) t -> ~ moves C t m).
    { intros m [State_ Trace] (v & a & next & more & Step & Runs & Longer). apply Never. exists v, a, next.
      rewrite <- State_, <- Trace. split; [assumption|]. exists (S m), more. now rewrite <- app_assoc. }
    apply (Still later); [clear Moves | assumption]. induction Later as [| m _ IH]; [auto|].
    destruct (goes_on _ _ is_fair t m) as [Moves | [-> ->]]; [now apply Still in IH | assumption].
  Qed.

  Definition at_rest (n : nat) : Prop :=
    (forall later, n <= later -> trace (X later) t = trace (X n) t) /\
    (resident C t -> has_returned C t n \/ blocked (X n) t).

  Theorem busy_or_resting : ~ busy -> ~ ~ eventually at_rest.
  Proof.
    intros Idle Never. apply Idle. intros n Still. apply Never. exists n.
    assert (Same : forall later, n <= later -> trace (X later) t = trace (X n) t).
    { induction 1 as [| m Later IH]; [reflexivity|].
      destruct (goes_on _ _ is_fair t m) as [Moves | [_ ->]]; [destruct Still; eauto | assumption]. }
    intros m Late. split; [intros later ?; rewrite !(Same later), (Same m) by lia; reflexivity|]. intros Resident.
    destruct (threads_get_turns _ _ is_fair t m Resident) as (later & Later & [Moves | [Returned_ | Blocked]]).
    - destruct Still. exists later. split; [lia | assumption].
    - left. unfold has_returned in *. now rewrite (Same m), <- (Same later) by lia.
    - right. revert Blocked. apply blocked_before; [| now rewrite (Same later),
        (Same m) by lia | auto using trace_grows].
      now rewrite !(proj2 (always_executes _ _ is_fair _)).
  Qed.
End Behaviour.
