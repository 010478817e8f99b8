(** If every loop ends or waits, a fair behaviour comes to a standstill: each thread has returned, is blocked,
    or keeps failing to find what it polls for, though it has seen every change to memory ([comes_to_standstill]). *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Progress.Fairness Progress.Polls.
Import ListNotations.

Section Standstill.
  Variables (P : polling) (margin : nat) (X : execution).

  Definition changes_memory (w : event) : Prop := changes_nothing P (act X w) = false.

  (** [r] overlooks no change to memory. *)
  Definition is_current (r : event) : Prop := forall w, changes_memory w -> ~ fr (graph_of X) r w.

  (** [e] is a failed poll. From [margin] actions before it onwards, its thread is current and has no effect. *)
  Definition spins_at (e : event) : Prop :=
    let t := thread_of e in
    (exists past a rest, trace X t = past ++ a :: rest /\ length past = index_of e /\
       fails P (context_of (launch_of X) t) past a = true) /\
    forall i a, action_at X (Event t i) = Some a -> index_of e <= i + margin -> is_effect P a = false /\
      is_current (Event t i).

  Definition spins (t : thread) : Prop := exists i, spins_at (Event t i).

  Definition stands_still (t : thread) : Prop := In Returned (trace X t) \/ blocked X t \/ spins t.
End Standstill.

Lemma shorter_prefix {A} (a b c d : list A) : a ++ b = c ++ d -> length a <= length c -> exists more, c = a ++ more.
Proof.
  intros (more & [[-> _] | [-> _]])%app_eq_app Shorter; [| eauto]. rewrite app_length in Shorter.
  destruct more; [exists []; now rewrite !app_nil_r | simpl in Shorter; lia].
Qed.

Section Behaviour.
  Variables (k : kernel) (C : behaviour) (P : polling) (followed : list key) (hints : list loop_hint).
  Local Notation X := (so_far C).
  Local Notation L := (behaviour_launch C).

  Hypothesis is_fair : fair k C.
  Hypothesis all_loops : loops_in (body k) <= length hints.
  Hypothesis each_loop : forallb ends_or_waits hints = true.
  Hypothesis invariants_hold : forall t, launched L t ->
    Forall (refuted (context_of L t)) (goals (describe (count_polls P) (body k) followed hints)).

  Section Thread.
    Variable t : thread.
    Local Notation c := (context_of L t).

    Definition idle_from (position : nat) : Prop :=
      forall n past a rest, trace (X n) t = past ++ a :: rest -> position <= length past -> is_effect P a = false.

    Definition fails_beyond (position n : nat) : Prop :=
      exists past a rest, trace (X n) t = past ++ a :: rest /\ position <= length past /\ fails P c past a = true.

    Definition endless : Prop := forall position, ~ ~ eventually (fails_beyond position).

    Lemma earlier_in_trace n m past rest : trace (X m) t = past ++ rest -> length (trace (X n) t) <= length past ->
      exists more, past = trace (X n) t ++ more.
    Proof.
      intros Trace. destruct (trace_grows k C is_fair t n (n + m)) as [one First]; [lia|].
      destruct (trace_grows k C is_fair t m (n + m)) as [two Second]; [lia|].
      rewrite First, Trace, <- app_assoc in Second. now apply (shorter_prefix _ _ _ _ Second).
    Qed.

    Lemma few_effects bound : (forall n, effects_in P [] (trace (X n) t) <= bound)%Z -> ~ ~ exists position,
      idle_from position.
    Proof.
      unfold effects_in. set (test := fun _ => _). intros Bound Never.
      enough (Many : forall count, ~ ~ exists n, (Z.of_nat count <= how_many test [] (trace (X n) t))%Z)
        by (apply (Many (S (Z.to_nat bound))); intros [n ?]; specialize (Bound n); lia).
      induction count as [| count IH]; intros Fewer; [apply Fewer; exists 0; apply how_many_range|].
      apply IH. intros [n Enough]. apply Never. exists (length (trace (X n) t)). intros m past a rest Trace Later.
      apply not_true_is_false. intros Effect. apply Fewer. exists m.
      destruct (earlier_in_trace _ _ _ _ Trace Later) as [more ->]. rewrite Trace, !how_many_app. cbn [how_many app].
      unfold test at 3. rewrite Effect.
      generalize (how_many_range test more (trace (X n) t)),
        (how_many_range test rest ((trace (X n) t ++ more) ++ [a])).
      cbn [Z.b2z]. lia.
    Qed.

    Lemma busy_waits : launched L t -> busy C t -> ~ ~ (endless /\ exists position, idle_from position).
    Proof.
      intros Launched Busy Never.
      apply (some_loop_is_endless c _ _ (busy_never_stops k C is_fair t Busy) _ _ _ (passes_start k C is_fair t)
        (invariants_hold t Launched) all_loops), Forall_forall.
      intros hint Shape%(proj1 (forallb_forall _ _) each_loop) [bound Waits]%endless_loop_waits; [| assumption].
      apply (few_effects bound).
      - intros n. apply Z.nlt_ge. intros Above. apply (Waits (length (trace (X n) t))).
        intros (actions & now & (m & more & _ & Trace) & Many & Below).
        pose proof (how_many_range (fails P c) actions []).
        destruct (earlier_in_trace n _ _ _ (eq_sym Trace)) as [rest ->]; [lia|]. unfold effects_in in *.
        rewrite how_many_app in Below. generalize (how_many_range (fun _ => is_effect P) rest ([] ++ trace (X n) t)).
        lia.
      - intros Quiet. apply Never. split; [| assumption]. intros position Short. apply (Waits position).
        intros (actions & now & (m & more & _ & Trace) & (past & a & rest & -> & ?)%a_late_one & _). apply Short.
        exists m.
        intros later [further Longer]%(trace_grows k C is_fair t). exists past, a, (rest ++ more ++ further).
        now rewrite Longer, <- Trace, <- !app_assoc.
    Qed.

    Definition has_settled (n : nat) : Prop :=
      (forall later, n <= later -> at_rest C t later) \/ endless /\ idle_from (length (trace (X n) t)).

    Lemma settles : launched L t -> ~ ~ eventually has_settled.
    Proof.
      intros Launched Never. apply (busy_or_resting k C is_fair t).
      - intros Busy. apply (busy_waits Launched Busy). intros (Endless & position & Idle).
        apply (Endless position). intros [n Long]. apply Never. exists n.
        intros later (? & ? & ? & Whole & ? & _)%Long. right.
        split; [assumption|]. intros m past a rest Trace Beyond. apply (Idle m past a rest Trace).
        rewrite Whole, app_length in Beyond. lia.
      - intros [n Rests]. apply Never. exists n. intros later Later. left. intros. apply Rests. lia.
    Qed.

    Lemma changes_are_early n m i : has_settled n -> n <= m -> changes_memory P (X m) (Event t i) ->
      i < length (trace (X n) t).
    Proof.
      unfold changes_memory, act, action_at. cbn [thread_of index_of]. intros Settled Later.
      destruct (nth_error _ i) as [a|] eqn:Action; [intros Changes | discriminate].
      destruct Settled as [Rests | [_ Idle]].
      - rewrite <- (proj1 (Rests n (le_n n)) m Later). apply nth_error_Some. congruence.
      - apply nth_error_split in Action as (past & rest & Trace & <-). apply Nat.nle_gt.
        intros Idle_%(Idle _ _ _ _ Trace).
        unfold is_effect in Idle_. rewrite Changes, andb_false_r in Idle_. now destruct a.
    Qed.
  End Thread.

  Theorem comes_to_standstill margin : ~ ~ exists n, forall t, resident C t -> stands_still P margin (X n) t.
  Proof.
    intros Never. apply (eventually_all L has_settled settles). intros [n Settled]. specialize (Settled n (le_n n)).
    destruct (writes_get_seen _ _ is_fair n) as [seen Seen].
    pose (far t := length (trace (X n) t) + length (trace (X seen) t) + margin).
    apply (eventually_all L (fun t m => at_rest C t m \/ idle_from t (length (trace (X n) t)) /\
      fails_beyond t (far t) m)).
    { intros t [Rests | [Endless Idle]]%Settled Not; [apply Not; exists n; auto|].
      apply (Endless (far t)). intros [m Long]. apply Not. exists m. auto. }
    intros [m Final]. apply Never. exists (n + seen + m). intros t Resident.
    destruct (Final (n + seen + m) ltac:(lia) t (proj1 Resident))
      as [[_ [?|?]%(fun H => H Resident)] | (Idle & past & poll & rest & Trace & Far & Fails)];
      [now left | right; now left | right; right].
    exists (length past). unfold far in Far. split; [rewrite (proj2 (always_executes _ _ is_fair _)); eauto 6|].
    intros i a (before_ & after_ & Split & Index)%nth_error_split Recent. simpl in Recent, Split, Index.
    split; [apply (Idle _ _ _ _ Split); lia|].
    intros [u j] Changes. apply Seen; [lia | | rewrite Finite.happens_index; simpl; lia].
    apply Finite.happens_index. apply (changes_are_early u n (n + seen + m)); [| lia | assumption].
    apply Settled, (only_residents _ _ is_fair u (n + seen + m)). intros Empty.
    unfold changes_memory, act, action_at in Changes. simpl in Changes. rewrite Empty in Changes. now destruct j.
  Qed.
End Behaviour.
