(** No data race: two accesses that might race are apart, or have a boundary between them. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Proof.Convergence Proof.Ordering.
Import ListNotations.
Local Open Scope Z_scope.

Lemma race_sym G e f : race G e f -> race G f e.
Proof.
  intros (Different & (p & offset & First & Second) & Writes & Weak & Before & After).
  repeat split; auto; [now exists p, offset | tauto |]. intros (Other & Sees & Footprints). apply Weak.
  repeat split; [auto | intuition | intros a b A B; symmetry; auto].
Qed.

Definition access_site (X : execution) (e : event) : option site :=
  match action_at X e with Some (Accessed s _ _ _ _ _ _ _) => Some s | _ => None end.

Section Races.
  Variables (k : kernel) (X : execution) (deferred : site -> site -> bool) (owned : regions).
  Local Notation L := (launch_of X).
  Hypothesis executed : executes X k.

  (** A race that nothing else accounts for: its sites are not [deferred], and its buffer is not [owned]. *)
  Definition open_race (e f : event) : Prop :=
    race (graph_of X) e f /\
    (forall s s', access_site X e = Some s -> access_site X f = Some s' ->
      deferred s s' || deferred s' s = false) /\
    forall p byte, covers (graph_of X) e p byte -> covers (graph_of X) f p byte -> size_at owned p = None.

  Lemma open_race_sym e f : open_race e f -> open_race f e.
  Proof.
    intros (Race & Open & Shared).
    split; [now apply race_sym | split; [intros s s' F E; rewrite orb_comm; auto | eauto]].
  Qed.

  Lemma overlapping_holds t u v w one_block p q x y :
    let first := eval (context_of L t) v x in let second := eval (context_of L u) w y in
    (exists byte, first <= byte < first + width p /\ second <= byte < second + width q) ->
    (width p = width q -> reaches_other one_block p = true -> reaches_other one_block q = true ->
      first <> second) ->
    Forall (jointly L t u v w) (overlapping one_block p q x y).
  Proof.
    intros first second (byte & First & Second) Weak. unfold overlapping.
    set (atomic := _ && reaches_other one_block q).
    assert (Apart : atomic = true -> first <> second)
      by (subst atomic; rewrite !andb_true_iff, Z.eqb_eq; tauto).
    destruct (_ && multiple_of (width p) y) eqn:Aligned.
    - rewrite !andb_true_iff, Z.eqb_eq in Aligned. destruct Aligned as [[Width A] B].
      apply (multiple_of_sound (context_of L t) v) in A as [i A]; [| lia].
      apply (multiple_of_sound (context_of L u) w) in B as [j B]; [| lia].
      fold first in A. fold second in B. assert (first = second) by (assert (i = j) by nia; congruence).
      repeat constructor. destruct atomic; [now destruct Apart | now apply equal_holds].
    - repeat apply Forall_cons.
      1, 2: apply holds_lt; cbn [eval apply_binary]; rewrite of_first_eval, of_second_eval; fold first second;
        lia.
      destruct atomic; repeat constructor. apply holds_negation. intros Equal%equal_holds. now apply Apart.
  Qed.

  Lemma reaching_sees one_block e f s kind p offset read written :
    action_at X e = Some (Accessed s kind (qualifiers p) (target p) offset (width p) read written) ->
    gpu (thread_of e) = gpu (thread_of f) -> (one_block = true -> block (thread_of e) = block (thread_of f)) ->
    reaches_other one_block p = true -> sees (graph_of X) e f.
  Proof.
    unfold sees, strength_of, reaches_other. simpl. intros -> Gpu Block. simpl.
    destruct (qualifiers p) as [| o among]; [discriminate|]. exists o, among.
    destruct among, one_block; simpl; easy || auto.
  Qed.

  Lemma clash_holds V one_block t u past m a v past' m' b w e f :
    open_race e f -> thread_of e = t -> thread_of f = u -> action_at X e = Some (performed m) ->
      action_at X f = Some (performed m') ->
    described_at k X V t past m a v -> described_at k X V u past' m' b w -> one_block = (block t =? block u) ->
    In a (accesses (unconfined owned (steps (description_of k V)))) /\
      Forall (jointly L t u v w) (clash one_block deferred a b).
  Proof.
    intros [(Different & (place & byte & First & Second) & Writes & Weak & _) [Open Unowned]] Te Tf Ae Af Sa Sb
      OneBlock.
    specialize (Unowned _ _ First Second).
    pose proof (action_launched _ _ executed _ _ Ae) as Le.
    pose proof (action_launched _ _ executed _ _ Af) as Lf.
    apply covering_action in First as (s & kind & q & buffer & x & n & read & written & Ae' & Place & Range).
    apply covering_action in Second
      as (s' & kind' & q' & buffer' & y & n' & read' & written' & Af' & Place' & Range').
    pose proof (is_faithful _ _ _ _ _ _ _ _ Sa) as Fa. pose proof (is_faithful _ _ _ _ _ _ _ _ Sb) as Fb.
    unfold faithful in Fa, Fb. rewrite Ae' in Ae. rewrite Af' in Af. injection Ae as Ae. injection Af as Af.
    rewrite <- Ae in Fa. rewrite <- Af in Fb. clear Ae Af.
    destruct Fa as (p & Pa & -> & -> & Ox & -> & _), Fb as (p' & Pb & -> & -> & Oy & -> & _).
    rewrite <- (same_statement _ _ _ _ _ _ Sa) in Pa. rewrite <- (same_statement _ _ _ _ _ _ Sb) in Pb.
    split.
    { apply filter_In. rewrite Pa. split; [apply filter_In; split; [apply Sa|] | reflexivity].
      unfold confined. rewrite Pa. rewrite Place in Unowned.
      destruct (target p); try reflexivity. cbn in Unowned. now rewrite Unowned. }
    unfold clash. rewrite Pa, Pb, (Open s s') by (unfold access_site; now rewrite ?Ae', ?Af').
    assert (Shares : share_memory one_block (target p) (target p') = true).
    { pose proof (ranks_differ _ _ _ Le Lf Different) as Ranks. rewrite Place in Place'. subst t u one_block.
      destruct (target p), (target p'); try discriminate; injection Place'; intros; simpl;
        rewrite ?andb_true_iff, ?Z.eqb_eq; tauto. }
    assert (Conflicts : is_read kind && is_read kind' = false).
    { unfold writes, kind_of in Writes. simpl in Writes. rewrite Ae', Af' in Writes.
      destruct kind, kind'; simpl in *; tauto. }
    rewrite Shares, Conflicts. cbn [andb negb].
    destruct (term_of _ (address p)) eqn:Tx; [| constructor].
    destruct (term_of _ (address p')) eqn:Ty; [| constructor].
    apply overlapping_holds;
      rewrite (described_term _ _ _ _ _ _ _ _ _ _ Sa Tx), (described_term _ _ _ _ _ _ _ _ _ _ Sb Ty), <- Ox, <- Oy;
      [eauto|].
    intros Width Reaches Reaches' Offset. destruct Le as [Gpu _], Lf as [Gpu' _]. apply Weak.
    repeat split; [congruence | right |].
    - split; eapply reaching_sees; eauto; try congruence; subst; rewrite Z.eqb_eq; auto.
    - unfold footprint_of. simpl. rewrite Ae', Af'. simpl. congruence.
  Qed.

  Section View.
    Variables (V : view) (setting : list expr).
    Local Notation ds := (steps (description_of k V)).
    Local Notation contested := (unconfined owned ds).
    Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

    (** The event [e] as a transition of its thread's log, with a description. *)
    Record located (e : event) (past : list transition) (m : transition) (d : description) (v : valuation) : Prop := {
      its_log : exists rest, log_of k X (thread_of e) (past ++ m :: rest);
      its_place : e = Event (thread_of e) (length past);
      its_action : action_at X e = Some (performed m);
      its_description :> described_at k X V (thread_of e) past m d v
    }.

    Lemma racer_located e f : race (graph_of X) e f -> exists past m d v, located e past m d v.
    Proof.
      intros (_ & (p & offset & Covers & _) & _).
      apply covering_action in Covers as (? & ? & ? & ? & ? & ? & ? & ? & Action & _).
      destruct (event_transition _ _ _ executed thread_goals_hold _ _ Action)
        as (past & m & rest & Log & Place & Performed).
      destruct (is_described_at _ _ executed _ thread_goals_hold _ _ _ _
        (action_launched _ _ executed _ _ Action) Log)
        as (d & v & Seen).
      exists past, m, d, v. split; eauto. now rewrite Performed.
    Qed.

    Lemma located_clash one_block e past m a v f past' m' b w :
      open_race e f -> located e past m a v -> located f past' m' b w ->
        one_block = (block (thread_of e) =? block (thread_of f)) ->
      In a (accesses contested) /\ Forall (jointly L (thread_of e) (thread_of f) v w) (clash one_block deferred a b).
    Proof. intros Race [] []. eapply clash_holds; eauto. Qed.

    (** It is enough to refute a race whose descriptions come in the order of [pairs_of]. *)
    Lemma in_listed_order (P : event -> event -> Prop) e f :
      open_race e f -> P e f -> P f e ->
      (forall e past m a v f past' m' b w, open_race e f -> P e f -> located e past m a v ->
        located f past' m' b w ->
         ~ In (a, b) (pairs_of (accesses contested))) -> False.
    Proof.
      intros Race Holds Holds' Refute. pose proof (open_race_sym _ _ Race) as Race'.
      destruct (racer_located _ _ (proj1 Race)) as (past & m & a & v & First),
        (racer_located _ _ (proj1 Race')) as (past' & m' & b & w & Second).
      destruct (pairs_of_complete (accesses contested) a b) as [Pair | Pair].
      - eapply (located_clash _ e _ _ _ _ f); eauto.
      - eapply (located_clash _ f _ _ _ _ e); eauto.
      - eapply (Refute e _ _ _ _ f); eassumption.
      - eapply (Refute f _ _ _ _ e); eassumption.
    Qed.

    Lemma within_region owner number T e past m d v p byte :
      eval (context_of L (thread_of e)) v owner = number -> Forall contradictory (region_goals k owner T ds) ->
      located e past m d v -> covers (graph_of X) e p byte ->
      match size_at T p with
      | Some bytes => number * bytes <= byte < (number + 1) * bytes
      | None => confined T (statement d) = None
      end.
    Proof.
      intros Owner Goals [_ _ Action Seen]
        (s & kind & q & b & first & n & ? & ? & Performed & -> & Range)%covering_action.
      pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Faithful. unfold faithful in Faithful.
      rewrite Action in Performed. injection Performed as Performed.
      rewrite Performed, <- (same_statement _ _ _ _ _ _ Seen) in Faithful.
      destruct Faithful as (a & Access & _ & -> & -> & -> & _).
      pose proof (Forall_each _ _ _ _ Goals (is_step _ _ _ _ _ _ _ _ Seen)) as Goal. cbv beta in Goal.
      unfold confined in *. rewrite Access in *. destruct (target a) as [id | |]; try reflexivity.
      cbn [place_for size_at].
      destruct (region_size T id) as [bytes|]; [cbn [option_map] in Goal | reflexivity].
      pose proof (launch_admitted _ _ executed) as Admits.
      pose proof (one_thread_holds _ _ Admits _ v (action_launched _ _ executed _ _ Action)) as Launch.
      pose proof (facts_hold _ _ _ _ _ _ Seen) as Facts.
      pose proof (Forall_inv Goal (context_of L (thread_of e)) v) as Stays. rewrite Forall_app in Stays.
      destruct (term_of _ _) as [offset|] eqn:Term;
        [cbn [option_map learn facts] in Stays | now destruct Stays].
      assert (Inside : ~ holds (context_of L (thread_of e)) v (leaves_region owner bytes a offset)) by auto.
      unfold leaves_region in Inside. rewrite holds_either, !holds_lt in Inside. cbn [eval apply_binary] in Inside.
      rewrite Owner, (described_term _ _ _ _ _ _ _ _ _ _ Seen Term) in Inside. lia.
    Qed.

    Lemma no_race_in_thread_regions T e f p byte :
      Forall contradictory (region_goals k thread_term T ds) -> race (graph_of X) e f ->
      covers (graph_of X) e p byte -> covers (graph_of X) f p byte -> size_at T p = None.
    Proof.
      intros Goals Race Own Other. pose proof (launch_admitted _ _ executed) as Admits.
      destruct (racer_located _ _ Race) as (past & m & a & v & First),
        (racer_located _ _ (race_sym _ _ _ Race)) as (past' & m' & b & w & Second).
      apply (within_region _ _ _ _ _ _ _ _ _ _ (thread_term_eval _ _ _ _ Admits) Goals First) in Own.
      apply (within_region _ _ _ _ _ _ _ _ _ _ (thread_term_eval _ _ _ _ Admits) Goals Second) in Other.
      pose proof (thread_numbers_differ _ _ _ (action_launched _ _ executed _ _ (its_action _ _ _ _ _ First))
        (action_launched _ _ executed _ _ (its_action _ _ _ _ _ Second)) (proj1 Race)) as Numbers.
      destruct (size_at T p); [nia | reflexivity].
    Qed.

    Definition in_different_blocks (e f : event) : Prop :=
      block (thread_of e) <> block (thread_of f) /\ true_of_pair L (thread_of e) (thread_of f) setting.

    Lemma no_race_across T e f :
      Forall contradictory (region_goals k block_term T ds ++ apart_goals V contested setting false deferred T) ->
      in_different_blocks e f -> in_different_blocks f e -> ~ open_race e f.
    Proof.
      intros [Confined Goals]%Forall_app Far Far' Race. apply (in_listed_order in_different_blocks e f); auto.
      clear e f Far Far' Race. intros e past m a v f past' m' b w Race [Blocks Placed] First Second Pair.
      pose proof Race as [(_ & (p & byte & Own & Other) & _) _].
      pose proof (launch_admitted _ _ executed) as Admits.
      apply (within_region _ _ _ _ _ _ _ _ _ _ (block_term_eval _ _ _ _ Admits) Confined First) in Own.
      apply (within_region _ _ _ _ _ _ _ _ _ _ (block_term_eval _ _ _ _ Admits) Confined Second) in Other.
      destruct (size_at T p); [nia|].
      pose proof (Forall_each _ _ _ _ Goals Pair) as Goal. cbv beta iota in Goal. rewrite Own in Goal.
      apply (pair_goal_sound _ _ executed _ thread_goals_hold _ _ _ Placed _ _ _ _ _ _ _ _ _ Goal First Second).
      eapply located_clash; eauto. symmetry. now apply Z.eqb_neq.
    Qed.

    Hypothesis phase_goals_hold : Forall contradictory (phase_goals V ds setting is_sync).
    Hypothesis return_goals_hold : Forall contradictory (return_goals V ds setting).
    Hypothesis access_goals_hold : Forall contradictory (access_goals V contested setting true deferred).

    Lemma located_begins e past m d v : located e past m d v -> begins k X (thread_of e) (past ++ [m]).
    Proof. intros [[rest Log] _ _ _]. eapply begins_with, begins_all, Log. Qed.

    Lemma no_boundary_between e past m a v f past' m' b w :
      open_race e f -> partners X setting (thread_of e) (thread_of f) -> located e past m a v ->
        located f past' m' b w ->
      (count V past' <= count V past)%nat.
    Proof.
      intros Race Partners First Second. apply Nat.nlt_ge. intros Fewer.
      pose proof (one_block _ _ _ _ Partners) as Block.
      destruct (is_exposed V (doing m)) eqn:Exposed.
      - destruct (located_clash true _ _ _ _ _ _ _ _ _ _ Race First Second) as [InA Clash];
          [symmetry; now apply Z.eqb_eq|].
        destruct (located_clash _ _ _ _ _ _ _ _ _ _ _ (open_race_sym _ _ Race) Second First eq_refl) as [InB _].
        pose proof access_goals_hold as Goal. apply Forall_app, proj2 in Goal.
        apply (Forall_each _ _ _ a) in Goal; [| assumption].
        cbv beta in Goal. rewrite (same_statement _ _ _ _ _ _ First), Exposed in Goal.
        apply (Forall_each _ _ _ b) in Goal; [| assumption].
        apply (pair_goal_sound _ _ executed _ thread_goals_hold _ _ _ (placed _ _ _ _ Partners) _ _ _ _ _ _ _ _
          _ Goal First Second). constructor; [| assumption].
        unfold fewer_boundaries. destruct (ghost_term _ (earlier a)) eqn:A, (ghost_term _ (earlier b)) eqn:B;
          try discriminate.
        apply holds_lt. rewrite of_first_eval, of_second_eval, (earlier_right _ _ _ _ _ _ First _ _ A),
          (earlier_right _ _ _ _ _ _ Second _ _ B).
        cbn [store_of]. rewrite !boundaries_counted. lia.
      - destruct Race as [(_ & _ & _ & _ & Unordered & _) _], (its_log _ _ _ _ _ First) as [rest Log].
        apply Unordered. left. rewrite (its_place _ _ _ _ _ First), (its_place _ _ _ _ _ Second).
        eapply boundaries_order; eauto using located_begins.
    Qed.

    Lemma no_race_within e f : partners X setting (thread_of e) (thread_of f) -> ~ open_race e f.
    Proof.
      intros Partners Race.
      apply (in_listed_order (fun e f => partners X setting (thread_of e) (thread_of f)) e f);
        auto using partners_sym.
      clear e f Partners Race. intros e past m a v f past' m' b w Race Partners First Second Pair.
      pose proof (no_boundary_between _ _ _ _ _ _ _ _ _ _ Race Partners First Second).
      pose proof (no_boundary_between _ _ _ _ _ _ _ _ _ _ (open_race_sym _ _ Race) (partners_sym _ _ _ _ Partners)
        Second First).
      pose proof access_goals_hold as Goals. apply Forall_app, proj1 in Goals.
      apply (in_one_phase_sound _ _ executed _ thread_goals_hold _ _ _ (placed _ _ _ _ Partners) _ _ _ _ _ _ _ _
        _ (Forall_each _ _ _ _ Goals Pair) First Second).
      - eapply (agreement _ _ _ _ _ executed thread_goals_hold phase_goals_hold);
          eauto using begins_app, located_begins. lia.
      - eapply located_clash; eauto. symmetry. apply Z.eqb_eq, Partners.
    Qed.
  End View.

  Lemma racer_launched e f : race (graph_of X) e f -> launched L (thread_of e).
  Proof.
    intros (_ & (p & offset & Covers & _) & _).
    apply covering_action in Covers as (? & ? & ? & ? & ? & ? & ? & ? & Action & _).
    eapply action_launched; eassumption.
  Qed.
End Races.

(** Only accesses at deferred sites can race. *)
Theorem race_goals_sound k X deferred C e f :
  executes X k -> Forall contradictory (race_goals deferred k C) -> race (graph_of X) e f ->
  let skip := deferred (block (thread_of e) =? block (thread_of f)) in
  exists s s', access_site X e = Some s /\ access_site X f = Some s' /\ skip s s' || skip s' s = true.
Proof.
  intros Executes [[Plain [Owned Apart]%Forall_app]%Forall_app Within]%Forall_app Race skip.
  pose proof (fun p byte => no_race_in_thread_regions _ _ Executes _ Plain _ e f p byte Owned Race) as Unowned.
  enough (Closed : ~ open_race X skip (thread_regions C) e f).
  { unfold open_race in Closed.
    destruct (access_site X e) as [s|], (access_site X f) as [s'|]; try (now destruct Closed).
    destruct (skip s s' || skip s' s) eqn:Deferred; [eauto|]. destruct Closed.
    split; [| split]; assumption || congruence. }
  pose proof (launch_admitted _ _ Executes) as Admits.
  pose proof (racer_launched _ _ Executes _ _ Race) as First.
  pose proof (racer_launched _ _ Executes _ _ (race_sym _ _ _ Race)) as Second.
  subst skip. destruct (Z.eqb_spec (block (thread_of e)) (block (thread_of f))) as [Block | Blocks].
  - destruct (plan_serves _ _ _ _ _ _ Executes Within First Second (proj1 Race) Block)
      as (V & setting & Partners & Thread & (Phase & (Returns & Accesses)%Forall_app)%Forall_app).
    exact (no_race_within _ _ _ _ Executes _ _ Thread Phase Returns Accesses _ _ Partners).
  - apply (no_race_across _ _ _ _ Executes _ _ Plain _ e f Apart); (split; [congruence|]);
      apply true_of_pair_app; eauto using in_two_blocks_holds, two_threads_hold.
Qed.
