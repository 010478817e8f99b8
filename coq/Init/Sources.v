(** The lane that a shuffle names comes to it, at the same site ([shuffle_has_source]). *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Init.Partners.
Import ListNotations.
Local Open Scope Z_scope.

Lemma rank_by_lane t : rank t = 32 * warp_of t + lane_of t.
Proof. now apply Z.div_mod. Qed.

Section Shuffle.
  Variables (k : kernel) (C : certificate) (X : execution).
  Hypothesis executed : executes X k.
  Local Notation L := (launch_of X).

  Variables (t : thread) (index : nat) (s : site) (g : group) (own lane received : Z).
  Hypothesis arriving : action_at X (Event t index) = Some (Arrived s g CShuffle own lane).
  Hypothesis leaving : action_at X (Event t (S index)) = Some (Left received).
  Hypothesis supplied : claimed C L t s (32 * warp_of t + lane).

  Let launched_receiver : launched L t := action_launched _ _ executed _ _ arriving.
  Let admitted := launch_admitted _ _ executed.

  Definition has_source : Prop :=
    exists f n, joins X g f (Event t index) /\ lane_of (thread_of f) = lane /\ arrival X f s g n.

  Lemma the_shuffle V : Forall contradictory (thread_goals k V (description_of k V)) ->
    exists past m next d v x mask offer from,
      begins k X t ((past ++ [m]) ++ [next]) /\ length past = index /\ performed m = Arrived s g CShuffle own lane /\
      described_at k X V t past m d v /\ statement d = Meet s x mask CShuffle offer from /\
      g = group_of (context_of L t) (on_entry m) mask CShuffle /\ lane = eval (context_of L t) (get (on_entry m)) from.
  Proof.
    intros Thread. destruct (event_transition _ _ _ executed Thread _ _ leaving)
      as (before & next & rest & Log & [= Index] & _).
    apply begins_all, begins_with in Log. cbn [thread_of] in Log.
    destruct before as [| m past _] using rev_ind; [discriminate|]. rewrite last_length in Index.
    injection Index as Index.
    pose proof (begins_app _ _ _ _ _ Log) as Begins.
    destruct (last_action _ _ _ executed Thread _ _ _ launched_receiver Begins) as [Performed _].
    rewrite <- Index, arriving in Performed. injection Performed as Performed.
    destruct (last_described _ _ _ executed Thread _ _ _ launched_receiver Begins) as (d & v & Seen).
    pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Faithful. unfold faithful in Faithful.
    rewrite <- Performed in Faithful.
    destruct Faithful as (x & mask & offer & from & Doing & Group & _ & From).
    exists past, m, next, d, v, x, mask, offer, from. rewrite (same_statement _ _ _ _ _ _ Seen). auto 8.
  Qed.

  Lemma partner_takes_part V anywhere u :
    Forall contradictory (thread_goals k V (description_of k V)) ->
    Forall contradictory (warp_goals C V (steps (description_of k V)) anywhere) ->
    partners X anywhere t u -> warp_of t = warp_of u -> names g t u -> lane_of u = lane -> has_source.
  Proof.
    intros Thread [Phases Leaving]%Forall_app [_ Launched Block There Back] Warp Names Lane.
    assert (Partners : partners X (alike warp_term :: anywhere) t u).
    { split; auto; constructor; auto; apply alike_holds; unfold warp_term; cbn [eval];
        now rewrite !(rank_term_eval k _ admitted). }
    destruct (the_shuffle V Thread)
      as (past & m & next & d & v & x & mask & offer & from & Passed & Index & Performed & Seen & Doing & _ & From).
    pose proof (begins_app _ _ _ _ _ Passed) as Begins.
    pose proof (membership _ _ _ _ _ executed Thread Phases _ _ _ _ _ _ _ _ _ Partners Begins Performed) as Member.
    destruct (at_boundary V m) eqn:Boundary; [| destruct Member; now destruct g].
    assert (Common : In d (filter shuffles (boundary_steps V (steps (description_of k V))))).
    { apply filter_In. split; [eauto using described_boundary | unfold shuffles; now rewrite Doing]. }
    destruct (filter shuffles _) as [| one more]; [easy|].
    destruct (partner_came _ _ _ _ _ executed Thread Phases _ _ Partners _ _ _ _ (count V past) Leaving Passed)
      as (past' & m' & d' & w & Begins' & Seen' & [[Boundary' Count] | (Count & early & Early & Gone)]).
    - rewrite count_app, count_cons, Boundary. lia.
    - exists (Event u (length past')). eexists. rewrite <- Index. split; [| split; [assumption|]].
      + eapply (boundaries_meet _ _ _ _ _ executed Thread Phases t u past m past' m'); eauto.
      + destruct (agreement _ _ _ _ _ executed Thread Phases t u past past') as [_ Slots]; eauto using begins_app.
        destruct (next_boundary_agrees _ _ _ _ _ executed Thread Phases t u past m past' m') as [Same _]; auto.
        unfold meeting_of in Same. rewrite Performed in Same. destruct (performed m') eqn:Performed'; try discriminate.
        injection Same as <- <-. eapply last_arrival; eassumption.
    - exfalso. apply (Forall_each _ _ _ _ Early) in Common.
      apply (pair_goal_sound _ _ executed _ Thread _ _ _ (placed _ _ _ _ Partners) _ _ _ _ _ _ _ _ _ Common Seen Seen').
      constructor; [apply Gone|].
      constructor; [apply (phases_behind_holds _ _ _ _ _ _ _ _ _ _ _ _ _ _ Seen Seen'), b2z_nonzero, Z.leb_le; lia|].
      unfold needs_source. rewrite Doing. destruct (term_of _ from) eqn:Term; repeat constructor.
      + apply holds_eq. rewrite of_first_eval, of_second_eval, (described_term _ _ _ _ _ _ _ _ _ _ Seen Term), <- From.
        unfold lane_term. cbn [eval]. now rewrite (rank_term_eval k _ admitted).
      + unfold jointly, holds. rewrite of_first_eval. apply claim_holds.
        now rewrite (rank_of_lane_eval k), (described_term _ _ _ _ _ _ _ _ _ _ Seen Term), <- From.
  Qed.

  Theorem shuffle_has_source : Forall contradictory (supply_goals k C) -> has_source.
  Proof.
    unfold supply_goals. rewrite !Forall_app. intros (Alone & _ & Goal & _ & Pairs).
    destruct (the_shuffle _ Alone)
      as (past & m & next & d & v & x & mask & offer & from & _ & _ & _ & Seen & Doing & Group & From).
    apply (Forall_each _ _ _ d) in Goal; [| apply Seen]. unfold source_goal in Goal. rewrite Doing in Goal.
    destruct mask as [mask|]; [| now apply not_impossible in Goal].
    destruct (term_of _ mask) as [lanes|] eqn:Mask; [| now apply not_impossible in Goal].
    destruct (term_of _ from) as [l|] eqn:Term; [| now apply not_impossible in Goal].
    apply (described_term _ _ _ _ _ _ _ _ _ _ Seen) in Mask, Term. rewrite <- From in Term.
    match type of Goal with Forall _ [negation ?named :: _] => assert (Named : holds (context_of L t) v named) end.
    { intros Fails. apply (Forall_inv Goal (context_of L t) v). constructor; [now apply holds_negation|].
      constructor; [apply claim_holds; now rewrite (rank_of_lane_eval k), Term|].
      apply Forall_app. split; [apply Seen | now apply one_thread_holds]. }
    rewrite holds_conjunction, !Forall_cons_iff, holds_le, !holds_lt, has_lane_holds,
      (rank_of_lane_eval k), Term, Mask in Named
      by assumption.
    destruct Named as (Low & High & Named & Exists & _). cbn [eval] in Low, High.
    pose (u := Thread 0 (block t) (32 * warp_of t + lane)).
    assert (warp_of u = warp_of t /\ lane_of u = lane) as [Warp Lane].
    { pose proof (rank_by_lane u) as Rank. pose proof (Z.mod_pos_bound (rank u) 32) as Range. fold (lane_of u) in Range.
      change (rank u) with (32 * warp_of t + lane) in Rank. lia. }
    assert (Names : names g t u) by (rewrite Group; repeat split; congruence).
    destruct (thread_eq_dec t u) as [Same | Different].
    - rewrite <- Same in *. assert (exists n, arrival X (Event t index) s g n) as [n Arrival] by (eexists; split;
        eauto).
      exists (Event t index), n. split; [split|]; eauto 7.
    - rewrite (proj2 (existsb_exists _ _)) in Pairs by (exists d; split; [apply Seen | unfold shuffles;
        now rewrite Doing]).
      destruct (plan_serves _ _ _ _ t u executed Pairs) as (V & setting & Partners & Thread & Goals); auto.
      + pose proof launched_receiver as (_ & Block & Rank & _). apply (Z.div_pos _ 32) in Rank; [| lia].
        repeat split; try apply Block; [unfold u, warp_of; cbn [rank]; lia | exact Exists].
      + eapply partner_takes_part; eauto.
  Qed.
End Shuffle.
