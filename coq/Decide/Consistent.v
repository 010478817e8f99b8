(** A boolean test that says of a finite graph exactly what [consistent] says. *)

From Coq Require Import ZArith Bool Lia List Relations.
From Cuq Require Export Decide.Relation Common.Table.
Import ListNotations.

Register Inline andb.
Register Inline orb.

(** The four relations that a graph chooses, in a form that computes. *)
Record choices := Choices { co_test : test; sc_test : test; barrier_test : test; dep_test : test }.

Definition po_test : test :=
  fun m n => same_thread (who m) (who n) && (index_of (event_of m) <? index_of (event_of n))%nat.
Definition identical : test := fun m n => same_event (event_of m) (event_of n).
Definition excluding (r : test) : test := fun m n => negb (r m n).
Definition inverse (r : test) : test := fun m n => r n m.

Definition any_byte (n : node) (p : place -> Z -> bool) : bool :=
  match touched n with Some f => any (p (place_of f)) (range (offset_of f) (width_of f)) | None => false end.

Section Checker.
  Variables (G : graph) (nodes : list node) (chosen : choices).

  Definition byte_is_sourced (r : node) (p : place) (offset : Z) : bool :=
    match source G (event_of r) offset with
    | Some e =>
        let w := node_in G e in
        negb (identical w r) && is_write w && covering w p offset && (read_byte r offset =? written_byte w offset)%Z
    | None => (read_byte r offset =? initial G p offset)%Z
    end.

  Definition reads_are_sourced : bool :=
    negb (any (fun r => is_read r && any_byte r (fun p offset => negb (byte_is_sourced r p offset))) nodes).

  Definition is_well_formed : bool :=
    let co := co_test chosen in
    let sc := sc_test chosen in
    included nodes (fun v w => is_write v && is_write w && mutually_strong v w) (fun v w => co v w || co w v) &&
    included nodes co (fun v w => is_write v && is_write w) &&
    included nodes co (excluding identical) &&
    included nodes (compose nodes co co) co &&
    included nodes sc (fun m n => is_sc m && is_sc n && mutually_strong m n) &&
    included nodes (fun m n => is_sc m && is_sc n && mutually_strong m n) (fun m n => sc m n || sc n m) &&
    included nodes (dep_test chosen) po_test &&
    reads_are_sourced.

  Definition rf_test : test := fun w r =>
    is_read r && any_byte r (fun _ offset =>
      match source G (event_of r) offset with Some e => same_event e (event_of w) | None => false end).

  Definition fr_test : test := fun r w =>
    is_read r && is_write w && negb (identical r w) && any_byte r (fun p offset =>
      covering w p offset &&
        match source G (event_of r) offset with Some v => co_test chosen (node_in G v) w | None => true end).

  Definition observation_test (rf : test) : test := closure nodes (fun w r => rf w r && mutually_strong w r).

  Definition hands_over_test (observation : test) : test :=
    let release first w := release_shape first w && (identical first w || po_test first w) in
    let acquire r last := acquire_shape r last && (identical r last || po_test r last) in
    fun first last => mutually_strong first last &&
      compose nodes release (compose nodes observation acquire) first last.

  Definition base_cause_test (observation : test) : test :=
    closure nodes (fun m n =>
      po_test m n || (hands_over_test observation m n || (sc_test chosen m n || barrier_test chosen m n))).

  Definition cause_test (observation base : test) : test :=
    memo nodes (fun m n => base m n || compose nodes observation base m n).

  Definition meets_axioms : bool :=
    let co := co_test chosen in
    let rf := memo nodes rf_test in
    let fr := memo nodes fr_test in
    let observation := observation_test rf in
    let base := base_cause_test observation in
    let cause := cause_test observation base in
    included nodes (fun v w => is_write v && is_write w && overlapping v w && (cause v w || observation v w)) co &&
    included nodes (sc_test chosen) (excluding (inverse base)) &&
    included nodes (fun w r => rf w r && mutually_strong w r) (excluding (inverse fr)) &&
    included nodes (fun a w => is_write a && fr a w && mutually_strong a w) (excluding (inverse co)) &&
    included nodes (closure nodes (fun m n => rf m n || dep_test chosen m n)) (excluding identical) &&
    included nodes rf (excluding (inverse base)) &&
    included nodes fr (excluding (inverse cause)).

  Definition is_consistent : bool := is_well_formed && meets_axioms.
End Checker.

