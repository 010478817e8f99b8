(** A read of the watched byte of shared or local memory takes it from a write ([watched_has_source]). *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Init.Partners.
Import ListNotations.
Local Open Scope Z_scope.

Lemma buffer_code_injective a b : buffer_code a = buffer_code b -> a = b.
Proof. destruct a as [[] | [] | []], b as [[] | [] | []]; simpl; congruence. Qed.

Lemma includes_watched_holds c v first bytes :
  holds c v (includes_watched first bytes) <-> eval c v first <= argument c watched_index < eval c v first + bytes.
Proof. unfold includes_watched. now rewrite holds_both, holds_le, holds_lt. Qed.

Definition writes_watched (c : context) (b : buffer) (m : transition) : Prop :=
  exists a, written_by (doing m) = Some a /\ target a = b /\
    let first := eval c (get (on_entry m)) (address a) in first <= argument c watched_index < first + width a.

Lemma wrote_watched_sound V c b log : ghosts c (update_of V) log (wrote_watched (buffer_code b)) <> 0 ->
  exists past m rest, log = past ++ m :: rest /\ is_exposed V (doing m) = false /\ writes_watched c b m.
Proof.
  induction log as [| last log IH] using rev_ind; [easy|]. rewrite ghosts_last. unfold advance.
  assert (Earlier : ghosts c (update_of V) log (wrote_watched (buffer_code b)) <> 0 ->
    exists past m rest, log ++ [last] = past ++ m :: rest /\ is_exposed V (doing m) = false /\ writes_watched c b m).
  { intros (past & m & rest & -> & Writes)%IH. exists past, m, (rest ++ [last]). now rewrite <- app_assoc. }
  unfold wrote_watched at 1. cbn [update_of]. destruct (written_by _) as [a|] eqn:Written; [| exact Earlier].
  destruct (_ && _) eqn:Counts; [| exact Earlier].
  apply andb_prop in Counts as [Relied%negb_true_iff Same%Pos.eqb_eq%buffer_code_injective].
  intros [Before | Now%includes_watched_holds]%holds_either; [exact (Earlier Before)|].
  exists log, last, []. repeat split; auto. exists a. unfold beforehand in Now.
  erewrite rename_eval in Now; [eauto | now intros []].
Qed.

Lemma read_by_access s at_site kind a :
  access_of s = Some (at_site, kind, a) -> kind <> Write -> (forall id, target a <> Global id) ->
  read_by s = Some (at_site, a).
Proof. unfold read_by. intros ->.
destruct a as [[id | |] ? ? ?], kind; try easy; intros _ Private; now destruct (Private id). Qed.

Section Read.
  Variables (k : kernel) (C : certificate) (X : execution).
  Hypothesis executed : executes X k.
  Local Notation L := (launch_of X).
  Local Notation G := (graph_of X).
  Let byte := nth watched_index (arguments L) 0.

  Variables (t : thread) (index : nat) (s : site) (kind : kind) (q : strength) (b :
    buffer) (first bytes read written : Z).
  Hypothesis reading : action_at X (Event t index) = Some (Accessed s kind q b first bytes read written).
  Hypothesis not_a_store : kind <> Write.
  Hypothesis private : forall id, b <> Global id.
  Hypothesis includes : first <= byte < first + bytes.
  Hypothesis supplied : claimed C L t s first.
  (** To be contradicted. *)
  Hypothesis sourceless : source G (Event t index) byte = None.

  Let launched_reader : launched L t := action_launched _ _ executed _ _ reading.

  Section View.
    Variable V : view.
    Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

    Lemma no_write_before u past m :
      launched L u -> begins k X u (past ++ [m]) -> writes_watched (context_of L u) b m ->
      place_for u b = place_for t b -> Event u (length past) <> Event t index ->
      ~ base_cause G (Event u (length past)) (Event t index).
    Proof.
      intros Launched Begins (a & Written & Target & Range) Place Other Cause.
      destruct (last_action _ _ _ executed thread_goals_hold _ _ _ Launched Begins) as [Action _].
      destruct (last_described _ _ _ executed thread_goals_hold _ _ _ Launched Begins) as (_ & _ & [_ _ Faithful _]).
      apply (proj2 (causality _ (ptx_allows _ _ executed) (Event t index) (Event u (length past)))); [| now left].
      unfold faithful in Faithful. unfold written_by in Written.
      destruct (performed m) as [s' kind' q' b' first' bytes' read' written' | | | | | |];
        [| | destruct Faithful as (? & ? & ? & ? & Faithful & _) | .. | destruct Faithful as (? & Faithful & _)];
        try now rewrite Faithful in Written.
      destruct Faithful as (a' & Access & _ & -> & -> & -> & _). rewrite Access in Written.
      destruct (is_read kind') eqn:Writes; [discriminate | injection Written as ->].
      unfold fr, reads, writes, covers, kind_of, footprint_of. cbn [label_of graph_of]. rewrite Action, reading.
      cbn [option_map label_for thread_of]. repeat split; [congruence | now destruct kind | now destruct kind' |].
      exists (place_for t b), byte. rewrite sourceless, Target, Place. repeat split; eexists; now split.
    Qed.

    Lemma not_written_holds u past m d v : described_at k X V u past m d v ->
      ghosts_of X V u past (wrote_watched (buffer_code b)) = 0 -> holds (context_of L u) v (not_written b d).
    Proof.
      intros Seen Zero. unfold not_written. destruct (ghost_term _ _) eqn:Term; [| discriminate].
      apply holds_negation. unfold holds. now rewrite (earlier_right _ _ _ _ _ _ Seen _ _ Term).
    Qed.

    (** The read as this view describes it. *)
    Lemma the_read : exists past m d v a, begins k X t (past ++ [m]) /\ length past = index /\
      described_at k X V t past m d v /\ read_by (statement d) = Some (s, a) /\ target a = b /\
      Forall (holds (context_of L t) v) (needs_writer C s a d).
    Proof.
      destruct (event_transition _ _ _ executed thread_goals_hold _ _ reading)
        as (past & m & rest & Log & [= Index] & Performed).
      apply begins_all, begins_with in Log. cbn [thread_of] in Log.
      destruct (last_described _ _ _ executed thread_goals_hold _ _ _ launched_reader Log) as (d & v & Seen).
      pose proof (is_faithful _ _ _ _ _ _ _ _ Seen) as Faithful. unfold faithful in Faithful.
      rewrite Performed in Faithful.
      destruct Faithful as (a & Access & _ & Target & First & Bytes & _). exists past, m, d, v, a.
      do 3 (split; [auto|]). rewrite (same_statement _ _ _ _ _ _ Seen).
      split; [eapply read_by_access; eauto; now rewrite <- Target|]. split; [auto|]. constructor.
      - rewrite <- Target. apply (not_written_holds _ _ _ _ _ Seen).
        destruct (Z.eq_dec (ghosts_of X V t past (wrote_watched (buffer_code b))) 0)
          as [| (before & write & between & -> & _ & Writes)%wrote_watched_sound]; [assumption | exfalso].
        apply (no_write_before t before write); eauto using begins_app, begins_with.
        + rewrite Index, app_length. simpl. intros [= ]. lia.
        + rewrite Index. apply t_step. left. eapply in_program_order; eassumption.
      - destruct (term_of _ (address a)) eqn:Term; repeat constructor;
          [apply includes_watched_holds | apply claim_holds];
          now rewrite (described_term _ _ _ _ _ _ _ _ _ _ Seen Term), <- First, <- ?Bytes.
    Qed.
  End View.

  Definition is_writer (u : thread) (writer : axis -> expr) : Prop :=
    forall a v, special (context_of L u) ThreadIdx a = eval (context_of L t) v (writer a).

  Section Pair.
    Variables (V : view) (setting : list expr) (u : thread).
    Local Notation ds := (steps (description_of k V)).
    Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).
    Hypothesis goals_hold : Forall contradictory (block_goals C V ds setting).
    Hypothesis partnered : partners X setting t u.
    Hypothesis another : t <> u.
    Hypothesis named : forall a, target a = b -> exists writer, writer_for C s a = Some writer /\ is_writer u writer.

    Lemma partner_wrote : False.
    Proof.
      destruct (the_read V thread_goals_hold)
        as (past & m & d & v & a & Begins & Index & Seen & Reads & Target & Needs).
      destruct (named a Target) as (writer & Writer & IsWriter). pose proof partnered as [_ Launched Block Placed _].
      pose proof goals_hold as Goals. unfold block_goals in Goals. rewrite !Forall_app in Goals.
      destruct Goals as (Phases & Fresh & Last & Leaving).
      set (needs := each_axis (fun x => Binary OEq (of_second (Special ThreadIdx x)) (of_first (writer x))) ++
                    map of_first (needs_writer C s a d)).
      assert (Goal : forall more, Forall contradictory (flat_map (for_writer C more) ds) ->
        Forall contradictory (more needs b d)).
      { intros more Goal. apply (Forall_each _ _ _ d) in Goal; [| apply Seen]. unfold for_writer in Goal.
        now rewrite Reads, Writer, Target in Goal. }
      assert (Needed : forall w, Forall (jointly L t u v w) needs).
      { intros w. apply Forall_app. split.
        - repeat constructor; apply holds_eq; rewrite of_first_eval, of_second_eval; apply IsWriter.
        - rewrite Forall_map. revert Needs. apply Forall_impl. intros e. unfold jointly, holds. now rewrite
        of_first_eval. }
      assert (Unpublished : forall before write between boundary, begins k X u ((before ++ write :: between) ++
        [boundary]) ->
        at_boundary V boundary = true -> (count V (before ++ write :: between) < count V past)%nat ->
        ~ writes_watched (context_of L u) b write).
      { intros before write between boundary Begins' Boundary Count Writes.
        apply (no_write_before V thread_goals_hold u before write); eauto using begins_app, begins_with;
          [| congruence |].
        - unfold writer_for in Writer. rewrite Target in Writer. destruct b; try discriminate. simpl. now rewrite Block.
        - rewrite <- Index. eapply boundary_between; eauto using partners_sym. }
      destruct (count V past) as [| n] eqn:Count.
      { apply Goal in Fresh. unfold before_any_boundary in Fresh. set (none := if_known _ _ _ _) in Fresh.
        assert (None : jointly L t u v v none).
        { subst none. destruct (ghost_term _ _) eqn:Term; [apply equal_holds | discriminate].
          rewrite (earlier_right _ _ _ _ _ _ Seen _ _ Term). exact (slots_stay V _ [] past 1 Count). }
        destruct (is_constant 0 none) eqn:Plain; [now rewrite (is_constant_eq _ _ Plain) in None|].
        apply (Forall_inv Fresh (context_of L t) (joint (context_of L u) v v)). constructor; [assumption|].
        rewrite !Forall_app. repeat split; [apply Needed | eapply first_facts, Seen | apply Placed]. }
      destruct (partner_came _ _ _ _ _ executed thread_goals_hold Phases _ _ partnered _ _ past m n Leaving Begins)
        as (past' & m' & d' & w & Begins' & Seen' & [[Boundary Count'] | (Count' & early & Early & Gone)]); [lia | |].
      - apply Goal, (Forall_each _ _ _ d') in Last; [| eauto using described_boundary].
        apply (pair_goal_sound _ _ executed _ thread_goals_hold _ _ _ Placed _ _ _ _ _ _ _ _ _ Last Seen Seen'),
          Forall_app.
        split; [| constructor; [| apply Needed]].
        + destruct (agreement _ _ _ _ _ executed thread_goals_hold Phases t u past (past' ++ [m'])) as [_ Slots];
            eauto using begins_app; [rewrite count_app, count_cons, Boundary; cbn; lia|].
          unfold equal_slots. rewrite Forall_map, Forall_forall. intros i Slot%Slots.
          eapply equal_ghost_supposed; [apply Seen | apply (later_right _ _ _ _ _ _ Seen') | exact Slot].
        + unfold jointly, holds. rewrite of_second_eval. apply (not_written_holds _ _ _ _ _ _ Seen').
          destruct (Z.eq_dec (ghosts_of X V u past' (wrote_watched (buffer_code b))) 0)
            as [| (before & write & between & -> & _ & Writes)%wrote_watched_sound]; [assumption|].
          destruct (Unpublished before write between m'); auto. lia.
      - apply Goal in Early.
        apply (pair_goal_sound _ _ executed _ thread_goals_hold _ _ _ Placed _ _ _ _ _ _ _ _ _ Early Seen Seen').
        constructor; [apply Gone|]. constructor; [| constructor; [| apply Needed]].
        { apply (phases_behind_holds _ _ _ _ _ _ _ _ _ _ _ _ _ _ Seen Seen'), b2z_nonzero, Z.ltb_lt. lia. }
        unfold jointly, holds. rewrite of_second_eval. apply holds_either.
        destruct (Z.eq_dec (ghosts_of X V u past' (wrote_watched (buffer_code b))) 0)
          as [| (before & write & after & -> & Relied & Writes)%wrote_watched_sound];
          [left; eapply not_written_holds; eassumption | right].
        destruct (ghost_term unsettled _) eqn:Term; [| discriminate]. unfold holds.
        rewrite (earlier_right _ _ _ _ _ _ Seen' _ _ Term). cbn [store_of].
        assert (Quiet : at_boundary V write = false).
        { apply access_not_boundary. unfold is_exposed in Relied. now destruct (access_of (doing write)). }
        destruct (count V after) eqn:After; [rewrite stays_unsettled; [easy | easy | now rewrite count_cons, Quiet]|].
        destruct (nth_boundary V after 0) as (between & boundary & rest & -> & Boundary & _); [lia|].
        rewrite app_comm_cons, app_assoc in Begins', Count'. rewrite count_app in Count'.
        destruct (Unpublished before write between boundary); eauto using begins_app, begins_with. lia.
    Qed.
  End Pair.

  Lemma thread_at (index_along : axis -> Z) : (forall a, 0 <= index_along a < along (block_dim L) a) ->
    exists u, launched L u /\ block u = block t /\ forall a, special (context_of L u) ThreadIdx a = index_along a.
  Proof.
    intros Range. pose proof (Range AxisX) as RangeX. pose proof (Range AxisY) as RangeY.
    pose proof (Range AxisZ) as RangeZ.
    cbn [along] in *. set (row := index_along AxisY + index_along AxisZ * along_y (block_dim L)).
    assert (Row : 0 <= row < along_y (block_dim L) * along_z (block_dim L)) by (subst row; nia).
    exists (Thread 0 (block t) (index_along AxisX + row * along_x (block_dim L))). split; [| split; [reflexivity|]].
    - split; [reflexivity|]. split; [apply launched_reader|]. unfold volume. rewrite <- Z.mul_assoc. cbn [rank]. nia.
    - intros []; cbn; rewrite <- ?Z.div_div, ?Z.div_add, ?(Z.div_small (index_along AxisX)), ?Z.add_0_l by lia;
        subst row.
      + now rewrite Z.mod_add, Z.mod_small by lia.
      + now rewrite Z.mod_add, Z.mod_small by lia.
      + now rewrite Z.div_add, Z.div_small by lia.
  Qed.

  Theorem watched_has_source : ~ Forall contradictory (supply_goals k C).
  Proof.
    unfold supply_goals. rewrite !Forall_app. intros (Thread & Goal & _ & Pairs & _).
    destruct (the_read _ Thread) as (past & m & d & v & a & _ & _ & Seen & Reads & Target & Needs).
    apply (Forall_each _ _ _ d) in Goal; [| apply Seen]. unfold writer_goal in Goal. rewrite Reads in Goal.
    apply (Forall_inv Goal (context_of L t) v). rewrite !Forall_app.
    repeat split; [| assumption | apply Seen | apply one_thread_holds; [apply executed | assumption]].
    destruct (writer_for C s a) as [writer|] eqn:Writer; repeat constructor. apply holds_negation.
    intros [Other%holds_negation Within]%holds_conjunction%Forall_cons_iff.
    destruct (thread_at (fun x => eval (context_of L t) v (writer x))) as (u & Launched & Block & Indices).
    { unfold each_axis in Within. rewrite !Forall_cons_iff, !holds_both, !holds_le, !holds_lt in Within.
      intros []; apply Within. }
    assert (Different : t <> u).
    { intros <-. apply Other, holds_conjunction. repeat constructor; apply holds_eq, Indices. }
    assert (Closed : is_writer u writer /\ writers C <> []).
    { unfold writer_for in Writer. destruct (target a); try discriminate. split; [| now destruct (writers C)].
      destruct (lookup s _) as [[| ? [| ? [| ? []]]]|]; try discriminate. injection Writer as <-.
      intros x w. now rewrite Indices, !without_variables_eval. }
    destruct (writers C); [easy|].
    destruct (plan_serves _ _ _ _ t u executed Pairs) as (V & setting & Partners & Thread' & Goals); auto.
    apply (partner_wrote V setting u); auto. intros a' Target'. exists writer. split; [| apply Closed].
    unfold writer_for in *. now rewrite Target', <- Target.
  Qed.
End Read.
