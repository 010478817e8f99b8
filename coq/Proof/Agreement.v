(** Two threads pass their boundaries together: after equally many they have equal slots ([agreement]), and
    their next boundaries are one meeting ([boundaries_meet]). *)

From Coq Require Import ZArith Bool List FMapPositive Lia.
From Cuq Require Export Proof.PairGoals.
Import ListNotations.
Local Open Scope Z_scope.

Section Boundaries.
  Variable V : view.

  Definition at_boundary (m : transition) : bool := is_boundary V (doing m).
  Definition count (log : list transition) : nat := length (filter at_boundary log).

  Definition meeting_of (m : transition) : option (site * group) :=
    match performed m with Arrived s g _ _ _ => Some (s, g) | _ => None end.

  Definition meetings (log : list transition) : list (option (site * group)) :=
    map meeting_of (filter at_boundary log).

  Lemma count_app l l' : count (l ++ l') = (count l + count l')%nat.
  Proof. unfold count. now rewrite filter_app, app_length. Qed.

  Lemma count_cons m l : count (m :: l) = ((if at_boundary m then 1 else 0) + count l)%nat.
  Proof. unfold count. simpl. now destruct (at_boundary m). Qed.

  Lemma meetings_app l l' : meetings (l ++ l') = meetings l ++ meetings l'.
  Proof. unfold meetings. now rewrite filter_app, map_app. Qed.

  Lemma meetings_quiet l : count l = 0%nat -> meetings l = [].
  Proof. unfold count, meetings. now intros ->%length_zero_iff_nil. Qed.

  Lemma nth_boundary log : forall n, (n < count log)%nat ->
    exists past m rest, log = past ++ m :: rest /\ at_boundary m = true /\ count past = n.
  Proof.
    induction log as [| a log IH]; intros n Below; [inversion Below|]. rewrite count_cons in Below.
    destruct (at_boundary a) eqn:Boundaries; [destruct n as [| n]; [now exists [], a, log|] |];
      destruct (IH n) as (past & m & rest & -> & Boundary & Count); try lia;
      exists (a :: past), m, rest; rewrite count_cons, Boundaries, Count; auto.
  Qed.

  Lemma slots_stay c past quiet i : count quiet = 0%nat ->
    ghosts c (update_of V) (past ++ quiet) (slot i) = ghosts c (update_of V) past (slot i).
  Proof.
    induction quiet as [| m quiet IH] using rev_ind; [now rewrite app_nil_r|].
    rewrite count_app, count_cons, app_assoc, ghosts_last. unfold at_boundary, is_boundary, advance. simpl.
    destruct (saved_at V (doing m)); [lia|]. intros Quiet. apply IH. lia.
  Qed.

  Lemma boundaries_counted c log : ghosts c (update_of V) log phase_number = Z.of_nat (count log).
  Proof.
    induction log as [| m log IH] using rev_ind; [reflexivity|].
    rewrite count_app, count_cons, ghosts_last. unfold at_boundary, advance. cbn [update_of phase_number].
    change (count []) with 0%nat. unfold phase_number in *.
    destruct (is_boundary V (doing m)); cbn [eval apply_binary both_states store_of]; lia.
  Qed.
End Boundaries.

