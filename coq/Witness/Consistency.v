(** The PTX model allows the execution of a valid log, provided that nothing obliges a stale read to
    see a write that it missed. With no stale read, this says that every interleaving is consistent. *)

From Coq Require Import ZArith Bool Lia List Relations.
From Cuq Require Export Witness.Taint.
Import ListNotations.

Definition among (w : entry) (entries : list entry) : bool := any (fun v => (time v =? time w)%positive) entries.

Lemma among_intro w entries : In w entries -> among w entries = true.
Proof. intros listed. apply (any_intro _ _ _ listed), Pos.eqb_refl. Qed.

Definition may_miss (free : entry -> bool) (w r : entry) : bool :=
  free r && negb (mutually_strong w r && among w (sources r)) && negb (mutually_strong r w && is_write r).

(** One pass for each write that some read missed. *)
Definition staleness_allowed (log : list entry) : bool :=
  let stale := filter (fun r => match missed r with [] => false | _ => true end) log in
  forallb (fun w => match filter (fun r => among w (missed r)) stale with
                    | [] => true
                    | readers => forallb (may_miss (unordered log w) w) readers
                    end) log.

Section Consistency.
  Variables (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Hypothesis allowed : staleness_allowed log = true.
  Local Notation G := (graph_of (execution_of L log)).
  Local Notation E := (entry_at log).

  Lemma co_iff v w : co G v w <-> writes G v /\ writes G w /\ earlier log v w.
  Proof. cbn. now rewrite !(node_agrees L), !is_write_iff. Qed.

  Lemma sc_iff e f : sc G e f <-> is_sc_fence G e /\ is_sc_fence G f /\ morally_strong G e f /\ earlier log e f.
  Proof. cbn. now rewrite !(node_agrees L), !is_sc_iff, mutually_strong_iff. Qed.

  Lemma missed_lawfully r w : fr G r w -> earlier log w r ->
    ~ cause G w r /\ ~ (morally_strong G w r /\ rf G w r) /\ ~ (morally_strong G r w /\ writes G r).
  Proof.
    intros (_ & reading & writing & p & offset & in_r & in_w & overwritten) order.
    assert (In (E w) (missed (E r))) as stale.
    { apply (read_source L log log_valid r p offset); auto.
      destruct (source G r offset); [apply overwritten | easy]. }
    assert (may_miss (unordered log (E w)) (E w) (E r) = true) as lawful.
    { pose proof (proj1 (forallb_forall _ _) allowed (E w)) as readers. cbn beta in readers.
      set (all := filter _ (filter _ log)) in readers. assert (In (E r) all) as listed.
      { unfold all. rewrite !filter_In, among_intro by easy. split; [split | easy].
        - now apply (acts_listed L), reads_acts.
        - now destruct (missed (E r)). }
      destruct all; [easy |]. rewrite forallb_forall in readers. apply readers; [| easy].
      now apply (acts_listed L), writes_acts. }
    unfold may_miss in lawful.
    rewrite !andb_true_iff, !negb_true_iff, <- !not_true_iff_false, !andb_true_iff in lawful.
    rewrite !(node_agrees L log log_valid), !mutually_strong_iff, is_write_iff in lawful.
    destruct lawful as [[free whole] atomic]. split; [now apply unordered_sound, reads_acts |]. split; [| easy].
    intros [strong (_ & ?%among_intro & _)%rf_source]; auto.
  Qed.

  Lemma log_well_formed : well_formed G.
  Proof.
    split.
    - intros r p offset reading covered. destruct (read_source L log log_valid r p offset) as [value _]; auto.
      destruct (source G r offset) as [w |]; [| easy]. split; [| tauto]. intros ->.
      now apply (earlier_asym log r r).
    - intros v w ?%co_iff. tauto.
    - intros u v w. rewrite !co_iff. intuition eauto using earlier_trans.
    - intros w (_ & _ & order). now apply (earlier_asym log w w).
    - intros v w ? ? [distinct _]. rewrite !co_iff.
      destruct (earlier_total L log log_valid v w); auto using (acts_listed L), writes_acts.
    - intros e f ?%sc_iff. tauto.
    - intros e f ? ? strong. rewrite !sc_iff.
      assert (morally_strong G f e)
        by (destruct strong as (? & ? & same); repeat split; [| | symmetry]; intuition auto).
      destruct (earlier_total L log log_valid e f); auto 6 using (acts_listed L), sc_fence_acts. apply strong.
    - easy.
  Qed.

  Theorem log_consistent : consistent G.
  Proof.
    split.
    - exact log_well_formed.
    - intros v w ? ? _ [caused | observed]; apply co_iff;
        eauto 6 using cause_earlier, observation_earlier, writes_acts.
    - intros e f (fence & _ & _ & order)%sc_iff caused. apply (earlier_asym log _ _ order).
      apply (cause_earlier L); [easy | now left | now apply sc_fence_acts].
    - intros w r from strong stale. destruct (missed_lawfully r w) as (_ & whole & _); auto.
      now apply (rf_source L).
    - intros a w ? stale ? (_ & _ & order). destruct (missed_lawfully a w) as (_ & _ & atomic); auto.
    - assert (forall e f, clos_trans event (fun e f => rf G e f \/ dep G e f) e f -> earlier log e f) as forward.
      { induction 1 as [e f [from | []] |]; [now apply (rf_source L) | eauto using earlier_trans]. }
      intros e order%forward. now apply (earlier_asym log e e).
    - intros r w. split.
      + intros (order & _ & ?%writes_acts)%rf_source caused; [| easy].
        apply (earlier_asym log _ _ order), (cause_earlier L); [easy | now left | easy].
      + intros stale caused. destruct (missed_lawfully r w) as [free _]; auto.
        apply (cause_earlier L); auto. apply reads_acts, stale.
  Qed.
End Consistency.
