(** An access comes before those that a partner makes after more boundaries ([boundaries_order]). *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Proof.Agreement.
Import ListNotations.
Local Open Scope Z_scope.

Lemma access_not_boundary V s : access_of s <> None -> is_boundary V s = false.
Proof. now destruct s. Qed.

Lemma stays_unsettled V c past m quiet : is_exposed V (doing m) = false -> count V (m :: quiet) = 0%nat ->
  ghosts c (update_of V) (past ++ m :: quiet) unsettled = 1.
Proof.
  intros Relies. induction quiet as [| a quiet IH] using rev_ind.
  - rewrite count_cons, ghosts_last. unfold advance, at_boundary. simpl. rewrite Relies.
    now destruct (is_boundary V (doing m)).
  - rewrite app_comm_cons, count_app, (count_cons V a), app_assoc, ghosts_last. unfold advance, at_boundary.
    cbn [update_of unsettled].
    destruct (is_boundary V (doing a)); [lia|]. intros Quiet.
    destruct (is_exposed V (doing a)); [apply IH; lia | reflexivity].
Qed.

Section Passing.
  Variables (k : kernel) (X : execution) (V : view) (setting : list expr) (counted : collective -> bool).
  Local Notation L := (launch_of X).
  Local Notation ds := (steps (description_of k V)).

  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).
  Hypothesis phase_goals_hold : Forall contradictory (phase_goals V ds setting counted).

  Let action_of := last_action k X V executed thread_goals_hold.
  Let described_at_of := last_described k X V executed thread_goals_hold.
  Let member := membership k X V setting counted executed thread_goals_hold phase_goals_hold.

  Lemma in_program_order t past m between m' : launched L t -> begins k X t ((past ++ m :: between) ++ [m']) ->
    po (graph_of X) (Event t (length past)) (Event t (length (past ++ m :: between))).
  Proof.
    intros Launched Begins. unfold po, happens. cbn [label_of graph_of].
    rewrite (proj1 (action_of _ _ _ Launched Begins)). apply begins_app, begins_with in Begins.
    rewrite (proj1 (action_of _ _ _ Launched Begins)). repeat split; try discriminate. simpl.
    rewrite app_length. simpl. lia.
  Qed.

  Lemma followed_by t past m next : launched L t -> begins k X t (past ++ [m; next]) ->
    (is_arrival (performed m) = true -> exists v, performed next = Left v) /\ performed m <> Returned.
  Proof.
    intros Launched [rest Log]. destruct (threads_run _ _ executed t) as [now Runs].
    apply (runs_adjacent _ _ _ _ Runs (map performed past) _ _ (map performed rest)).
    rewrite <- (proj1 (log_described _ _ executed _ thread_goals_hold _ _ Launched Log)), <- app_assoc.
    apply map_app.
  Qed.

  (** If [u] gets past a boundary that [t] never reaches, then [t] has returned. *)
  Lemma passed_alone t u log past m next :
    partners X setting u t -> log_of k X t log -> begins k X u (past ++ [m; next]) -> at_boundary V m = true ->
    count V log = count V past -> In Returned (map performed log).
  Proof.
    intros Partners Log Begins Boundary Count. pose proof Partners as [Launched Launched' _ _ _].
    pose proof (begins_with _ _ _ _ _ _ Begins) as AtTick.
    destruct (described_at_of _ _ _ Launched AtTick) as (d & v & Seen).
    destruct (boundary_arrives _ _ _ (is_faithful _ _ _ _ _ _ _ _ Seen) Boundary)
      as (s & _ & mask & what & _ & _ & offer & lane & _ & Performed).
    set (g := group_of _ _ _ _) in Performed. pose proof (member _ _ _ _ _ _ _ _ _ Partners AtTick Performed) as Member.
    rewrite Boundary in Member. destruct Member as (Counted & Names & Names').
    destruct (proj1 (followed_by _ _ _ _ Launched Begins)) as [received Leaves]; [now rewrite Performed|].
    destruct (action_of _ _ _ Launched AtTick) as [Action Earlier]. rewrite Performed in Action.
    change [m; next] with ([m] ++ [next]) in Begins. rewrite app_assoc in Begins.
    destruct (action_of _ _ _ Launched Begins) as [Next _]. rewrite Leaves, app_length, Nat.add_1_r in Next.
    pose proof (proj1 (log_described _ _ executed _ thread_goals_hold _ _ Launched' Log)) as Trace.
    rewrite Trace.
    destruct (proj1 (meetings_completed _ _ executed _ _ _ _ _ _ _ Action Next) t Launched' Names)
      as [(f & Thread & _ & s1 & s2 & n & [_ Own] & [(what' & offer' & lane' & Came) Other] & _) |];
        [exfalso | assumption].
    simpl in Own. rewrite Earlier in Own. unfold action_at in Came. rewrite Thread in *.
    apply nth_error_split in Came as (before & later & Split & Index).
    rewrite <- Index, Split, firstn_app, firstn_all, Nat.sub_diag, app_nil_r in Other.
    rewrite (arrivals_agree _ _ _ _ _ executed thread_goals_hold phase_goals_hold u t g past log) in Own;
      eauto using begins_all, begins_app.
    rewrite Trace, Split, arrivals_app in Own. unfold arrivals at 2 in Own. cbn [filter] in Own.
    rewrite arrives_in_own in Own. simpl in Own. lia.
  Qed.
End Passing.

Section Ordering.
  Variables (k : kernel) (X : execution) (V : view) (setting : list expr).
  Local Notation L := (launch_of X).
  Local Notation ds := (steps (description_of k V)).

  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).
  Hypothesis phase_goals_hold : Forall contradictory (phase_goals V ds setting is_sync).

  Let described_at_of := last_described k X V executed thread_goals_hold.
  Let in_order := in_program_order k X V executed thread_goals_hold.

  (** What [t] does before a boundary comes before what its partner does after as many. *)
  Theorem boundary_between t u past m between boundary past' m' :
    partners X setting t u -> begins k X t ((past ++ m :: between) ++ [boundary]) -> begins k X u (past' ++ [m']) ->
    at_boundary V boundary = true -> (count V (past ++ m :: between) < count V past')%nat ->
    base_cause (graph_of X) (Event t (length past)) (Event u (length past')).
  Proof.
    intros Partners Begins Begins' Boundary (before' & boundary' & between' & -> & Boundary' & Count')%nth_boundary.
    pose proof Partners as [Launched Launched' _ _ _].
    destruct (described_at_of _ _ _ Launched Begins) as (d & v & Seen).
    destruct (boundary_arrives _ _ _ (is_faithful _ _ _ _ _ _ _ _ Seen) Boundary)
      as (s & _ & mask & what & _ & _ & offer & lane & _ & Performed).
    eapply (boundaries_meet _ _ _ _ _ executed thread_goals_hold phase_goals_hold t u _
      boundary before' boundary') in Performed
      as (Counted & Joined & Joins); eauto using begins_with, begins_app.
    eapply t_trans; [apply t_step; left; eapply in_order; eassumption|].
    eapply t_trans; [| apply t_step; left; eapply in_order; eassumption].
    apply t_step. do 3 right. eexists. split; [| split; eassumption].
    destruct mask; [now destruct what | exact I].
  Qed.

  Hypothesis return_goals_hold : Forall contradictory (return_goals V ds setting).

  Lemma no_early_return t u past m past' m' :
    partners X setting t u -> begins k X t (past ++ [m]) -> begins k X u (past' ++ [m']) -> performed m = Returned ->
    at_boundary V m' = true -> count V past = count V past' -> ghosts_of X V t past unsettled <> 1.
  Proof.
    intros Partners Begins Begins' Performed Boundary Count Unsettled.
    destruct (described_at_of _ _ _ (first_launched _ _ _ _ Partners) Begins) as (a & v & First).
    destruct (described_at_of _ _ _ (second_launched _ _ _ _ Partners) Begins') as (b & w & Second).
    pose proof (is_faithful _ _ _ _ _ _ _ _ First) as Doing. unfold faithful in Doing. rewrite Performed in Doing.
    pose proof (Forall_each _ _ _ _ return_goals_hold (is_step _ _ _ _ _ _ _ _ First)) as Goal.
    cbv beta in Goal.
    rewrite (same_statement _ _ _ _ _ _ First), Doing in Goal.
    apply (Forall_each _ _ _ b) in Goal; [| eauto using described_boundary].
    apply (in_one_phase_sound _ _ executed _ thread_goals_hold _ _ _ (placed _ _ _ _ Partners) _ _ _ _ _ _ _ _ _
      Goal First Second).
    - eapply (agreement _ _ _ _ _ executed thread_goals_hold phase_goals_hold); eauto using begins_app.
    - repeat constructor. destruct (ghost_term unsettled _) eqn:Term; [| discriminate]. unfold jointly, holds.
      rewrite of_first_eval, (earlier_right _ _ _ _ _ _ First _ _ Term). unfold ghosts_of in Unsettled. simpl.
      lia.
  Qed.

  (** A thread with an access that is not exposed goes on to the boundary that its partner has passed. *)
  Lemma reaches_boundary t u past m rest past' m' next :
    partners X setting t u -> log_of k X t (past ++ m :: rest) -> begins k X u (past' ++ [m'; next]) ->
    is_exposed V (doing m) = false -> at_boundary V m = false -> at_boundary V m' = true ->
      count V past = count V past' ->
    (0 < count V rest)%nat.
  Proof.
    intros Partners Log Begins' Relies NoTick Boundary Count. apply Nat.neq_0_lt_0. intros Quiet.
    pose proof (first_launched _ _ _ _ Partners) as Launched. pose proof (begins_all _ _ _ _ Log) as Begins.
    apply (passed_alone _ _ _ _ _ executed thread_goals_hold phase_goals_hold _ _ _ _ _ _
      (partners_sym _ _ _ _ Partners)) with (2 := Begins') in Log;
      [| assumption | rewrite count_app, count_cons, NoTick; lia].
    apply in_map_iff in Log as (last & Performed & [Early | [<- | Late]]%in_app_iff).
    - apply in_split in Early as (before & between & ->). rewrite <- app_assoc in Begins. simpl in Begins.
      destruct (between ++ m :: rest) as [| after more] eqn:Later; [now destruct between|].
      apply (followed_by _ _ _ executed thread_goals_hold t before last after); auto.
      apply (begins_app _ _ _ _ more). now rewrite <- app_assoc.
    - destruct (described_at_of _ _ _ Launched (begins_with _ _ _ _ _ _ Begins)) as (d & v & [_ _ Doing _]).
      unfold faithful in Doing. rewrite Performed in Doing. now rewrite Doing in Relies.
    - apply in_split in Late as (between & more & ->). rewrite count_app in Quiet.
      rewrite app_comm_cons, app_assoc in Begins.
      assert (Still : count V (m :: between) = 0%nat) by (rewrite count_cons, NoTick; lia).
      apply (no_early_return t u (past ++ m :: between) last past' m'); eauto using begins_with.
      + rewrite count_app. lia.
      + now apply stays_unsettled.
  Qed.

  Theorem boundaries_order t u past m rest past' m' :
    partners X setting t u -> log_of k X t (past ++ m :: rest) -> begins k X u (past' ++ [m']) ->
    is_exposed V (doing m) = false -> (count V past < count V past')%nat ->
    base_cause (graph_of X) (Event t (length past)) (Event u (length past')).
  Proof.
    intros Partners Log Begins' Relies (before' & boundary' & between' & -> & Boundary' & Count')%nth_boundary.
    pose proof Partners as [Launched Launched' _ _ _].
    assert (NoTick : at_boundary V m = false).
    { apply access_not_boundary. unfold is_exposed in Relies. now destruct (access_of (doing m)). }
    assert (Passed : exists next, begins k X u (before' ++ [boundary'; next])).
    { rewrite <- app_assoc in Begins'. simpl in Begins'.
      destruct (between' ++ [m']) as [| next more] eqn:Later; [now destruct between'|].
      exists next. apply (begins_app _ _ _ _ more). now rewrite <- app_assoc. }
    destruct Passed as [next Passed].
    destruct (nth_boundary V rest 0) as (between & boundary & more & -> & Boundary & Quiet);
      [eapply reaches_boundary; eauto|].
    apply begins_all in Log. rewrite app_comm_cons, app_assoc in Log. apply begins_with in Log.
    eapply boundary_between; eauto. rewrite !count_app, !count_cons, NoTick, Boundary'. lia.
  Qed.
End Ordering.
