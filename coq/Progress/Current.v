(** What follows, in an execution without races, for a read that overlooks no change to its cell. *)

From Coq Require Import ZArith Bool List Lia Relations.
From Cuq Require Export Progress.Standstill Protocol.Barriers.
Import ListNotations.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.
  Local Notation G := (graph_of X).

  (** [r] took its first byte from before [w]. *)
  Definition overlooks (r w : event) : Prop :=
    cell X w = cell X r /\ w <> r /\ writes G w /\
    match source G r (offset_of (cell X r)) with Some v => co G v w | None => True end.

  Lemma overlooks_fr r w : reads G r -> (0 < width_of (cell X r))%Z -> overlooks r w -> fr G r w.
  Proof.
    intros reading wide (same & other & writing & older). repeat split; auto.
    exists (place_of (cell X r)), (offset_of (cell X r)).
    split; [| split; [rewrite <- same in * | assumption]]; apply cell_covers; auto; lia.
  Qed.

  Lemma overlooks_later origin r w : reads_from X origin r -> writes G w -> cell X w = cell X r -> w <> r ->
    (forall v, origin = Some v -> cause G v w \/ observation G v w) -> overlooks r w.
  Proof.
    intros from writing same other later. pose proof from as (reading & _ & source_). repeat split; auto.
    rewrite source_.
    destruct origin as [v|]; [| exact I]. pose proof (first_byte X _ _ r from (or_introl reading) eq_refl) as covered.
    destruct (source_writes k X executed _ _ _ reading covered source_) as (_ & ? & ? & _).
    apply (coherence _ (ptx_allows _ _ executed)); auto. eexists _, _. eauto using first_byte.
  Qed.

  Variables (time : event -> nat) (horizon : nat).
  Hypothesis no_early_race : forall e f, time e < horizon -> time f < horizon -> ~ race G e f.
  Hypothesis all_early : forall e, happens G e -> time e < horizon.

  (** An atomic operation overlooks only what comes after it, which a read of it overlooks too. *)
  Lemma overlooked_onwards a r w : reads_from X (Some a) r -> reads G a -> writes G a -> cell X a = cell X r ->
    overlooks a w -> w <> r -> ~ ~ overlooks r w.
  Proof.
    intros (_ & wide & source_) reading writing same older other never. rewrite <- same in wide.
    pose proof (overlooks_fr _ _ reading wide older) as stale. destruct older as (alike & distinct & writing' & _).
    assert (unordered : ~ co G a w) by (contradict never; repeat split; auto; [congruence | now rewrite source_]).
    assert (overlapping : overlap G a w) by (destruct stale as (_ & _ & _ & p & offset & ? & ? & _); now exists p,
      offset).
    pose proof (ptx_allows _ _ executed) as consistent_.
    apply (not_racing X time horizon no_early_race a w); auto; try (apply all_early, access_cell; auto); intros edge.
    - destruct (co_total _ (consistent_well_formed _ consistent_) a w) as [| order]; auto.
      now apply (atomicity _ consistent_ a w).
    - apply unordered, (coherence _ consistent_); auto.
    - now apply (proj2 (causality _ consistent_ a w)).
  Qed.

  (** * Blocked threads *)

  Hypothesis converges : divergence_free k.

  Lemma nobody_passes t s e : blocked X t -> mark_of (act X (last_of X t)) = Some (barrier_at s) ->
    happens G e -> block (thread_of e) = block t ->
    (history (past_of X e) (visits (barrier_at s)) <= history (past_of X (last_of X t)) (visits (barrier_at s)))%Z.
  Proof.
    intros (u & (s' & g & n & arrived & running & [same _] & absent) & live) here real_ mate. fold (last_of X t) in *.
    pose proof arrived as [(what & offer & lane & action) _]. unfold act in here. rewrite action in here.
    destruct g; [injection here as -> | discriminate]. apply Z.nlt_ge. intros ahead. simpl in same.
    destruct (trace_around _ _ _ action) as (after & whole & index). simpl in whole, index.
    assert (after = []) as -> by (destruct after; [reflexivity | rewrite whole, app_length in index; simpl in index;
      lia]).
    destruct (barrier_partner k X executed converges e s u) as (f & a & <- & came & [(marked_ & count & _) | [-> _]]);
      auto;
      [congruence | rewrite (visits_stops s (past_of X (last_of X t))) in ahead; lia | | eapply live, nth_error_In,
        came].
    destruct (trace_around _ _ _ came) as (later & theirs & _). rewrite !visits_stops in *.
    assert (more : count_occ Pos.eq_dec (stops (past_of X (last_of X t))) s < count_occ Pos.eq_dec (stops (trace X
      (thread_of f))) s).
    { rewrite theirs, stops_app, count_occ_app. destruct a as [| | ? [] | | | |]; try discriminate.
      injection marked_ as ->.
      simpl. destruct (Pos.eq_dec s s); [unfold site in *; lia | easy]. }
    destruct (one_extends_other _ _ (stops_agree k X executed converges t (thread_of f) same)) as [[rest longer] |
      (x & rest & shorter)];
      rewrite whole, stops_app in *.
    - rewrite <- app_assoc in longer. apply stop_in in longer as (? & ? & ? & ? & ? & also%arrival_in & equal).
      apply (absent (Event (thread_of f) (length x)) eq_refl). split; [now split|]. exists s, s, n.
      split; [assumption|].
      split; [| reflexivity]. rewrite (proj2 arrived), arrivals_stops. fold (past_of X (last_of X t)).
      rewrite <- equal. exact also.
    - destruct rest as [| y rest _] using rev_ind; rewrite ?app_comm_cons, ?app_assoc in shorter;
        apply app_inj_tail in shorter as [shorter _]; rewrite shorter, ?count_occ_app in more; unfold site in *; lia.
  Qed.
End Execution.
