(** Each event of an execution has a description, and a goal about two descriptions rules out a
    situation for any two events that fit them ([pair_goal_sound]). *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Proof.Arrangements.
Import ListNotations.
Local Open Scope positive_scope.
Local Open Scope Z_scope.

Lemma pairs_of_complete {A} (l : list A) a b :
  In a l -> In b l -> In (a, b) (pairs_of l) \/ In (b, a) (pairs_of l).
Proof.
  induction l as [| x l IH]; [contradiction|]. cbn [pairs_of]. rewrite !in_app_iff. intros InA InB.
  destruct InA as [-> | InA]; [left; left; now apply in_map|].
  destruct InB as [-> | InB]; [right; left; apply in_map; now right | tauto].
Qed.

Lemma constants_of_sound c v e : forall l, constants_of e = Some l -> In (eval c v e) l.
Proof.
  induction e as [| | | | | | | test _ a IHa b IHb |]; try discriminate; simpl; intros l.
  - intros [= <-]. now left.
  - destruct (constants_of a), (constants_of b); try discriminate. intros [= <-].
    rewrite in_app_iff. destruct (truth _); auto.
Qed.

Lemma not_all_sound c v claims : ~ holds c v (not_all claims) -> Forall (holds c v) claims.
Proof.
  unfold not_all. intros Fails.
  enough (Open : Forall (holds c v) (filter (fun claim => negb (is_constant 1 claim)) claims)).
  - rewrite Forall_forall in *. intros claim Found. destruct (is_constant 1 claim) eqn:Trivial.
    + now rewrite (is_constant_eq _ _ Trivial).
    + apply Open, filter_In. now rewrite Trivial.
  - destruct (filter _ claims) as [| first rest]; [constructor|]. destruct (existsb _ _); [now destruct Fails|].
    apply holds_conjunction. rewrite holds_negation in Fails. unfold holds in *. lia.
Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.

  Local Notation L := (launch_of X).

  Variable V : view.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

  Local Notation log_of := (log_of k X).
  Local Notation ghosts_of := (ghosts_of X V).

  (** * Described transitions *)

  (** After [past], thread [t] did [m], which [d] describes under [v]. *)
  Record described_at (t : thread) (past : list transition) (m : transition) (d : description) (v : valuation)
      : Prop := {
    is_step : In d (steps (description_of k V));
    is_described :> describes (context_of L t) (update_of V) d v past m;
    is_faithful : faithful (context_of L t) m;
    is_recalled : records_last_loads X V t (ghosts_of t past)
  }.

  Lemma is_described_at t past m rest :
    launched L t -> log_of t (past ++ m :: rest) -> exists d v, described_at t past m d v.
  Proof.
    intros Launched Log. destruct (proj2 (log_described _ _ executed _ thread_goals_hold _ _ Launched Log) _ _ _
      eq_refl) as (d & v & Step & Describes).
    exists d, v. split; eauto using log_records_last_loads. eapply transition_action; eassumption.
  Qed.

  Lemma described_term t past m d v e term : described_at t past m d v -> term_of (earlier d) e = Some term ->
    eval (context_of L t) v term = eval (context_of L t) (get (on_entry m)) e.
  Proof. intros [_ [_ _ Terms _] _ _]. eapply term_of_eval, Terms. Qed.

  (** * Two threads *)

  Variables t u : thread.

  Lemma equal_holds v w a b :
    jointly L t u v w (equal a b) <-> eval (context_of L t) v a = eval (context_of L u) w b.
  Proof.
    assert (Plain : jointly L t u v w (Binary OEq (of_second b) (of_first a)) <->
                    eval (context_of L t) v a = eval (context_of L u) w b).
    { unfold jointly. rewrite holds_eq, of_first_eval, of_second_eval. now split. }
    unfold equal. pose proof (constants_of_sound (context_of L t) v a) as A.
    pose proof (constants_of_sound (context_of L u) w b) as B.
    destruct (constants_of a) as [xs|]; [| exact Plain]. specialize (A _ eq_refl).
    destruct (constants_of b) as [ys|]; [specialize (B _ eq_refl) | now destruct xs as [| ? []]].
    assert (Listed : jointly L t u v w (if existsb (fun x => existsb (Z.eqb x) ys) xs
      then Binary OEq (of_second b) (of_first a) else Const 0)
                     <-> eval (context_of L t) v a = eval (context_of L u) w b).
    { destruct (existsb _ xs) eqn:Common; [exact Plain|]. split; [now intros [] | intros Equal].
      apply not_true_iff_false in Common. destruct Common. apply existsb_exists. eexists. split; [exact A|].
      apply existsb_exists. eexists. split; [exact B | now apply Z.eqb_eq]. }
    destruct xs as [| x []], ys as [| y []]; try exact Listed.
    destruct A as [<- | []], B as [<- | []]. unfold jointly, holds. simpl. now rewrite b2z_nonzero, Z.eqb_eq.
  Qed.

  Section Ghost.
    Variables (v w : valuation) (a b : terms) (r r' : registers) (ghost ghost' : positive -> Z).
    Hypothesis first_right : denotes (context_of L t) v a (store_of r ghost).
    Hypothesis second_right : denotes (context_of L u) w b (store_of r' ghost').

    Lemma equal_ghost_supposed g :
      ghost g = ghost' g -> jointly L t u v w (if_known 1 equal (ghost_term g a) (ghost_term g b)).
    Proof.
      intros Equal. destruct (ghost_term g a) eqn:A, (ghost_term g b) eqn:B; try discriminate.
      apply equal_holds. now rewrite (first_right _ _ A), (second_right _ _ B).
    Qed.

    Lemma equal_ghost_shown g :
      jointly L t u v w (if_known 0 equal (ghost_term g a) (ghost_term g b)) -> ghost g = ghost' g.
    Proof.
      destruct (ghost_term g a) eqn:A, (ghost_term g b) eqn:B; try now intros [].
      simpl. now rewrite equal_holds, (first_right _ _ A), (second_right _ _ B).
    Qed.

    Lemma equal_loads_hold :
      records_last_loads X V t ghost -> records_last_loads X V u ghost' ->
        Forall (jointly L t u v w) (equal_loads V a b).
    Proof.
      intros First Second. unfold equal_loads. rewrite Forall_map, Forall_forall.
      intros [s entry] [load Stable]%in_lookup.
      rewrite Stable. set (agrees := Binary OEither (negation (if_known _ _ _ _)) _).
      assert (Agrees : place_for t (loads_from load) = place_for u (loads_from load) \/ block t = block u ->
        jointly L t u v w agrees).
      { intros Place. apply holds_either.
        destruct (Z.eq_dec (ghost (last_offset s)) (ghost' (last_offset s))) as [Same | Other].
        - right. apply equal_ghost_supposed.
          destruct (First _ _ Stable) as [[] | (x & ? & A)], (Second _ _ Stable) as [[] | (y & ? & B)]; try lia.
          replace y with x in B by lia. eapply loads_agree; eassumption.
        - left. apply holds_negation. now intros Same%equal_ghost_shown. }
      destruct load as [[] ? ?]; [now apply Agrees; left | ..]; apply holds_either;
        (destruct (Z.eq_dec (block t) (block u)) as [| Blocks]; [right; apply Agrees; auto | left]);
        exact (Forall_inv (in_two_blocks_holds _ _ (launch_admitted _ _ executed) _ _ Blocks v w)).
    Qed.
  End Ghost.

  Variable setting : list expr.
  Hypothesis situated : true_of_pair L t u setting.

  Lemma first_facts past m a v w :
    described_at t past m a v -> Forall (jointly L t u v w) (map of_first (facts (later a))).
  Proof.
    intros [_ [_ Facts _ _] _ _]. rewrite Forall_map. revert Facts. apply Forall_impl.
    intros e. unfold jointly, holds. now rewrite of_first_eval.
  Qed.

  Theorem pair_goal_sound supposed past m a v past' m' b w :
    Forall contradictory (pair_goal V setting supposed a b) -> described_at t past m a v ->
      described_at u past' m' b w ->
    ~ Forall (jointly L t u v w) supposed.
  Proof.
    unfold pair_goal. intros Goal First Second Supposed. destruct (existsb _ supposed) eqn:Trivial.
    - apply existsb_exists in Trivial as (e & Found & ->%is_constant_eq). rewrite Forall_forall in Supposed.
      now apply (Supposed _ Found).
    - apply (Forall_inv Goal (context_of L t) (joint (context_of L u) v w)). rewrite !Forall_app.
      repeat split; [assumption | | | eapply first_facts, First | | apply situated].
      + eapply equal_loads_hold; [apply First | apply Second | apply First | apply Second].
      + eapply (arranged_loads_hold k); [assumption.. | apply First | apply Second | apply First | apply Second].
      + destruct Second as [_ [_ Facts _ _] _ _]. rewrite Forall_map. revert Facts. apply Forall_impl.
        intros e. unfold holds. now rewrite of_second_eval.
  Qed.

  Definition slots_agree (past past' : list transition) : Prop :=
    forall i, In i (slots V) -> ghosts_of t past (slot i) = ghosts_of u past' (slot i).

  Corollary in_one_phase_sound supposed past m a v past' m' b w :
    Forall contradictory (in_one_phase V setting supposed a b) -> described_at t past m a v ->
      described_at u past' m' b w ->
    slots_agree past past' -> ~ Forall (jointly L t u v w) supposed.
  Proof.
    intros Goal First Second Agree Supposed.
    apply (pair_goal_sound _ _ _ _ _ _ _ _ _ Goal First Second), Forall_app.
    split; [| assumption]. unfold equal_slots. rewrite Forall_map, Forall_forall. intros i Slot.
    eapply equal_ghost_supposed; [apply First | apply Second | now apply Agree].
  Qed.
End Execution.
