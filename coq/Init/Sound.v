(** The checker for proofs of [initialised], and its soundness ([certified_initialised]). *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Init.Simulation Init.Sources Init.Watching Init.Writers.
Import ListNotations.
Local Open Scope Z_scope.

(** With no claim every value is supplied, and the shadow has nothing to show. *)
Definition certifies_init (k : kernel) (C : certificate) (why : list refutation) : bool :=
  ignores_watched k && all_refuted (supply_goals k C ++ match claims C with [] => [] | _ => shadow_goals C k end) why.

Lemma untainted c r marks e : (forall x, get marks x = 0) -> tainted c r marks e = false.
Proof.
  intros Clean. induction e; cbn [tainted]; rewrite ?Clean, ?IHe1, ?IHe2, ?IHe3; auto. now destruct (truth _).
Qed.

Lemma unmarked k X (receives : event -> Prop) t n now marks last : (forall e, ~ receives e) ->
  marked k X receives t n now marks last -> (forall x, get marks x = 0) /\ last = false.
Proof.
  intros Nobody. induction 1 as [| n now marks before v a next bad c later _ [Clean _] _ _ Bad].
  - split; [| reflexivity]. intros x. unfold get. now rewrite PositiveMap.gempty.
  - enough (forall x, get later x = 0) by auto using untainted. destruct bad; [now destruct (Nobody _ (Bad eq_refl))|].
    intros x. unfold later, marks_after. destruct (todo now) as [| [[] | | []] ?]; rewrite ?get_set, ?untainted by easy;
      try destruct (Pos.eqb _ _); auto.
Qed.

Lemma earlier_arrival X t i j s s' g n : arrival X (Event t i) s g n -> arrival X (Event t j) s' g n -> ~ (i < j)%nat.
Proof.
  intros [(what & offer & lane & (before & after & Split & Index)%nth_error_split) ->] [_ Count] Earlier.
  cbn [thread_of index_of] in *. subst i.
  rewrite Split, !firstn_app, firstn_all, Nat.sub_diag, (firstn_all2 (n := j) before), !arrivals_app in Count by lia.
  destruct (j - length before)%nat eqn:Gap; [lia|]. unfold arrivals in Count. cbn [firstn filter] in Count.
  rewrite arrives_in_own in Count. cbn [length] in Count. lia.
Qed.

Section Execution.
  Variables (k : kernel) (C : certificate) (X : execution).
  Hypothesis executed : executes X k.
  Hypothesis independent : ignores_watched k = true.
  Hypothesis supplies : Forall contradictory (supply_goals k C).
  Hypothesis shadows : claims C <> [] -> Forall contradictory (shadow_goals C k).
  Local Notation L := (launch_of X).

  Lemma marks_confined t n now marks last : launched L t -> marked k X (may_receive C X) t n now marks last ->
    existsb (tainted (context_of L t) (values now) marks) (controls now) = false /\
    (last = true -> offers_unclaimed C X (Event t (pred n))).
  Proof.
    intros Launched. destruct (claims C) eqn:Claims; [| apply shadow_sound;
      [apply executed | easy | now apply shadows]].
    intros [Clean ->]%unmarked.
    - split; [| easy]. induction (controls now); cbn [existsb]; now rewrite ?untainted.
    - intros e. unfold may_receive, claimed, claim_at. rewrite Claims.
      destruct (action_at X e) as [[]|]; auto; [now intros [] |].
      destruct (action_at X _) as [[| | ? ? [] | | | |]|]; auto. now intros [].
  Qed.

  Lemma passed_by_a_shuffle e a : action_at X e = Some a -> passes_taint k X (may_receive C X) e ->
    offers_unclaimed C X e.
  Proof.
    intros Launched%(action_launched _ _ executed) (now & marks & [_ Offers]%marks_confined); [| easy].
    destruct e. now apply Offers.
  Qed.

  Lemma never_written e p offset : covers (graph_of X) e p offset -> ~ passes_taint k X (may_receive C X) e.
  Proof.
    intros (? & ? & ? & ? & ? & ? & ? & ? & Action & _)%covering_action
      (? & ? & ? & ? & Other & _)%(passed_by_a_shuffle _ _ Action).
    congruence.
  Qed.

  Lemma reads_spread r p offset : reads (graph_of X) r -> covers (graph_of X) r p offset ->
    match source (graph_of X) r offset with
      Some w => passes_taint k X (may_receive C X) w | None => is_global p = false end ->
    may_receive C X r.
  Proof.
    intros Reads Covers.
    pose proof (reads_have_sources _ (consistent_well_formed _ (ptx_allows _ _ executed)) _ _ _ Reads Covers) as Source.
    destruct (source _ r offset) as [w|] eqn:Sourceless; [intros Hands; now destruct (never_written w p offset)|].
    apply covering_action in Covers as (s & kind & q & b & first & bytes & read & written & Action & -> & Range).
    unfold reads, kind_of in Reads. cbn [label_of graph_of] in Reads. unfold may_receive. rewrite Action in *.
    intros Private Claimed. destruct r as [t index].
    refine (watched_has_source k C (watching offset X) (watching_executes _ _ _ independent executed)
              t index s kind q b first bytes read written Action _ _ Range _ Sourceless supplies);
      [now intros -> | now intros id -> |].
    unfold claimed, holds. erewrite claim_at_eval; [exact Claimed | apply watch_argument | reflexivity ..].
  Qed.

  Lemma same_arrival g e f f' : joins X g f e -> joins X g f' e -> rank (thread_of f) = rank (thread_of f') -> f = f'.
  Proof.
    intros ([Block _] & s & s1 & n & [_ ->] & First & _) ([Block' _] & s' & s2 & n' & [_ ->] & Second & _) Rank.
    assert (Launched : forall x s n, arrival X x s g n -> gpu (thread_of x) = 0)
      by (intros x ? ? [(? & ? & ? & []%(action_launched _ _ executed)) _]; assumption).
    pose proof (Launched _ _ _ First) as Gpu. pose proof (Launched _ _ _ Second) as Gpu'.
    destruct f as [u i], f' as [u' j]. cbn [thread_of] in *.
    assert (u' = u) as -> by (destruct u, u'; cbn in *; congruence).
    pose proof (earlier_arrival _ _ _ _ _ _ _ _ First Second).
    pose proof (earlier_arrival _ _ _ _ _ _ _ _ Second First).
    f_equal. lia.
  Qed.

  Lemma group_has_collective e s mask what what' own lane :
    action_at X e = Some (Arrived s (Lanes mask what') what own lane) -> what = what'.
  Proof.
    intros Action. pose proof (proj1 (proj1 (Forall_app _ _ _) supplies)) as Thread.
    destruct (event_transition _ _ _ executed Thread _ _ Action)
      as (past & m & rest & Log%log_faithful%Forall_elt & _ & Performed).
    unfold faithful in Log. rewrite Performed in Log. now destruct Log as (? & [] & ? & ? & _ & [=] & _).
  Qed.

  Theorem suspects_spread : spreads k X (may_receive C X).
  Proof.
    split; [exact reads_spread|]. intros [t index] s g what own lane v departure giver Arrives Leaves Unsupplied.
    unfold may_receive. rewrite Leaves. subst departure giver. cbn [thread_of index_of pred] in *. rewrite Arrives.
    destruct Unsupplied as [(f & [Joins Lane] & Hands) | [-> Nobody]].
    - pose proof Joins as ([Block Warp] & _ & s' & n & _ & [(? & ? & ? & Came) _] & _).
      destruct (passed_by_a_shuffle _ _ Came Hands) as (? & mask & ? & ? & Offer & Unclaimed).
      rewrite Came in Offer. injection Offer as <- -> -> _ _.
      pose proof (group_has_collective _ _ _ _ _ _ _ Arrives) as ->.
      assert (Rank : forall u, warp_of t = warp_of u -> lane_of u = lane -> rank u = 32 * warp_of t + lane)
        by (intros u -> <-; apply rank_by_lane).
      intros Claimed. destruct (shuffle_has_source _ _ _ executed _ _ _ _ _ _ _ Arrives Leaves Claimed supplies)
        as (f' & n' & Joins' & Lane' & (? & ? & ? & Came') & _).
      rewrite <- (same_arrival _ _ f f' Joins Joins') in Came' by (rewrite !Rank; auto; [apply Joins' | apply Warp]).
      assert (s' = s) as -> by congruence. apply Unclaimed. rewrite Rank by tauto. unfold claimed, holds.
      erewrite claim_at_eval; [exact Claimed | reflexivity | | reflexivity].
      cbn [thread_of] in Block. intros [] Other; cbn; now rewrite ?Block.
    - intros Claimed. destruct
        (shuffle_has_source _ _ _ executed _ _ _ _ _ _ _ Arrives Leaves Claimed supplies) as (f & n & Source).
      apply (Nobody f). tauto.
  Qed.
End Execution.

Theorem certified_initialised k C why : certifies_init k C why = true -> initialised k.
Proof.
  intros [Independent [Supplies Shadows]%all_refuted_sound%Forall_app]%andb_prop X Executes.
  assert (Shadow : claims C <> [] -> Forall contradictory (shadow_goals C k)) by now destruct (claims C).
  exists (may_receive C X). split; [now apply suspects_spread|]. split.
  - intros w id offset. now apply never_written.
  - intros t n now marks last Launched Marked. now apply (marks_confined k C X) in Marked.
Qed.
