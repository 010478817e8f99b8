(** Two loads at a [uniform_loads] site give one value for one address ([loads_agree]): either nobody writes the
    buffer, or one thread announces the value before a barrier. *)

From Coq Require Import ZArith Bool List Relations Lia.
From Cuq Require Export Proof.Logs Proof.SameValue.
Import ListNotations.
Local Open Scope Z_scope.

Lemma buffer_beq_eq a b : buffer_beq a b = true <-> a = b.
Proof. destruct a, b; simpl; rewrite ?Z.eqb_eq; split; congruence. Qed.

Lemma beforehand_eval c now r ghost trips e :
  eval c (both_states now (store_of r ghost) trips) (beforehand e) = eval c (get r) e.
Proof. apply rename_eval. now intros []. Qed.

Lemma arrivals_counted c V log : Forall (faithful c) log ->
  ghosts c (update_of V) log block_arrivals = Z.of_nat (arrivals WholeBlock (map performed log)).
Proof.
  induction log as [| m log IH] using rev_ind; [reflexivity|]. intros [Earlier Last%Forall_inv]%Forall_app.
  rewrite ghosts_last, map_app, arrivals_app, Nat2Z.inj_add, <- IH by assumption.
  unfold advance, faithful, arrivals, block_arrivals in *. cbn [update_of map].
  destruct (performed m); try (rewrite Last; simpl; lia).
  - destruct Last as (a & Access & _). destruct (doing m); try discriminate; simpl; lia.
  - destruct Last as (x & [mask|] & ? & ? & -> & -> & _); simpl; [lia | reflexivity].
  - destruct Last as (? & -> & _). simpl. lia.
Qed.

Lemma stays_written c V past m later id offset bytes q :
  written_by (doing m) = Some (Access (Shared id) offset bytes q) ->
  ghosts c (update_of V) (past ++ m :: later) wrote_shared = 1.
Proof.
  intros Writes. induction later as [| a later IH] using rev_ind.
  - rewrite ghosts_last. unfold advance. simpl. now rewrite Writes.
  - rewrite app_comm_cons, app_assoc, ghosts_last. unfold advance. simpl.
    now destruct (written_by (doing a)) as [[[] ? ? ?]|].
Qed.

Lemma arrivals_mono g (l : list action) i j :
  (i <= j)%nat -> (arrivals g (firstn i l) <= arrivals g (firstn j l))%nat.
Proof.
  intros Le. rewrite <- (firstn_skipn i (firstn j l)), firstn_firstn, Nat.min_l, arrivals_app by assumption.
  lia.
Qed.

Lemma arrival_within g (l : list action) n : forall i, (n < arrivals g (firstn i l))%nat ->
  exists j s what offer lane, (j < i)%nat /\ nth_error l j = Some (Arrived s g what offer lane) /\
    n = arrivals g (firstn j l).
Proof.
  revert n. unfold arrivals. induction l as [| a l IH]; intros n [| i]; simpl; try lia. intros Below.
  destruct (arrives_in g a) eqn:Arrives; [destruct n as [| n]|].
  - destruct a as [| | s h what offer lane | | | |]; try discriminate. simpl in Arrives.
    destruct (group_eq_dec g h) as [<-|]; [| discriminate]. exists 0%nat, s, what, offer, lane. repeat split.
    lia.
  - destruct (IH n i) as (j & s & what & offer & lane & Before & Nth & Count); [simpl in Below; lia|].
    exists (S j), s, what, offer, lane. simpl. rewrite Arrives. simpl. repeat split; auto. lia.
  - destruct (IH n i Below) as (j & s & what & offer & lane & Before & Nth & Count).
    exists (S j), s, what, offer, lane. simpl. rewrite Arrives. repeat split; auto. lia.
Qed.

