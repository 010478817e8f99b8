(** What the PTX axioms say about events that come before the first race. *)

From Coq Require Import ZArith Bool List Lia Relations.
From Cuq Require Import Kernel.Safety Proof.Transitions Proof.SameValue Protocol.Finite Protocol.History.
Import ListNotations.
Local Open Scope Z_scope.

Definition buffer_in (a : action) : buffer := match a with Accessed _ _ _ b _ _ _ _ => b | _ => Global 0 end.
Definition width_in (a : action) : Z := match a with Accessed _ _ _ _ _ width _ _ => width | _ => 0 end.
Definition written_in (a : action) : Z := match a with Accessed _ _ _ _ _ _ _ v => v | _ => 0 end.

Definition strength_in (a : action) : strength :=
  match a with Accessed _ _ q _ _ _ _ _ => q | Fenced _ o among => Strong o among | _ => Weak end.

Definition is_reading (a : action) : bool :=
  match a with Accessed _ (Read | Atom | Red) _ _ _ _ _ _ => true | _ => false end.

Definition is_writing (a : action) : bool :=
  match a with Accessed _ (Write | Atom | Red) _ _ _ _ _ _ => true | _ => false end.

Lemma same_bytes width a b : 0 < width -> fits (8 * width) a = true ->
  (forall i, 0 <= i < width -> byte a i = byte b i) -> a = b mod 2 ^ (8 * width).
Proof.
  intros positive [?%Z.leb_le ?%Z.ltb_lt]%andb_prop bytes. rewrite <- (Z.mod_small a (2 ^ (8 * width))) by lia.
  rewrite Z.pow_mul_r by lia. apply low_bytes_equal; [lia | assumption].
Qed.

Lemma wrap_unsigned bits v : 0 <= bits -> wrap bits false v mod 2 ^ bits = wrap bits false v.
Proof.
  intros nonneg. unfold wrap. destruct (_ && _) eqn:inside; [| apply Zmod_mod].
  apply andb_prop in inside as [?%Z.leb_le ?%Z.ltb_lt]. apply Z.mod_small. lia.
Qed.