Section Agreement.
  Variables (G : graph) (events : list event) (chosen : choices).
  Local Notation N := (node_in G).
  Local Notation nodes := (map (node_in G) events).

  Definition decides (r : test) (R : relation event) : Prop := agrees G r R /\ within G R.

  Hypothesis finite : enumerates G events.
  Hypothesis co_given : decides (co_test chosen) (co G).
  Hypothesis sc_given : decides (sc_test chosen) (sc G).
  Hypothesis barrier_given : decides (barrier_test chosen) (barrier G).
  Hypothesis dep_given : decides (dep_test chosen) (dep G).

  Let co_agrees := proj1 co_given.
  Let sc_agrees := proj1 sc_given.
  Let barrier_agrees := proj1 barrier_given.
  Let dep_agrees := proj1 dep_given.

  Lemma po_agrees : agrees G po_test (po G).
  Proof. intros e f ? ?. unfold po_test, po. rewrite andb_true_iff, same_thread_iff, Nat.ltb_lt. cbn. tauto. Qed.

  Lemma identical_iff e f : identical (N e) (N f) = true <-> e = f.
  Proof. apply same_event_iff. Qed.

  Lemma negb_iff b : negb b = true <-> b <> true.
  Proof. now destruct b. Qed.

  (** Turns each test in the goal into the proposition that it stands for. *)
  Local Ltac as_propositions :=
    unfold excluding, inverse; cbn beta;
    repeat first [rewrite andb_true_iff | rewrite orb_true_iff | rewrite negb_iff];
    rewrite ?is_read_iff, ?is_write_iff, ?is_sc_iff, ?mutually_strong_iff, ?overlapping_iff, ?identical_iff;
    repeat match goal with
           | same : agrees G ?r _ |- context [?r (N ?e) (N ?f)] => rewrite (same e f) by assumption
           end.

  Local Ltac agreement := intros ? ? ? ?; as_propositions; try reflexivity; tauto.

  Local Hint Resolve acts_happens reads_acts writes_acts sc_fence_acts : core.

  Lemma any_byte_iff e p : any_byte (N e) p = true <-> exists q offset, covers G e q offset /\ p q offset = true.
  Proof.
    unfold any_byte, covers. rewrite touched_eq. destruct (footprint_of G e) as [f |].
    - rewrite any_iff. split; [intros (offset & ?%in_range & ?); eauto 7 |].
      intros (q & offset & (? & [= <-] & <- & ?%in_range) & ?). eauto.
    - split; [easy | now intros (? & ? & (? & ? & _) & _)].
  Qed.

  (** * Well-formedness *)

  Definition sourced (r : event) (p : place) (offset : Z) : Prop :=
    match source G r offset with
    | Some w => w <> r /\ writes G w /\ covers G w p offset /\ byte_read G r offset = byte_written G w offset
    | None => byte_read G r offset = initial G p offset
    end.

  Lemma byte_is_sourced_iff r p offset : byte_is_sourced G (N r) p offset = true <-> sourced r p offset.
  Proof.
    unfold byte_is_sourced, sourced. cbn [event_of node_in]. destruct (source G r offset); as_propositions;
      rewrite ?covering_iff, Z.eqb_eq, read_byte_eq, ?written_byte_eq; tauto.
  Qed.

  Lemma reads_are_sourced_iff :
    reads_are_sourced G nodes = true <-> forall r p offset, reads G r -> covers G r p offset -> sourced r p offset.
  Proof.
    unfold reads_are_sourced. rewrite negb_iff, (any_node_iff G events finite). split.
    - intros none r p offset ? ?. apply byte_is_sourced_iff, not_false_iff_true. intros fails. apply none.
      exists r. split; [auto |]. rewrite andb_true_iff, is_read_iff, any_byte_iff. split; [easy |].
      exists p, offset. now rewrite fails.
    - intros all (r & _ & [?%is_read_iff (p & offset & ? & fails%negb_iff)%any_byte_iff]%andb_true_iff).
      now apply fails, byte_is_sourced_iff, all.
  Qed.

  Local Ltac inclusion A B :=
    match goal with |- context [included nodes ?a ?b = true] =>
      rewrite (included_iff G events finite a A b B);
        [| first [assumption | agreement] | first [assumption | agreement] |]
    end.

  Lemma is_well_formed_iff : is_well_formed G nodes chosen = true <-> well_formed G.
  Proof.
    pose proof po_agrees. pose proof (compose_agrees G events finite _ _ _ _ co_agrees co_agrees (proj2 co_given)).
    unfold is_well_formed. rewrite !andb_true_iff, reads_are_sourced_iff.
    inclusion (fun v w => writes G v /\ writes G w /\ morally_strong G v w) (fun v w => co G v w \/ co G w v);
      [| intros v w (? & ? & _); auto].
    inclusion (co G) (fun v w => writes G v /\ writes G w); [| apply co_given].
    inclusion (co G) (fun v w : event => v <> w); [| apply co_given].
    inclusion (fun u w => exists v, co G u v /\ co G v w) (co G); [| now intros u w (v & ?%co_given & ?%co_given)].
    inclusion (sc G) (fun e f => is_sc_fence G e /\ is_sc_fence G f /\ morally_strong G e f); [| apply sc_given].
    inclusion (fun e f => is_sc_fence G e /\ is_sc_fence G f /\ morally_strong G e f)
      (fun e f => sc G e f \/ sc G f e);
      [| intros e f (? & ? & _); auto].
    inclusion (dep G) (po G); [| apply dep_given].
    split.
    - intros [[[[[[[total ?] distinct] chains] ?] ?] ?] ?]. split; auto.
      + intros u v w ? ?. eauto.
      + intros w loop. now apply distinct in loop.
    - intros [? ? chains no_loop total ? sc_all ?]. repeat apply conj; auto.
      + intros v w (? & ? & ?). auto.
      + intros v w loop ->. now apply no_loop in loop.
      + intros u w (v & ? & ?). now apply chains with v.
      + intros e f (? & ? & ?). auto.
  Qed.

  (** * The derived relations *)

  Section Derived.
    Hypothesis formed : well_formed G.

    Lemma source_happens r p offset w :
      reads G r -> covers G r p offset -> source G r offset = Some w -> happens G w.
    Proof.
      intros reading covered from. pose proof (reads_have_sources G formed r p offset reading covered) as value.
      rewrite from in value. now apply acts_happens, writes_acts.
    Qed.

    Lemma rf_decided : decides (memo nodes (rf_test G)) (rf G).
    Proof.
      split; [apply (memo_agrees G events finite) |
              intros w r (p & offset & ? & ? & ?); eauto using source_happens].
      intros w r _ _. unfold rf_test, rf. rewrite andb_true_iff, is_read_iff, any_byte_iff. cbn [event_of node_in].
      split.
      - intros (? & p & offset & ? & from). exists p, offset. destruct (source G r offset); [| easy].
        now apply same_event_iff in from as ->.
      - intros (p & offset & ? & ? & from). split; [easy |]. exists p, offset. now rewrite from, same_event_iff.
    Qed.

    Lemma fr_decided : decides (memo nodes (fr_test G chosen)) (fr G).
    Proof.
      split; [apply (memo_agrees G events finite) | intros r w (_ & ? & ? & _); auto].
      intros r w _ in_w. unfold fr_test, fr. as_propositions. rewrite any_byte_iff. cbn [event_of node_in].
      assert (forall p offset, reads G r -> covers G r p offset ->
        (match source G r offset with Some v => co_test chosen (N v) (N w) | None => true end = true <->
         match source G r offset with Some v => co G v w | None => True end)) as overwritten.
      { intros p offset ? ?. destruct (source G r offset) eqn:from; [| easy].
        apply co_agrees; eauto using source_happens. }
      split.
      - intros ([[? ?] ?] & p & offset & ? & [?%covering_iff ?%(overwritten p)]%andb_true_iff); eauto 9.
      - intros (? & ? & ? & p & offset & ? & ? & ?). split; [easy |]. exists p, offset.
        now rewrite andb_true_iff, covering_iff, (overwritten p).
    Qed.

    Lemma observation_decided rf' : decides rf' (rf G) -> decides (observation_test nodes rf') (observation G).
    Proof.
      intros [same inside].
      assert (within G (fun w r => rf G w r /\ morally_strong G w r)) by (intros w r []; auto).
      split; [apply (closure_agrees G events finite); [agreement | easy] | now apply closure_within].
    Qed.

    Lemma hands_over_agrees seen :
      decides seen (observation G) -> agrees G (hands_over_test nodes seen) (hands_over G).
    Proof.
      intros [same inside]. pose proof po_agrees. unfold hands_over_test.
      set (release := fun first w => release_shape first w && _).
      set (acquire := fun r last => acquire_shape r last && _).
      assert (agrees G release (release_pattern G)) as releasing
        by (intros e f ? ?; rewrite release_pattern_iff; unfold release; now as_propositions).
      assert (agrees G acquire (acquire_pattern G)) as acquiring
        by (intros e f ? ?; rewrite acquire_pattern_iff; unfold acquire; now as_propositions).
      assert (within G (release_pattern G)) as released
        by (intros e f ((? & ? & ? & _) & ? & _); split; eauto using qualified_acts).
      pose proof (compose_agrees G events finite _ _ _ _ releasing
                    (compose_agrees G events finite _ _ _ _ same acquiring inside) released) as chain.
      intros e f ? ?. rewrite andb_true_iff, mutually_strong_iff, (chain e f) by easy. unfold hands_over.
      split; [intros (? & w & ? & r & ? & ?) | intros (? & w & r & ? & ? & ?)]; eauto 6.
    Qed.

    Lemma base_cause_decided seen :
      decides seen (observation G) -> decides (base_cause_test nodes chosen seen) (base_cause G).
    Proof.
      intros ?%hands_over_agrees. pose proof po_agrees.
      assert (within G (fun e f => po G e f \/ synchronises G e f)).
      { intros e f [(? & ? & _) | [[]%hands_over_acts | [?%sc_given | ?%barrier_given]]]; auto. }
      split; [apply (closure_agrees G events finite); [unfold synchronises; agreement | easy] | now apply closure_within].
    Qed.

    Lemma cause_agrees seen base : decides seen (observation G) -> decides base (base_cause G) ->
      agrees G (cause_test nodes seen base) (cause G).
    Proof.
      intros [same inside] [same_base _]. pose proof (compose_agrees G events finite _ _ _ _ same same_base inside).
      apply (memo_agrees G events finite). unfold cause. agreement.
    Qed.

    (** * The axioms *)

    Lemma meets_axioms_iff : meets_axioms G nodes chosen = true <-> consistent G.
    Proof.
      unfold meets_axioms. pose proof (observation_decided _ rf_decided) as seen.
      pose proof (base_cause_decided _ seen) as base.
      pose proof (cause_agrees _ _ seen base).
      destruct rf_decided as [? rf_within], fr_decided as [? fr_within], seen, base.
      assert (within G (fun e f => rf G e f \/ dep G e f)) as flows by (intros e f [? | ?%dep_given]; auto).
      assert (agrees G (closure nodes (fun m n => memo nodes (rf_test G) m n || dep_test chosen m n))
                (clos_trans event (fun e f => rf G e f \/ dep G e f)))
        by (apply (closure_agrees G events finite); [agreement | easy]).
      rewrite !andb_true_iff.
      inclusion (fun v w => writes G v /\ writes G w /\ overlap G v w /\ (cause G v w \/ observation G v w)) (co G);
        [| intros v w (? & ? & _); auto].
      inclusion (sc G) (fun e f => ~ base_cause G f e); [| apply sc_given].
      inclusion (fun w r => rf G w r /\ morally_strong G w r) (fun w r => ~ fr G r w); [| intros w r []; auto].
      inclusion (fun a w => writes G a /\ fr G a w /\ morally_strong G a w) (fun a w => ~ co G w a);
        [| intros a w (_ & ? & _); auto].
      inclusion (clos_trans event (fun e f => rf G e f \/ dep G e f)) (fun e f : event => e <> f);
        [| now apply closure_within].
      inclusion (rf G) (fun w r => ~ base_cause G r w); [| easy].
      inclusion (fr G) (fun r w => ~ cause G w r); [| easy].
      split.
      - intros [[[[[[? ?] ?] ?] no_cycle] ?] ?]. split; auto. intros e cycle. now apply no_cycle in cycle.
      - intros [_ ? ? ? ? no_cycle causal]. repeat apply conj; auto.
        + intros v w (? & ? & ? & ?). auto.
        + intros w r []. auto.
        + intros a w (? & ? & ?). auto.
        + intros e f cycle ->. now apply no_cycle in cycle.
        + intros w r. apply causal.
        + intros r w. apply causal.
    Qed.
  End Derived.

  Theorem is_consistent_iff : is_consistent G nodes chosen = true <-> consistent G.
  Proof.
    unfold is_consistent. rewrite andb_true_iff, is_well_formed_iff. split.
    - intros [formed axioms]. now apply meets_axioms_iff.
    - intros allowed. pose proof (consistent_well_formed G allowed). split; [easy | now apply meets_axioms_iff].
  Qed.
End Agreement.
