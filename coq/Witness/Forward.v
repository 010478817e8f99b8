(** In the execution of a valid log, causality never leads back in time. *)

From Coq Require Import ZArith Bool Lia List Relations.
From Cuq Require Export Witness.Meetings.

Section Forward.
  Variables (L : launch) (log : list entry).
  Hypothesis log_valid : valid L log.
  Local Notation X := (execution_of L log).
  Local Notation G := (graph_of X).
  Local Notation E := (entry_at log).

  Lemma earlier_trans e f g : earlier log e f -> earlier log f g -> earlier log e g.
  Proof. apply Pos.lt_trans. Qed.

  Lemma earlier_asym e f : earlier log e f -> ~ earlier log f e.
  Proof. unfold earlier. lia. Qed.

  (** * Reads *)

  Lemma writes_at_iff w p offset : writes_at p offset (E w) = true <-> writes G w /\ covers G w p offset.
  Proof. unfold writes_at. now rewrite andb_true_iff, (node_agrees L), is_write_iff, covering_iff. Qed.

  Lemma read_source r p offset : reads G r -> covers G r p offset ->
    match source G r offset with
    | Some w => earlier log w r /\ In (E w) (sources (E r)) /\ writes G w /\ covers G w p offset /\
                byte_read G r offset = byte_written G w offset
    | None => byte_read G r offset = initial G p offset
    end /\
    forall w, writes G w -> covers G w p offset -> earlier log w r ->
      match source G r offset with Some v => earlier log v w | None => True end -> In (E w) (missed (E r)).
  Proof.
    intros reading covered. pose proof (acts_listed L log log_valid r (reads_acts _ _ reading)) as listed.
    destruct (past_of L log _ log_valid listed) as (past & _ & proper%reading_proper & members & _).
    destruct (proper p offset) as [value stale].
    { now rewrite (node_agrees L), is_read_iff. }
    { now rewrite (node_agrees L), covering_iff. }
    assert (forall w, writes G w -> covers G w p offset -> earlier log w r ->
              overwrites (E w) (source_at (E r) offset) -> In (E w) (missed (E r))) as misses.
    { intros w writing ? ?. apply stale; [| now apply writes_at_iff].
      apply members. split; [| easy]. now apply (acts_listed L), writes_acts. }
    rewrite <- read_byte_eq, <- (node_agrees L) by easy. cbn [source graph_of source_of execution_of].
    destruct (source_at (E r) offset) as [v |]; cbn [option_map]; [| auto].
    destruct value as ([in_v older]%members & ? & writing & ?).
    rewrite <- (entry_at_listed L log log_valid v in_v) in writing.
    apply writes_at_iff in writing as []. unfold earlier at 1 3.
    rewrite <- written_byte_eq, <- (node_agrees L), (entry_at_listed L) by easy. auto 6.
  Qed.

  Lemma rf_source w r : rf G w r -> earlier log w r /\ In (E w) (sources (E r)) /\ writes G w.
  Proof.
    intros (p & offset & covered & reading & from). destruct (read_source r p offset) as [value _]; auto.
    rewrite from in value. tauto.
  Qed.

  Lemma observation_earlier w r : observation G w r -> earlier log w r.
  Proof. induction 1 as [w r [from _] |]; [now apply rf_source | eauto using earlier_trans]. Qed.

  (** * Synchronisation

      [barrier] relates arrivals both ways, so [link] goes from an arrival to a departure instead. *)

  Definition link (e f : event) : Prop := po G e f \/ hands_over G e f \/ sc G e f \/ passes log e f.

  Definition precedes : relation event := clos_trans event link.

  Lemma link_earlier e f : link e f -> earlier log e f /\ In (E e) log.
  Proof.
    intros [ordered | [handing | [(fence & _ & _ & ?) | (? & m & [] & _)]]]; try easy.
    - split; [now apply (po_earlier L) | now apply (happens_iff L), ordered].
    - split; [| now apply (acts_listed L), (hands_over_acts _ _ _ handing)].
      destruct handing as
        (_ & w & r & [_ first]%release_pattern_iff & ?%observation_earlier & [_ last]%acquire_pattern_iff).
      destruct first as [-> | ?%po_earlier], last as [<- | ?%po_earlier]; eauto using earlier_trans.
    - split; [easy |]. rewrite (node_agrees L), is_sc_iff in fence by easy.
      now apply (acts_listed L), sc_fence_acts.
  Qed.

  Lemma precedes_earlier e f : precedes e f -> earlier log e f.
  Proof. induction 1; [now apply link_earlier | eauto using earlier_trans]. Qed.

  Lemma barrier_precedes e a f m : attends log e m -> attends log a m -> po G a f -> precedes e f.
  Proof.
    intros at_e at_a ordered. destruct (barrier_passes L log log_valid e a f m) as (next & ? & [<- | ?]); auto.
    - apply t_step. unfold link. auto.
    - apply t_trans with next; apply t_step; unfold link; auto.
  Qed.

  Lemma base_cause_precedes e f : base_cause G e f -> acts G f -> precedes e f.
  Proof.
    intros caused.
    set (reaches := fun f => e = f \/ precedes e f).
    set (meets := fun f => exists a m, reaches a /\ attends log a m /\ attends log f m).
    assert (forall f g, reaches f -> precedes f g -> precedes e g) as extend
      by (intros ? ? [<- | ?] ?; [easy | eapply t_trans; eauto]).
    assert (forall f g, reaches f \/ meets f -> po G f g \/ synchronises G f g -> precedes e g \/ meets g) as step.
    { intros x y [reached | (a & m & reached & at_a & at_x)] [ordered | [handing | [fences | meeting]]].
      1-3: left; apply (extend x); [easy | apply t_step; unfold link; auto].
      - right. apply barrier_attends in meeting as (m & ? & ?); [| easy]. now exists x, m.
      - eauto using barrier_precedes.
      - destruct (attends_is_other L log log_valid x m at_x). apply (hands_over_acts _ _ _ handing).
      - destruct (attends_is_other L log log_valid x m at_x). apply sc_fence_acts, is_sc_iff.
        rewrite <- node_agrees by easy. apply fences.
      - right. apply barrier_attends in meeting as (n & (_ & named & _) & ?); [| easy].
        replace n with m in * by (destruct at_x as (_ & ? & _); congruence). now exists a, m. }
    assert (precedes e f \/ meets f) as [| (a & m & _ & _ & at_f)]; [| easy |].
    - apply clos_trans_tn1 in caused. induction caused as [g | g h ? _ IH].
      + apply (step e); unfold reaches; auto.
      + apply (step g); unfold reaches; tauto.
    - intros acting. now destruct (attends_is_other L log log_valid f m at_f).
  Qed.

  Lemma cause_earlier e f : cause G e f -> acts G f -> earlier log e f.
  Proof.
    intros [caused | (r & ?%observation_earlier & caused)] acting;
      eauto using earlier_trans, precedes_earlier, base_cause_precedes.
  Qed.

  (** A meeting is complete before its threads go on. *)
  Lemma meeting_over e s g n later : arrival X e s g n -> po G e later ->
    let m := meeting_of (thread_of e) s g n in
    exists past, all_arrived L past m /\ (forall y, In y log -> joined y = Some m -> In y past) /\
      forall y, In y past -> In y log /\ (time y < time (E later))%positive.
  Proof.
    intros arrived (_ & goes_on & same & order) m. set (next := Event (thread_of e) (S (index_of e))).
    destruct (arrival_joined L log log_valid _ _ _ _ arrived) as (_ & named & _).
    destruct arrived as [(c & own & lane & acted) _].
    assert (happens G next) as happened.
    { apply (happens_within L) in goes_on. apply (happens_within L). cbn. rewrite same. lia. }
    destruct (departure L log log_valid _ _ _ _ _ _ _ acted named happened)
      as (past & _ & _ & complete & _ & members & all_came).
    exists past. repeat (split; [assumption |]). intros y [listed sooner]%members. split; [easy |].
    destruct (Nat.eq_dec (S (index_of e)) (index_of later)) as [adjacent | further].
    - rewrite same, adjacent in sooner. now destruct later.
    - apply (Pos.lt_trans _ _ _ sooner), (po_earlier L log log_valid next). repeat split; auto. cbn. lia.
  Qed.

  Theorem log_has_no_load_buffering : no_load_buffering X.
  Proof.
    exists (fun e => Pos.to_nat (time (E e))). split; [| split].
    - intros e f [ordered | from]; apply Pos2Nat.inj_lt; [now apply (po_earlier L) | now apply rf_source].
    - intros g f e later joining ordered. pose proof (joins_same_meeting L log log_valid _ _ _ joining) as same.
      destruct joining as (_ & s & s' & n & arrived & [listed _]%(arrival_joined L log log_valid) & _).
      destruct (meeting_over _ _ _ _ _ arrived ordered) as (past & _ & all_came & sooner).
      apply Pos2Nat.inj_lt, sooner, all_came; [easy |]. rewrite same. now apply (arrival_joined L).
    - intros e u later (s & g & n & arrived & running & awaited & absent) ordered.
      destruct (meeting_over _ _ _ _ _ arrived ordered) as (past & complete & _ & sooner).
      destruct (complete u running) as (y & [listed before]%sooner & own & [came | returned]).
      + now apply awaits_iff.
      + destruct (absent (event_of y) own). eapply same_meeting_joins; eassumption.
      + exists (event_of y). rewrite (action_listed L), returned, (entry_at_listed L) by easy.
        repeat split; [assumption | now apply Pos2Nat.inj_lt].
  Qed.
End Forward.