Section Agreement.
  Variables (k : kernel) (X : execution) (V : view) (setting : list expr) (counted : collective -> bool).
  Local Notation L := (launch_of X).
  Local Notation ds := (steps (description_of k V)).

  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).
  Hypothesis phase_goals_hold : Forall contradictory (phase_goals V ds setting counted).

  Record partners (t u : thread) : Prop := {
    first_launched : launched L t;
    second_launched : launched L u;
    one_block : block t = block u;
    placed : true_of_pair L t u setting;
    placed_back : true_of_pair L u t setting
  }.

  Lemma partners_sym t u : partners t u -> partners u t.
  Proof. intros []. now split. Qed.

  Definition begins (t : thread) (past : list transition) : Prop := exists rest, log_of k X t (past ++ rest).

  Lemma begins_app t past more : begins t (past ++ more) -> begins t past.
  Proof. intros [rest Log]. exists (more ++ rest). now rewrite app_assoc. Qed.

  Lemma begins_with t past m more : begins t (past ++ m :: more) -> begins t (past ++ [m]).
  Proof. intros H. apply (begins_app _ _ more). now rewrite <- app_assoc. Qed.

  Lemma begins_all t log : log_of k X t log -> begins t log.
  Proof. exists []. now rewrite app_nil_r. Qed.

  Lemma last_described t past m :
    launched L t -> begins t (past ++ [m]) -> exists d v, described_at k X V t past m d v.
  Proof. intros Launched [rest Log]. rewrite <- app_assoc in Log. eapply is_described_at; eassumption. Qed.

  Lemma last_action t past m : launched L t -> begins t (past ++ [m]) ->
    action_at X (Event t (length past)) = Some (performed m) /\ firstn (length past) (trace X t) = map performed past.
  Proof.
    intros Launched [rest Log]. rewrite <- app_assoc in Log. split; [eapply transition_action; eassumption|].
    destruct (log_described _ _ executed _ thread_goals_hold _ _ Launched Log) as [<- _].
    rewrite firstn_map, firstn_app, firstn_all, Nat.sub_diag. simpl. now rewrite app_nil_r.
  Qed.

  Lemma described_boundary t past m d v :
    described_at k X V t past m d v -> at_boundary V m = true -> In d (boundary_steps V ds).
  Proof. intros [Step [Statement _ _ _] _ _] Boundary. apply filter_In. now rewrite Statement. Qed.

  Lemma boundary_arrives c m : faithful c m -> at_boundary V m = true ->
    exists s x mask what offer lane offered from, doing m = Meet s x mask what offer lane /\
      performed m = Arrived s (group_of c (on_entry m) mask what) what offered from.
  Proof.
    unfold faithful, at_boundary. destruct (doing m); try discriminate. intros Faithful _.
    destruct (performed m); try discriminate; try (now destruct Faithful as (? & ? & _)).
    destruct Faithful as (? & ? & ? & ? & [= -> -> -> -> -> ->] & -> & _). eauto 12.
  Qed.

  (** * Which meetings are boundaries *)

  Definition is_counted (g : group) : Prop := match g with WholeBlock => True | Lanes _ what =>
    counted what = true end.

  Lemma membership t u past m s g what offer lane :
    partners t u -> begins t (past ++ [m]) -> performed m = Arrived s g what offer lane ->
    if at_boundary V m then is_counted g /\ names g t u /\ names g u t else ~ (is_counted g /\ names g t u).
  Proof.
    intros [Launched _ Block Placed _] Begins Performed.
    destruct (last_described _ _ _ Launched Begins) as (d & v & Seen).
    pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Faithful. unfold faithful in Faithful.
    rewrite Performed in Faithful.
    destruct Faithful as (x & mask & offer' & lane' & Doing & -> & _).
    pose proof phase_goals_hold as Goal. apply Forall_app, proj1 in Goal.
    apply (Forall_each _ _ _ d) in Goal; [| apply Seen].
    unfold membership_goal in Goal. rewrite (same_statement _ _ _ _ _ _ Seen) in Goal.
    fold (at_boundary V m) in Goal.
    rewrite Doing in Goal. unfold names. destruct mask as [mask|]; cbn [group_of is_counted].
    2: { destruct (at_boundary V m); [auto | now apply not_impossible in Goal]. }
    destruct (counted what); [| destruct (at_boundary V m); [now apply not_impossible in Goal | now intros []]].
    destruct (term_of _ mask) as [term|] eqn:Term; [| now apply not_impossible in Goal].
    pose proof (Forall_inv Goal (context_of L t) (joint (context_of L u) v v)) as Refuted.
    rewrite Forall_cons_iff, Forall_app in Refuted.
    pose proof (first_facts _ _ _ _ u _ _ _ _ v Seen) as Facts. specialize (Placed v v).
    unfold jointly in Facts, Placed.
    assert (Lanes : forall y, eval (context_of L y) v lane_term = lane_of y /\
      eval (context_of L y) v warp_term = warp_of y).
    { intros y. unfold lane_term, warp_term. cbn [eval].
      now rewrite (rank_term_eval k _ (launch_admitted _ _ executed)). }
    pose proof (alike_holds L t u v v warp_term) as Warps. unfold jointly in Warps.
    rewrite !(proj2 (Lanes _)) in Warps.
    destruct (at_boundary V m); rewrite ?holds_negation, !holds_both, Warps, !has_lane_holds in Refuted;
      rewrite ?of_first_eval, ?of_second_eval, ?(proj1 (Lanes _)), ?(described_term _ _ _ _ _ _ _ _ _ _ Seen Term)
        in *;
      auto; [| tauto].
    destruct (Z.eq_dec (warp_of t) (warp_of u)), (Z.testbit _ (lane_of u)), (Z.testbit _ (lane_of t));
      intuition congruence.
  Qed.

  (** Arrivals in a group that involves both threads are all boundaries. *)
  Lemma arrivals_are_boundaries t u g past : partners t u -> is_counted g -> names g t u -> begins t past ->
    arrivals g (map performed past) =
    length (filter (fun meeting => match meeting with Some (_, h) =>
      if group_eq_dec g h then true else false | None => false end)
              (meetings V past)).
  Proof.
    intros Partners Counted Names. induction past as [| m past IH] using rev_ind; [reflexivity|]. intros Begins.
    rewrite map_app, arrivals_app, meetings_app, filter_app, app_length, IH by eauto using begins_app. f_equal.
    pose proof (fun s g what offer lane => membership _ _ _ _ s g what offer lane Partners Begins) as Member.
    unfold arrivals, meetings. simpl. destruct (at_boundary V m); simpl; unfold meeting_of;
      destruct (performed m) as [| | s h what offer lane | | | |]; simpl; try reflexivity;
        destruct (group_eq_dec g h) as [<-|]; auto.
    now destruct (Member _ _ _ _ _ eq_refl).
  Qed.

  (** * Agreement *)

  Lemma same_meeting_sound t u past m a v past' m' b w :
    described_at k X V t past m a v -> described_at k X V u past' m' b w ->
    at_boundary V m = true -> at_boundary V m' = true ->
    jointly L t u v w (same_meeting a b) -> meeting_of m = meeting_of m'.
  Proof.
    intros First Second Boundary Boundary'. unfold same_meeting, meeting_of.
    rewrite (same_statement _ _ _ _ _ _ First), (same_statement _ _ _ _ _ _ Second).
    destruct (boundary_arrives _ _ (is_faithful _ _ _ _ _ _ _ _ First) Boundary)
      as (s & ? & mask & what & ? & ? & ? & ? & -> & ->).
    destruct (boundary_arrives _ _ (is_faithful _ _ _ _ _ _ _ _ Second) Boundary')
      as (s' & ? & mask' & what' & ? & ? & ? & ? & -> & ->).
    destruct mask as [mask|], mask' as [mask'|], (Pos.eqb_spec s s') as [<-|]; try (now intros []);
      [| reflexivity].
    destruct (collective_eq_dec what what') as [<-|]; [| now intros []].
    destruct (term_of _ mask) eqn:A, (term_of _ mask') eqn:B; try now intros []. cbn [andb if_known group_of].
    rewrite equal_holds, (described_term _ _ _ _ _ _ _ _ _ _ First A),
      (described_term _ _ _ _ _ _ _ _ _ _ Second B). congruence.
  Qed.

  Lemma next_boundary_agrees t u past m past' m' :
    partners t u -> begins t (past ++ [m]) -> begins u (past' ++ [m']) -> at_boundary V m = true ->
      at_boundary V m' = true ->
    slots_agree X V t u past past' -> meeting_of m = meeting_of m' /\
      slots_agree X V t u (past ++ [m]) (past' ++ [m']).
  Proof.
    assert (Listed : forall t u past m a v past' m' b w, partners t u ->
      In (a, b) (pairs_of (boundary_steps V ds)) ->
      described_at k X V t past m a v -> described_at k X V u past' m' b w ->
    at_boundary V m = true ->
        at_boundary V m' = true ->
      slots_agree X V t u past past' -> meeting_of m = meeting_of m' /\
        slots_agree X V t u (past ++ [m]) (past' ++ [m'])).
    { clear t u past m past' m'. intros t u past m a v past' m' b w Partners Pair First Second Boundary Boundary' Agree.
      pose proof phase_goals_hold as Goal. apply Forall_app, proj2 in Goal.
      apply (Forall_each _ _ _ (a, b)) in Goal; [| assumption].
      eapply (in_one_phase_sound k X executed V thread_goals_hold t u _ (placed _ _ Partners)) in Goal;
        try eassumption.
      assert (Claims : ~ jointly L t u v w (not_all (same_meeting a b ::
        equal_slots V 0 (known (later a)) (known (later b))))) by auto.
      apply not_all_sound, Forall_cons_iff in Claims as [Same Slots].
      split; [eapply same_meeting_sound; eassumption|].
      unfold equal_slots in Slots. rewrite Forall_map, Forall_forall in Slots. intros i Slot%Slots.
      eapply equal_ghost_shown;
        [apply (later_right _ _ _ _ _ _ First) | apply (later_right _ _ _ _ _ _ Second) | exact Slot]. }
    intros Partners Begins Begins' Boundary Boundary' Agree.
    destruct (last_described _ _ _ (first_launched _ _ Partners) Begins) as (a & v & First).
    destruct (last_described _ _ _ (second_launched _ _ Partners) Begins') as (b & w & Second).
    destruct (pairs_of_complete (boundary_steps V ds) a b) as [Pair | Pair]; eauto using described_boundary.
    destruct (Listed _ _ _ _ _ _ _ _ _ _ (partners_sym _ _ Partners) Pair Second First Boundary' Boundary)
      as [Same Slots].
    - intros i Slot. symmetry. now apply Agree.
    - split; [| intros i Slot]; symmetry; auto.
  Qed.

  Theorem agreement t u past past' :
    partners t u -> begins t past -> begins u past' -> count V past = count V past' ->
    meetings V past = meetings V past' /\ slots_agree X V t u past past'.
  Proof.
    intros Partners. remember (count V past') as n eqn:Count'. symmetry in Count'. revert past past' Count'.
    induction n as [| n IH]; intros past past' Count' Begins Begins' Count.
    - rewrite !meetings_quiet by assumption. split; [reflexivity|]. intros i _. unfold ghosts_of.
      now rewrite (slots_stay V _ [] past), (slots_stay V _ [] past').
    - destruct (nth_boundary V past n) as (p & m & quiet & -> & Boundary & Before); [lia|].
      destruct (nth_boundary V past' n) as (p' & m' & quiet' & -> & Boundary' & Before'); [lia|].
      rewrite count_app, count_cons in Count, Count'. rewrite Boundary in Count. rewrite Boundary' in Count'.
      destruct (IH p p') as [Meetings Slots]; eauto using begins_app.
      destruct (next_boundary_agrees t u p m p' m') as [Same Next]; eauto using begins_with.
      change (m :: quiet) with ([m] ++ quiet). change (m' :: quiet') with ([m'] ++ quiet'). split.
      + rewrite !meetings_app, Meetings, (meetings_quiet V quiet), (meetings_quiet V quiet') by lia.
        unfold meetings. simpl. rewrite Boundary, Boundary'. simpl. now rewrite Same.
      + intros i Slot. unfold ghosts_of.
        rewrite !app_assoc, (slots_stay V _ _ quiet), (slots_stay V _ _ quiet') by lia.
        now apply Next.
  Qed.

  Corollary arrivals_agree t u g past past' :
    partners t u -> begins t past -> begins u past' -> count V past = count V past' ->
    is_counted g -> names g t u -> names g u t -> arrivals g (map performed past) = arrivals g (map performed past').
  Proof.
    intros Partners Begins Begins' Count Counted Names Names'.
    rewrite (arrivals_are_boundaries t u), (arrivals_are_boundaries u t); auto using partners_sym.
    now destruct (agreement t u past past') as [-> _].
  Qed.

  Lemma last_arrival t past m s g what offer lane :
    launched L t -> begins t (past ++ [m]) -> performed m = Arrived s g what offer lane ->
    arrival X (Event t (length past)) s g (arrivals g (map performed past)).
  Proof.
    intros Launched Begins Performed. destruct (last_action _ _ _ Launched Begins) as [Action Earlier].
    split; [rewrite Action, Performed; eauto | simpl; now rewrite Earlier].
  Qed.

  Theorem boundaries_meet t u past m past' m' s g what offer lane :
    partners t u -> begins t (past ++ [m]) -> begins u (past' ++ [m']) -> at_boundary V m = true ->
      at_boundary V m' = true ->
    count V past = count V past' -> performed m = Arrived s g what offer lane ->
    let e := Event t (length past) in let f := Event u (length past') in
    is_counted g /\ joins X g f e /\ joins X g e f.
  Proof.
    intros Partners Begins Begins' Boundary Boundary' Count Performed.
    pose proof (membership _ _ _ _ _ _ _ _ _ Partners Begins Performed) as Member. rewrite Boundary in Member.
    destruct Member as (Counted & Names & Names').
    destruct (agreement t u past past') as [_ Slots]; eauto using begins_app.
    destruct (next_boundary_agrees t u past m past' m') as [Same _]; auto.
    unfold meeting_of in Same. rewrite Performed in Same. destruct (performed m') eqn:Performed'; try discriminate.
    injection Same as <- <-.
    pose proof (last_arrival _ _ _ _ _ _ _ _ (first_launched _ _ Partners) Begins Performed) as First.
    pose proof (last_arrival _ _ _ _ _ _ _ _ (second_launched _ _ Partners) Begins' Performed') as Second.
    rewrite (arrivals_agree t u g past past') in First; eauto using begins_app.
    split; [assumption|]. split; (split; [assumption | eauto 7]).
  Qed.

  Lemma event_transition e a : action_at X e = Some a ->
    exists past m rest, log_of k X (thread_of e) (past ++ m :: rest) /\ e = Event (thread_of e) (length past) /\
      performed m = a.
  Proof.
    intros Action. destruct (has_log _ _ executed (thread_of e)) as [log Log].
    destruct (action_transition _ _ executed _ thread_goals_hold _ _ _ Action Log)
      as (past & m & rest & -> & Index & Performed).
    exists past, m, rest. rewrite Index. now destruct e.
  Qed.
End Agreement.