Section Execution.
  Variables (k : kernel) (X : execution).
  Hypothesis executed : executes X k.
  Local Notation G := (graph_of X).

  Definition act (e : event) : action := match action_at X e with Some a => a | None => Left 0 end.

  Definition cell (e : event) : footprint :=
    Footprint (place_for (thread_of e) (buffer_in (act e))) (offset_in (act e)) (width_in (act e)).

  Local Ltac by_action e :=
    unfold cell, act, reads, writes, happens, kind_of, footprint_of, strength_of; simpl;
    destruct (action_at X e) as [[? [] | | | | | |]|]; simpl.

  Lemma reads_iff e : reads G e <-> is_reading (act e) = true.
  Proof. now by_action e. Qed.

  Lemma writes_iff e : writes G e <-> is_writing (act e) = true.
  Proof. now by_action e. Qed.

  Lemma strength_act e : strength_of G e = strength_in (act e).
  Proof. now by_action e. Qed.

  Lemma footprint_cell e f : footprint_of G e = Some f -> f = cell e.
  Proof. by_action e; congruence. Qed.

  Lemma access_cell e : reads G e \/ writes G e -> footprint_of G e = Some (cell e) /\ happens G e.
  Proof. by_action e; now intros []. Qed.

  Lemma covers_cell e p offset : covers G e p offset ->
    p = place_of (cell e) /\ offset_of (cell e) <= offset < offset_of (cell e) + width_of (cell e).
  Proof. now intros (f & ->%footprint_cell & <- & range). Qed.

  Lemma cell_covers e offset : reads G e \/ writes G e ->
    offset_of (cell e) <= offset < offset_of (cell e) + width_of (cell e) -> covers G e (place_of (cell e)) offset.
  Proof. intros [access _]%access_cell range. now exists (cell e). Qed.

  Lemma byte_read_value e offset : reads G e ->
    byte_read G e offset = byte (value_in (act e)) (offset - offset_of (cell e)).
  Proof. unfold byte_read. now by_action e. Qed.

  Lemma byte_written_value e offset :
    writes G e -> byte_written G e offset = byte (written_in (act e)) (offset - offset_of (cell e)).
  Proof. unfold byte_written. now by_action e. Qed.

  (** Values are as wide as their accesses. *)
  Definition sized (a : action) : Prop :=
    (is_reading a = true -> fits (8 * width_in a) (value_in a) = true) /\
    (is_writing a = true -> exists v, written_in a = wrap (8 * width_in a) false v).

  Lemma runs_sized c from actions now : runs c from actions now -> Forall sized actions.
  Proof.
    induction 1 as [| actions now v [a|] next _ earlier stepped]; [constructor | | now rewrite app_nil_r].
    apply Forall_app. split; [assumption|]. constructor; [| constructor]. unfold step in stepped.
    destruct (todo now) as [|[[| | | | | | | ? ? ? ? [] | | | | | | | | |]| |]];
      try destruct (fits _ v) eqn:small; try destruct (truth _); try discriminate;
      injection stepped as <- _; split; try discriminate; intros _; try exact small; eexists; reflexivity.
  Qed.

  Lemma act_sized e : sized (act e).
  Proof.
    unfold act. destruct (action_at X e) as [a|] eqn:action; [| easy].
    destruct (threads_run _ _ executed (thread_of e)) as [now all%runs_sized].
    eapply Forall_forall, nth_error_In; eassumption.
  Qed.

  (** * Causality *)

  Definition cause_or_same (e f : event) : Prop := e = f \/ cause G e f.

  Lemma cause_or_same_step e f g : cause_or_same e f -> po G f g \/ synchronises G f g -> cause_or_same e g.
  Proof.
    intros known edge. apply (t_step _ (fun e f => po G e f \/ synchronises G e f)) in edge. right.
    destruct known as [-> | [base | (r & seen & base)]]; [now left | left | right; exists r; split; [assumption|]];
      eapply t_trans; eassumption.
  Qed.

  Lemma po_total e f : happens G e -> happens G f -> thread_of e = thread_of f -> e = f \/ po G e f \/ po G f e.
  Proof.
    intros real real' same. destruct (Nat.lt_trichotomy (index_of e) (index_of f)) as [? | [? | ?]].
    - right; left. now repeat split.
    - left. destruct e, f. simpl in *. congruence.
    - right; right. now repeat split.
  Qed.

  Lemma morally_strong_sym e f : morally_strong G e f -> morally_strong G f e.
  Proof. intros (other & scoped & same). repeat split; [auto | intuition | intros; symmetry; auto]. Qed.

  Let consistent_ := ptx_allows _ _ executed.
  Let formed := consistent_well_formed _ consistent_.

  Lemma source_writes r offset w : reads G r -> covers G r (place_of (cell r)) offset ->
    source G r offset = Some w ->
    w <> r /\ writes G w /\ covers G w (place_of (cell r)) offset /\ rf G w r /\
      byte_read G r offset = byte_written G w offset.
  Proof.
    intros reading covered from. generalize (reads_have_sources _ formed r _ _ reading covered). rewrite from.
    intros (? & ? & ? & ?). repeat split; auto. now exists (place_of (cell r)), offset.
  Qed.

  Lemma observed_writes w r : observation G w r -> writes G w.
  Proof.
    induction 1 as [w r [(p & offset & covered & reading & from) _] |]; [| assumption].
    generalize (reads_have_sources _ formed r _ _ reading covered). now rewrite from.
  Qed.

  (** The write that gave [r] its first byte, or [None] for the initial value. *)
  Definition reads_from (origin : option event) (r : event) : Prop :=
    reads G r /\ 0 < width_of (cell r) /\ source G r (offset_of (cell r)) = origin.

  Lemma first_byte origin r e : reads_from origin r -> reads G e \/ writes G e -> cell e = cell r ->
    covers G e (place_of (cell r)) (offset_of (cell r)).
  Proof. intros (_ & wide & _) access same. rewrite <- same in *. apply cell_covers; [assumption | lia]. Qed.

  Lemma reads_from_rf w r : reads_from (Some w) r -> rf G w r.
  Proof.
    intros from. pose proof from as (reading & _ & source_).
    exists (place_of (cell r)), (offset_of (cell r)). eauto using first_byte.
  Qed.

  (** A read never takes its value from before a write that it knows of. *)
  Theorem not_stale origin r w : reads_from origin r -> writes G w -> cell w = cell r -> w <> r -> cause_or_same w r ->
    exists v, origin = Some v /\ (cause G v w \/ observation G v w -> False).
  Proof.
    intros from writing same other [| known]; [contradiction|]. pose proof from as (reading & _ & source_).
    pose proof (first_byte _ _ r from (or_introl reading) eq_refl) as covered.
    pose proof (first_byte _ _ w from (or_intror writing) same) as covered'.
    assert (not_older : ~ match origin with Some v => co G v w | None => True end).
    { intros older. apply (proj2 (causality _ consistent_ r w)); [| assumption]. repeat split; auto.
      exists (place_of (cell r)), (offset_of (cell r)). now rewrite source_. }
    destruct origin as [v|]; [| tauto]. exists v. split; [reflexivity|]. intros ordered.
    destruct (source_writes _ _ _ reading covered source_) as (_ & ? & ? & _).
    apply not_older, (coherence _ consistent_); auto. now exists (place_of (cell r)), (offset_of (cell r)).
  Qed.

  (** * Before the first race *)

  Variables (time : event -> nat) (horizon : nat).
  Hypothesis forwards : forall e f, po G e f \/ rf G e f -> (time e < time f)%nat.
  Hypothesis no_early_race : forall e f, (time e < horizon)%nat -> (time f < horizon)%nat -> ~ race G e f.

  Local Notation early e := (time e < horizon)%nat.

  Lemma not_racing w e : early w -> early e -> w <> e -> writes G w -> reads G e \/ writes G e -> overlap G w e ->
    ~ morally_strong G w e -> ~ cause G w e -> ~ cause G e w -> False.
  Proof.
    intros early_w early_e other writing [_ real']%access_cell overlapping weak unordered unordered'.
    apply (no_early_race w e); auto. repeat split; auto. intros same. destruct (access_cell w) as [_ real]; [auto|].
    destruct (po_total w e real real' same) as [| [|]]; [contradiction | apply unordered | apply unordered'];
      left; apply t_step; now left.
  Qed.

  (** An atomic operation whose write causes [w] does not race with it, and may yet read from it. *)
  Definition ordered_source (w r : event) : Prop := morally_strong G w r \/ cause G w r \/ ~ writes G r.

  Lemma newest_source r w offset : early r -> reads G r -> covers G r (place_of (cell r)) offset ->
    source G r offset = Some w -> ordered_source w r -> early w /\ ~ fr G r w /\ (writes G r -> ~ ~ co G w r).
  Proof.
    intros early_r reading covered from ordered_.
    destruct (source_writes _ _ _ reading covered from) as (other & writing & covered' & read & _).
    assert (early_w : early w) by (specialize (forwards w r); intuition lia).
    assert (overlapping : overlap G w r) by now exists (place_of (cell r)), offset.
    assert (ordered : ~ morally_strong G w r -> ~ cause G w r -> False).
    { intros weak unordered. apply (not_racing w r); auto. intros [back | (seen & observed%observed_writes & _)].
      - exact (proj1 (causality _ consistent_ r w) read back).
      - unfold ordered_source in ordered_. tauto. }
    split; [assumption|]. split; [intros stale | intros updating unordered]; apply ordered; intros edge.
    - exact (single_copy _ consistent_ w r read edge stale).
    - exact (proj2 (causality _ consistent_ r w) stale edge).
    - apply unordered, (coherence _ consistent_); auto. right. now apply t_step.
    - apply unordered, (coherence _ consistent_); auto.
  Qed.

  Lemma writes_ordered v w : early v -> early w -> v <> w -> writes G v -> writes G w -> overlap G v w ->
    ~ co G v w -> ~ co G w v -> False.
  Proof.
    intros early_v early_w other first second overlapping no no'. apply (not_racing v w); auto; intros edge.
    - destruct (co_total _ formed v w); auto.
    - apply no, (coherence _ consistent_); auto.
    - apply no', (coherence _ consistent_); auto. destruct overlapping as (p & offset & ? & ?).
      now exists p, offset.
  Qed.

  (** Two atomic operations never read from the same write. *)
  Theorem one_successor origin a b : early a -> early b -> writes G a -> writes G b -> cell a = cell b ->
    reads_from origin a -> reads_from origin b -> (forall w, origin = Some w ->
      ordered_source w a /\ ordered_source w b) -> a = b.
  Proof.
    assert (overwritten : forall a b, early b -> writes G b -> cell a = cell b -> a <> b ->
      reads_from origin a -> reads_from origin b -> (forall w, origin = Some w -> ordered_source w b) -> ~ ~ fr G a b).
    { clear a b. intros a b early_b writing same other from from' ordered_ fresh.
      pose proof from as (reading & _ & source_). pose proof from' as (reading' & _ & source').
      assert (older : ~ ~ match origin with Some v => co G v b | None => True end).
      { destruct origin as [v|]; [| tauto]. eapply (newest_source b v); eauto using first_byte. }
      apply older. intros order. apply fresh. repeat split; auto. exists (place_of (cell a)), (offset_of (cell a)).
      rewrite source_. eauto 8 using first_byte. }
    intros early_a early_b first second same from from' ordered_.
    destruct (event_eq_dec a b) as [| other]; [assumption | exfalso].
    apply (overwritten a b); auto; [apply ordered_ | intros stale].
    apply (overwritten b a); auto; [apply ordered_ | intros stale'].
    apply (not_racing a b); auto.
    - exists (place_of (cell a)), (offset_of (cell a)). split; apply (first_byte origin); auto.
    - intros edge. destruct (co_total _ formed a b first second edge) as [order | order]; revert order;
        apply (atomicity _ consistent_); auto using morally_strong_sym.
    - now apply (fun r w => proj2 (causality _ consistent_ r w)).
    - now apply (fun r w => proj2 (causality _ consistent_ r w)).
  Qed.

  (** [r] has all its bytes from the memory at launch. *)
  Definition untouched (r : event) : Prop :=
    reads_from None r /\ forall i, 0 <= i < width_of (cell r) ->
      byte (value_in (act r)) i = memory (launch_of X) (place_of (cell r)) (offset_of (cell r) + i).

  Variable plain : event -> event -> bool.
  Hypothesis plain_is_ordered : forall w r, rf G w r -> plain w r = true -> cell w = cell r /\ ordered_source w r.

  (** [r] has a byte from [w], and all of them if the two accesses are alike. *)
  Definition supplies (w r : event) : Prop :=
    writes G w /\ overlap G w r /\ rf G w r /\
    (plain w r = true -> reads_from (Some w) r /\ written_in (act w) = value_in (act r)).

  Lemma same_source r w offset other : early r -> reads G r -> plain w r = true ->
    covers G r (place_of (cell r)) offset -> covers G r (place_of (cell r)) other -> source G r offset = Some w ->
    (forall v, source G r other = Some v -> plain v r = true) -> source G r other = Some w.
  Proof.
    intros early_r reading plain_w covered covered' from plain_v.
    assert (stale : forall v at_, writes G v -> v <> r -> cell v = cell r -> covers G r (place_of (cell r)) at_ ->
      match source G r at_ with Some u => co G u v | None => True end -> fr G r v).
    { intros v at_ writing different equal inside older. repeat split; auto. exists (place_of (cell r)), at_.
      repeat split; auto. apply covers_cell in inside. rewrite <- equal in *. apply cell_covers; tauto. }
    destruct (source_writes _ _ _ reading covered from) as (not_r & writing & covered_w &
      [same ordered_w]%plain_is_ordered
      & _);
      [| assumption].
    destruct (newest_source _ _ _ early_r reading covered from ordered_w) as (early_w & newest & _).
    destruct (source G r other) as [v|] eqn:from'; [| destruct newest; apply (stale w other); now rewrite ?from'].
    destruct (event_eq_dec v w) as [-> | different]; [reflexivity | exfalso].
    destruct (source_writes _ _ _ reading covered' from') as (not_r' & writing' & _ &
      [alike ordered_v]%plain_is_ordered &
      _);
      [| auto].
    destruct (newest_source _ _ _ early_r reading covered' from' ordered_v) as (early_v & newest' & _).
    apply (writes_ordered v w); auto.
    - exists (place_of (cell r)), offset. split; [| assumption]. apply covers_cell in covered.
      rewrite <- alike in *.
      apply cell_covers; tauto.
    - intros order. apply newest, (stale w other); now rewrite ?from'.
    - intros order. apply newest', (stale v offset); now rewrite ?from.
  Qed.

  Lemma some_byte (P : Z -> Prop) n : (forall i, {P i} + {~ P i}) ->
    (exists i, 0 <= i < n /\ P i) \/ forall i, 0 <= i < n -> ~ P i.
  Proof.
    intros decide. destruct (Exists_dec P (up_to n) decide) as [(i & (j & <- & ?%in_seq)%in_map_iff &
      ?)%Exists_exists | none].
    - left. exists (Z.of_nat j). split; [lia | assumption].
    - right. intros i range%in_up_to holds_. apply none, Exists_exists. eauto.
  Qed.

  Theorem has_origin r : early r -> reads G r -> 0 < width_of (cell r) -> untouched r \/ exists w, supplies w r.
  Proof.
    intros early_r reading wide. set (start := offset_of (cell r)).
    assert (covered : forall i, 0 <= i < width_of (cell r) -> covers G r (place_of (cell r)) (start + i))
      by (intros; apply cell_covers; [auto | lia]).
    assert (gives : forall i w, 0 <= i < width_of (cell r) -> source G r (start + i) = Some w ->
      (plain w r = true -> reads_from (Some w) r /\ written_in (act w) = value_in (act r)) ->
        exists w, supplies w r).
    { intros i w range%covered from whole.
      destruct (source_writes _ _ _ reading range from) as (_ & ? & ? & ? & _).
      exists w. split; [assumption|]. split; [now exists (place_of (cell r)), (start + i) | now split]. }
    destruct (some_byte (fun i => match source G r (start + i) with Some w => plain w r <> true |
      None => False end) (width_of (cell r)))
      as [(i & range & odd) | alike].
    { intros i. destruct (source G r _) as [w|]; [destruct (plain w r)|]; auto. }
    { right. destruct (source G r _) as [w|] eqn:from; [| contradiction]. apply (gives i w); tauto. }
    assert (same : forall i w, 0 <= i < width_of (cell r) -> source G r (start + i) = Some w -> plain w r = true).
    { intros i w range%alike from. rewrite from in range.
      now apply not_false_is_true; intros no; apply range; rewrite no. }
    assert (one : forall i j w, 0 <= i < width_of (cell r) -> 0 <= j < width_of (cell r) ->
      source G r (start + i) = Some w -> source G r (start + j) = Some w)
      by (intros i j w range range' from; apply (same_source r w (start + i)); eauto).
    assert (zero : 0 <= 0 < width_of (cell r)) by lia.
    destruct (source G r (start + 0)) as [w|] eqn:from; [right; apply (gives 0 w zero from) | left];
      pose proof from as first; rewrite Z.add_0_r in first.
    - intros plain_w. split; [now repeat split|].
      destruct (source_writes _ _ _ reading (covered 0 zero) from) as (_ & writing & _ & read & _).
      destruct (plain_is_ordered _ _ read plain_w) as [equal _].
      destruct (proj2 (act_sized w) (proj1 (writes_iff w) writing)) as [v wrapped].
      change (width_in (act w)) with (width_of (cell w)) in wrapped. rewrite equal in wrapped.
      rewrite wrapped, <- wrap_unsigned, <- wrapped by lia. symmetry.
      apply same_bytes; [assumption | now apply act_sized, reads_iff |]. intros i range.
      destruct (source_writes _ _ _ reading (covered i range) (one 0 i w zero range from)) as (_ & _ & _ & _ &
        bytes).
      rewrite byte_read_value, byte_written_value, equal in bytes by assumption.
      now rewrite Z.add_simpl_l in bytes.
    - split; [now repeat split|]. intros i range.
      generalize (reads_have_sources _ formed r _ _ reading (covered i range)).
      destruct (source G r (start + i)) as [w|] eqn:from'; [rewrite (one i 0 w) in from; easy|].
      now rewrite byte_read_value, Z.add_simpl_l.
  Qed.

  Lemma untouched_value r c : untouched r -> In c (starts_with k) ->
    place_of (cell r) = InGlobal (cell_buffer c) -> width_of (cell r) = cell_width c ->
    match cell_offset c with Some offset => offset_of (cell r) = offset |
      None => offset_of (cell r) mod cell_width c = 0 end ->
    value_in (act r) = cell_value c mod 2 ^ (8 * cell_width c).
  Proof.
    intros [(reading & wide & _) bytes] stated place width offset.
    pose proof (proj1 (Forall_forall _ _) (memory_as_stated _ _ (launch_admitted _ _ executed)) c stated) as start.
    unfold starts in start. rewrite <- width in *.
    apply same_bytes; [assumption | now apply act_sized, reads_iff |].
    intros i range. rewrite (bytes i range), place. destruct (cell_offset c); [rewrite offset; now apply start|].
    now rewrite start, <- Zplus_mod_idemp_l, offset, Z.mod_small.
  Qed.

  (** * Chains of atomic operations *)

  Definition updates (e : event) : Prop := reads G e /\ writes G e.

  (** [e] is [last] itself, or an atomic operation that [last] observes. *)
  Definition leads_to (last e : event) : Prop :=
    updates e /\ cell e = cell last /\ (e = last \/ (observation G e last /\ (time e < time last)%nat)).

  Section Chain.
    Variable linked : event -> event -> Prop.
    Hypothesis linked_dec : forall w r, supplies w r -> linked w r \/ ~ linked w r.
    Hypothesis linked_strong : forall w r, supplies w r -> linked w r ->
      reads G w /\ plain w r = true /\ morally_strong G w r.
    Variables direction stride : Z.

    Definition begins_chain (first : event) : Prop :=
      untouched first \/ exists w, supplies w first /\ ~ linked w first.

    Definition exceeds_stride (e : event) : Prop :=
      direction * value_in (act e) + stride < direction * written_in (act e).

    Theorem chain_behind last : early last -> updates last -> 0 < width_of (cell last) ->
      (exists e, leads_to last e /\ (time e < time last)%nat /\ exceeds_stride e) \/
      exists first chain, NoDup chain /\ Forall (leads_to last) chain /\ leads_to last first /\
        begins_chain first /\
        direction * value_in (act last) <= direction * value_in (act first) + stride * (Z.of_nat (length chain) -
          1).
    Proof.
      induction last as [last step] using (well_founded_induction (Wf_nat.well_founded_ltof _ time)).
      unfold Wf_nat.ltof in step.
      intros early_ updating wide. assert (itself : leads_to last last) by (unfold leads_to; auto).
      assert (alone : begins_chain last -> exists first chain, NoDup chain /\ Forall (leads_to last) chain /\
        leads_to last first /\ begins_chain first /\
        direction * value_in (act last) <= direction * value_in (act first) + stride * (Z.of_nat (length chain) -
          1)).
      { exists last, [last]. repeat (split; [solve [auto | repeat constructor; auto]|]). simpl. lia. }
      destruct (has_origin last early_ (proj1 updating) wide) as [fresh | [w from]]; [right; apply alone;
        now left|].
      destruct (linked_dec _ _ from) as [link | unlinked]; [clear alone | right; apply alone; right; eauto].
      destruct (linked_strong _ _ from link) as (reading & plain_w & strong_).
      destruct from as (writing & _ & read & whole).
      destruct (whole plain_w) as [_ value], (plain_is_ordered _ _ read plain_w) as [same _].
      pose proof (forwards w last (or_intror read)) as sooner.
      assert (seen : observation G w last) by now apply t_step.
      assert (further : forall e, leads_to w e -> leads_to last e /\ (time e < time last)%nat).
      { intros e (? & ? & [-> | [? ?]]); (split; [repeat (split; [congruence|]); right; split|]); try lia;
          [assumption|].
        eapply t_trans; eassumption. }
      destruct (Z.lt_ge_cases (direction * value_in (act w) + stride) (direction * written_in (act w))) as [over |
        within].
      { left. exists w. destruct (further w); [unfold leads_to, updates|]; auto. }
      destruct (step w) as [(e & leads%further & _ & over) |
        (first & chain & distinct & all & leads%further & begins & bound)];
        try (now split); try lia; [now rewrite same | left; exists e; tauto | right].
      exists first, (last :: chain). rewrite Forall_forall in all.
      split; [| split; [| split; [tauto | split; [assumption|]]]].
      - constructor; [| assumption]. intros found%all%further. lia.
      - constructor; [assumption|]. apply Forall_forall. now intros e found%all%further.
      - cbn [length]. rewrite <- value. lia.
    Qed.
  End Chain.
End Execution.