Section UniformLoads.
  Variables (k : kernel) (X : execution) (V : view).
  Local Notation L := (launch_of X).
  Local Notation G := (graph_of X).
  Hypothesis executed : executes X k.
  Hypothesis thread_goals_hold : Forall contradictory (thread_goals k V (description_of k V)).

  Definition turns_before (e : event) : nat :=
    arrivals WholeBlock (firstn (index_of e) (trace X (thread_of e))).

  Lemma in_order e f a b : action_at X e = Some a -> action_at X f = Some b ->
    thread_of e = thread_of f -> (index_of e < index_of f)%nat -> base_cause G e f.
  Proof.
    intros First Second Thread Index. apply t_step. left. unfold po, happens. simpl. now rewrite First, Second.
  Qed.

  Lemma returns_last e f a :
    action_at X e = Some Returned -> action_at X f = Some a -> thread_of f = thread_of e ->
    (index_of f <= index_of e)%nat.
  Proof.
    unfold action_at. intros (before & later & Trace & Index)%nth_error_split Other Thread.
    rewrite Thread in Other.
    assert (Within : (index_of f < length (trace X (thread_of e)))%nat) by (apply nth_error_Some; congruence).
    destruct (threads_run _ _ executed (thread_of e)) as [now Runs]. destruct later as [| next later].
    - rewrite Trace, app_length in Within. simpl in Within. lia.
    - now destruct (runs_adjacent _ _ _ _ Runs _ _ _ _ Trace).
  Qed.

  Lemma leaves_before e f a s g what offer lane :
    action_at X e = Some (Arrived s g what offer lane) -> action_at X f = Some a -> thread_of f = thread_of e ->
    (index_of e < index_of f)%nat ->
      exists v, action_at X (Event (thread_of e) (S (index_of e))) = Some (Left v).
  Proof.
    unfold action_at. intros (before & later & Trace & Index)%nth_error_split Other Thread Later.
    rewrite Thread in Other.
    assert (Within : (index_of f < length (trace X (thread_of e)))%nat) by (apply nth_error_Some; congruence).
    destruct (threads_run _ _ executed (thread_of e)) as [now Runs]. cbn [thread_of index_of].
    destruct later as [| next later].
    - rewrite Trace, app_length in Within. simpl in Within. lia.
    - destruct (proj1 (runs_adjacent _ _ _ _ Runs _ _ _ _ Trace) eq_refl) as [v ->]. exists v.
      rewrite Trace, nth_error_app2 by lia. now replace (S (index_of e) - length before)%nat with 1%nat by lia.
  Qed.

  Section Load.
    Variables (s : site) (load : uniform_load).
    Hypothesis is_stable : lookup s (uniform_loads V) = Some load.

    (** The event [e] as a transition, with what [uniformity_demand] demands of it. *)
    Lemma demand_met e a log : action_at X e = Some a -> log_of k X (thread_of e) log ->
      let c := context_of L (thread_of e) in
      exists past m rest, log = past ++ m :: rest /\ length past = index_of e /\ performed m = a /\ faithful c m /\
        let ghost := ghosts c (update_of V) past in
        let before := store_of (on_entry m) ghost in
        ghost block_arrivals = Z.of_nat (turns_before e) /\
        forall claim, uniformity_demand s load (doing m) = Some claim -> holds c (both_states before before 0) claim.
    Proof.
      intros Action Log c. pose proof (action_launched _ _ executed _ _ Action) as Launched.
      destruct (action_transition _ _ executed _ thread_goals_hold _ _ _ Action Log)
        as (past & m & rest & -> & Index & Performed).
      destruct (log_described _ _ executed _ thread_goals_hold _ _ Launched Log) as [Trace Described].
      apply log_faithful, Forall_app in Log as [Earlier Faithful%Forall_inv]. exists past, m, rest.
      repeat split; auto.
      - rewrite arrivals_counted by assumption. unfold turns_before.
        now rewrite <- Trace, <- Index, firstn_map, firstn_app, firstn_all, Nat.sub_diag, app_nil_r.
      - intros claim Demanded Fails.
        destruct (Described _ _ _ eq_refl) as (d & v & Step & [Statement Facts Terms _]).
        pose proof thread_goals_hold as Goal. unfold thread_goals in Goal. rewrite Forall_map in Goal.
        apply Forall_app, proj2, Forall_app, proj1 in Goal.
        apply (Forall_each _ _ _ (s, load)) in Goal; [| now apply lookup_in].
        apply (Forall_each _ _ _ d) in Goal; [| assumption].
        cbv beta in Goal. rewrite Statement, Demanded in Goal. apply (Forall_inv Goal c v), Forall_app.
        split; [| apply one_thread_holds; [apply executed | assumption]].
        destruct (two_states _ _ _ claim) eqn:Term; [constructor|]; auto.
        apply holds_negation. unfold holds, c. now rewrite (two_states_eval _ _ _ _ _ _ _ _ _ Terms Terms Term).
    Qed.

    Corollary demanded e a : action_at X e = Some a ->
      let c := context_of L (thread_of e) in
      exists m ghost, performed m = a /\ faithful c m /\ ghost block_arrivals = Z.of_nat (turns_before e) /\
        let before := store_of (on_entry m) ghost in
        forall claim, uniformity_demand s load (doing m) = Some claim -> holds c (both_states before before 0) claim.
    Proof.
      intros Action. destruct (has_log _ _ executed (thread_of e)) as [log Log].
      destruct (demand_met _ _ _ Action Log) as (past & m & _ & _ & _ & Rest).
      now exists m, (ghosts_of X V (thread_of e) past).
    Qed.

    Lemma write_transition c m site kind q offset bytes read written :
      faithful c m -> performed m = Accessed site kind q (loads_from load) offset bytes read written ->
        kind <> Read ->
      exists address, written_by (doing m) = Some (Access (loads_from load) address bytes q) /\
        offset = eval c (get (on_entry m)) address.
    Proof.
      unfold faithful, written_by. intros Faithful Performed Writes. rewrite Performed in Faithful.
      destruct Faithful as ([] & -> & -> & -> & -> & -> & _). destruct kind; simpl; now eauto.
    Qed.

    Lemma writer_action w t offset : writes_here G (place_for t (loads_from load)) offset w ->
      exists site kind q first bytes read written,
        action_at X w = Some (Accessed site kind q (loads_from load) first bytes read written) /\
          kind <> Read /\
        first <= offset < first + bytes /\
          place_for t (loads_from load) = place_for (thread_of w) (loads_from load).
    Proof.
      intros [Writes (site & kind & q & b & first & bytes & read & written & Action & Place &
        Range)%covering_action].
      assert (b = loads_from load) as -> by (destruct b, (loads_from load); simpl in Place; congruence).
      exists site, kind, q, first, bytes, read, written. repeat split; auto; try lia.
      unfold writes, kind_of in Writes. simpl in Writes. rewrite Action in Writes. now intros ->.
    Qed.

    Definition loaded (t : thread) (offset value : Z) : Prop :=
      fits (8 * loads_bytes load) value = true /\ exists i q written,
        action_at X (Event t i) =
          Some (Accessed s Read q (loads_from load) offset (loads_bytes load) value written).

    Lemma nobody_writes w t offset :
      reason load = NeverWritten -> ~ writes_here G (place_for t (loads_from load)) offset w.
    Proof.
      intros Never (site & kind & q & first & bytes & read & written & Action & Writes & _)%writer_action.
      destruct (demanded _ _ Action) as (m & ghost & Performed & Faithful & _ & Demand).
      destruct (write_transition _ _ _ _ _ _ _ _ _ Faithful Performed Writes) as (address & Written & _).
      apply (Demand (Const 0)); [| reflexivity].
      unfold uniformity_demand. rewrite Written, Never, (proj2 (buffer_beq_eq _ _)) by reflexivity.
      now destruct (loads_from load).
    Qed.

    Section Broadcast.
      Variables (how : broadcast) (id : Z).
      Hypothesis announced : reason load = Announced how.
      Hypothesis in_shared : loads_from load = Shared id.

      Lemma loads_after r q offset bytes value written :
        action_at X r = Some (Accessed s Read q (Shared id) offset bytes value written) ->
        offset = cell how /\ (turn how < turns_before r)%nat.
      Proof.
        intros Action. destruct (demanded _ _ Action) as (m & ghost & Performed & Faithful & Turns & Demand).
        unfold faithful in Faithful. rewrite Performed in Faithful.
        destruct Faithful as (a & Access & _ & _ & -> & _).
        unfold uniformity_demand in Demand. rewrite announced, in_shared in Demand.
        destruct (doing m) as [| | | | | | | ? ? ? ? [] | | | | | | | | |]; try discriminate.
        injection Access as -> ->.
        cbn [written_by access_of is_read] in Demand. rewrite Pos.eqb_refl in Demand.
        specialize (Demand _ eq_refl).
        rewrite holds_both, holds_eq, holds_lt, beforehand_eval in Demand.
        cbn [eval both_states store_of] in Demand. lia.
      Qed.

      Lemma turn_at_gate e site : arrival X e site WholeBlock (turn how) -> site = gate how.
      Proof.
        intros [(what & offer & lane & Action) Turn].
        destruct (demanded _ _ Action) as (m & ghost & Performed & Faithful & Turns & Demand).
        unfold faithful in Faithful. rewrite Performed in Faithful.
        destruct Faithful as (x & [mask|] & ? & ? & Doing & [=] & _).
        unfold uniformity_demand in Demand. rewrite announced, in_shared, Doing in Demand.
        cbn [written_by access_of] in Demand.
        destruct (Pos.eqb_spec site (gate how)); [assumption|]. specialize (Demand _ eq_refl).
        rewrite holds_ne in Demand. cbn [eval both_states store_of] in Demand. unfold turns_before in Turns.
        lia.
      Qed.

      (** [w] writes a byte of the cell. *)
      Definition announces (t : thread) (w : event) : Prop :=
        exists offset, cell how <= offset < cell how + loads_bytes load /\
          writes_here G (place_for t (loads_from load)) offset w.

      Lemma announcer t w : announces t w ->
        thread_of w = Thread 0 (block t) (writer how) /\ (turns_before w <= turn how)%nat /\
        forall e, thread_of e = thread_of w -> action_at X e = Some Returned -> (turn how < turns_before e)%nat.
      Proof.
        intros (offset & Cell & (site & kind & q & first & bytes & read & written & Action & Writes & Range &
          Place)%writer_action).
        destruct (has_log _ _ executed (thread_of w)) as [log Log].
        pose proof (launch_admitted _ _ executed) as Admits.
        destruct (demand_met _ _ _ Action Log)
          as (past & m & rest & Split & Index & Performed & Faithful & Turns & Demand).
        destruct (write_transition _ _ _ _ _ _ _ _ _ Faithful Performed Writes) as (address & Written & First).
        unfold uniformity_demand in Demand.
        rewrite Written, (proj2 (buffer_beq_eq _ _)), announced, in_shared in Demand by reflexivity.
        specialize (Demand _ eq_refl).
        rewrite !holds_either, holds_both, holds_eq, !holds_le, beforehand_eval, (rank_term_eval _ _ Admits)
          in Demand.
        cbn [eval both_states store_of Syntax.address width] in Demand. rewrite in_shared in Place, Written.
        assert (Rank : rank (thread_of w) = writer how) by lia. repeat split; [| lia |].
        { destruct (action_launched _ _ executed _ _ Action) as [Gpu _]. destruct (thread_of w). simpl in *.
          congruence. }
        clear Demand Turns. intros e Thread Returns.
        pose proof (returns_last _ _ _ Returns Action (eq_sym Thread)) as Later.
        rewrite <- Thread in Log, Rank.
        destruct (demand_met _ _ _ Returns Log)
          as (past' & m' & rest' & Split' & Index' & Performed' & Doing & Turns & Demand).
        unfold faithful in Doing. rewrite Performed' in Doing. unfold uniformity_demand in Demand.
        rewrite announced, in_shared, Doing in Demand.
        specialize (Demand _ eq_refl).
        rewrite holds_negation, !holds_both, holds_eq, holds_le, (rank_term_eval _ _ Admits) in Demand.
        unfold holds in Demand. cbn [eval both_states store_of] in Demand.
        assert (Wrote : nth_error (past' ++ m' :: rest') (length past) = Some m)
          by now rewrite <- Split', Split, nth_error_app2, Nat.sub_diag.
        destruct (Nat.eq_dec (length past) (length past')) as [Same|].
        - rewrite Same, nth_error_app2, Nat.sub_diag in Wrote by reflexivity. simpl in Wrote. congruence.
        - rewrite nth_error_app1 in Wrote by lia. apply nth_error_split in Wrote as (before & between & -> & _).
          rewrite (stays_written _ _ _ _ _ _ _ _ _ Written) in Demand. lia.
      Qed.

      Lemma turn_taken e : (turn how < turns_before e)%nat ->
        exists i what offer lane, (i < index_of e)%nat /\
          arrival X (Event (thread_of e) i) (gate how) WholeBlock (turn how) /\
          action_at X (Event (thread_of e) i) = Some (Arrived (gate how) WholeBlock what offer lane).
      Proof.
        intros (i & site & what & offer & lane & Before & Action & Turn)%arrival_within.
        exists i, what, offer, lane.
        assert (Arrival : arrival X (Event (thread_of e) i) site WholeBlock (turn how)) by (split; eauto).
        now rewrite <- (turn_at_gate _ _ Arrival).
      Qed.

      Lemma announced_before w r a :
        announces (thread_of r) w -> action_at X r = Some a -> (turn how < turns_before r)%nat ->
        base_cause G w r.
      Proof.
        intros Announces Read (i & what & offer & lane & Before & Own & Arrives)%turn_taken.
        destruct (announcer _ _ Announces) as (Thread & Early & Stays).
        destruct Announces as (? & _ & (? & ? & ? & ? & ? & ? & ? & Write & _)%writer_action).
        assert (Block : block (thread_of r) = block (thread_of w)) by now rewrite Thread.
        assert (Came : exists f, thread_of f = thread_of w /\ arrival X f (gate how) WholeBlock (turn how)).
        { destruct (leaves_before _ _ _ _ _ _ _ _ Arrives Read eq_refl Before) as [v Leaves].
          destruct (proj1 (meetings_completed _ _ executed _ _ _ _ _ _ _ Arrives Leaves) (thread_of w))
            as [(f & Same & _ & s1 & s2 & n & [_ Turn] & Other & _) | [j Returns]%In_nth_error];
            [eapply action_launched; eassumption | now split | |].
          - rewrite <- (proj2 Own) in Turn. subst n. exists f. now rewrite <- (turn_at_gate _ _ Other).
          - destruct (turn_taken _ (Stays (Event (thread_of w) j) eq_refl Returns))
              as (? & _ & _ & _ & _ & Arrival & _).
            eexists. now split; [| exact Arrival]. }
        destruct Came as (f & Same & Other). pose proof Other as [(? & ? & ? & Comes) Turn].
        eapply t_trans; [apply (in_order _ _ _ _ Write Comes); [auto|] | eapply t_trans;
          [| now apply (in_order _ _ _ _ Arrives Read)]].
        - apply Nat.nle_gt. intros Late.
          assert (index_of f <> index_of w) by (unfold action_at in *; congruence).
          unfold turns_before in Early. unfold action_at in Comes. rewrite Same in *.
          pose proof (arrivals_mono WholeBlock (trace X (thread_of w)) (S (index_of f)) (index_of w)) as More.
          apply nth_error_split in Comes as (before & later & Trace & Index). rewrite Trace, <- Index in *.
          rewrite firstn_app, firstn_all, Nat.sub_diag, app_nil_r in Turn.
          rewrite (firstn_app (S _)), firstn_all2, Nat.sub_succ_l, Nat.sub_diag, arrivals_app in More by lia.
          unfold arrivals at 2 in More. simpl in More. lia.
        - apply t_step. do 3 right. exists WholeBlock. repeat split; simpl; try congruence; eauto 7.
      Qed.
    End Broadcast.

    Lemma sees_all_writes t i q offset value written byte :
      action_at X (Event t i) =
        Some (Accessed s Read q (loads_from load) offset (loads_bytes load) value written) ->
      offset <= byte < offset + loads_bytes load ->
      let here := writes_here G (place_for t (loads_from load)) byte in
      (forall w, here w -> cause G w (Event t i)) /\
        (forall v w, here v -> here w -> v = w \/ cause G v w \/ cause G w v) /\
      forall id, loads_from load <> Local id.
    Proof.
      intros Action Range here.
      destruct (demanded _ _ Action) as (m & ghost & _ & _ & _ & Demand). unfold uniformity_demand in Demand.
      destruct (reason load) as [| how] eqn:Reason.
      - pose proof (fun w => nobody_writes w t byte Reason) as Nobody.
        repeat split; try (intros w; intros; now destruct (Nobody w)).
        intros id Local. rewrite Local in Demand. now apply (Demand _ eq_refl).
      - destruct (loads_from load) as [| id |] eqn:Buffer in Demand; try now destruct (Demand _ eq_refl).
        clear Demand.
        pose proof Action as Load. rewrite Buffer in Load.
        apply (loads_after _ _ Reason Buffer) in Load as [-> After].
        assert (Announces : forall w, here w -> announces how t w) by (intros w Here; now exists byte).
        repeat split; [| | congruence].
        + intros w Here%Announces. left. eapply announced_before; eassumption.
        + intros v w First Second.
          pose proof (proj1 (announcer _ _ Reason Buffer _ _ (Announces _ First))) as Thread.
          rewrite <- (proj1 (announcer _ _ Reason Buffer _ _ (Announces _ Second))) in Thread.
          apply writer_action in First as (? & ? & ? & ? & ? & ? & ? & First & _), Second
            as (? & ? & ? & ? & ? & ? & ? & Second & _).
          destruct (Nat.lt_total (index_of v) (index_of w)) as [| [|]];
            [right; left; left | left | right; right; left];
            eauto using in_order. destruct v, w. simpl in *. congruence.
    Qed.

    Theorem loads_agree t u offset a b : loaded t offset a -> loaded u offset b ->
      place_for t (loads_from load) = place_for u (loads_from load) \/ block t = block u -> a = b.
    Proof.
      intros (FitsA & i & q & w & First) (FitsB & j & q' & w' & Second) Place.
      apply (bytes_equal _ _ _ FitsA FitsB). intros n Range.
      destruct (sees_all_writes _ _ _ _ _ _ (offset + n) First) as (Before & Ordered & Shares); [lia|].
      destruct (sees_all_writes _ _ _ _ _ _ (offset + n) Second) as (Before' & _); [lia|].
      assert (Same : place_for t (loads_from load) = place_for u (loads_from load)).
      { destruct Place as [| Block]; [assumption|].
        destruct (loads_from load) as [| | id]; simpl; [| | destruct (Shares id)]; congruence. }
      pose proof (same_byte G _ _ (ptx_allows _ _ executed) Ordered (Event t i) (Event u j)) as Bytes.
      rewrite <- Same in Before'.
      unfold sees_all, byte_read, kind_of, covers at 1 2, footprint_of in Bytes. simpl in Bytes.
      rewrite First, Second in Bytes. simpl in Bytes.
      replace (offset + n - offset) with n in Bytes by lia.
      apply Bytes; (split; [reflexivity | split; [eexists; repeat split; simpl; auto; lia | assumption]]).
    Qed.
  End Load.

  (** * The ghosts that remember these loads *)

  Definition records_last_loads (t : thread) (ghost : positive -> Z) : Prop :=
    forall s load, lookup s (uniform_loads V) = Some load ->
      (ghost (last_offset s) = 0 /\ ghost (last_value s) = 0) \/
      exists offset, ghost (last_offset s) = 2 * offset + 1 /\ loaded s load t offset (ghost (last_value s)).

  Lemma uniform_load_at_inv s load statement x offset :
    lookup s (uniform_loads V) = Some load -> uniform_load_at V s statement = Some (x, offset) ->
    exists q, statement = Load s x (Access (loads_from load) offset (loads_bytes load) q).
  Proof.
    intros Stable. destruct statement as [| | | | | s' y [b at_ bytes q] | | | | | | | | | | |]; try discriminate.
    simpl. rewrite Stable.
    destruct (Pos.eqb_spec s' s) as [->|]; [| discriminate]. destruct (_ && _) eqn:Same; [| discriminate].
    apply andb_prop in Same as [->%buffer_beq_eq ->%Z.eqb_eq]. intros [= -> ->]. eauto.
  Qed.

  Lemma log_records_last_loads t past :
    launched L t -> forall rest, log_of k X t (past ++ rest) -> records_last_loads t (ghosts_of X V t past).
  Proof.
    intros Launched. induction past as [| m past IH] using rev_ind; intros rest Log s load Stable; [now left|].
    rewrite <- app_assoc in Log. unfold ghosts_of. rewrite ghosts_last. unfold advance.
    cbn [update_of last_offset last_value].
    destruct (uniform_load_at V s (doing m)) as [[x offset]|] eqn:Loads; [right | exact (IH _ Log _ _ Stable)].
    apply (uniform_load_at_inv _ _ _ _ _ Stable) in Loads as [q Doing].
    destruct (transition_action _ _ executed _ thread_goals_hold _ _ _ _ Launched Log) as [Action Faithful].
    unfold faithful in Faithful. rewrite Doing in Faithful.
    exists (eval (context_of L t) (get (on_entry m)) offset). cbn [option_map fst snd eval apply_binary].
    split; [now rewrite beforehand_eval|].
    destruct (performed m); try discriminate;
      [| now destruct Faithful as (? & ? & ? & ? & ? & _) | now destruct Faithful as (? & ? & _)].
    destruct Faithful as (a & [= <- <- <-] & -> & -> & -> & -> & -> & Fits). split; eauto.
  Qed.
End UniformLoads.
