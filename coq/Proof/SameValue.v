(** Two loads give the same value if every write to their memory comes before both, in one order. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Execution.
Local Open Scope Z_scope.

Section Byte.
  Variables (G : graph) (p : place) (offset : Z).
  Hypothesis allowed : consistent G.

  Definition writes_here (w : event) : Prop := writes G w /\ covers G w p offset.

  Definition sees_all (r : event) : Prop :=
    kind_of G r = Some Read /\ covers G r p offset /\ forall w, writes_here w -> cause G w r.

  Hypothesis in_one_order : forall v w, writes_here v -> writes_here w -> v = w \/ cause G v w \/ cause G w v.

  Lemma reads_the_last r : sees_all r ->
    match source G r offset with
    | Some v => writes_here v /\ byte_read G r offset = byte_written G v offset /\ forall w, writes_here w ->
      ~ cause G v w
    | None => byte_read G r offset = initial G p offset /\ forall w, ~ writes_here w
    end.
  Proof.
    intros (Kind & Covers & After). assert (Reads : reads G r) by (unfold reads; now rewrite Kind).
    assert (Fresh : forall w, writes_here w -> ~ match source G r offset with Some v => co G v w | None =>
      True end).
    { intros w Here Later. apply (proj2 (causality _ allowed r w)); [| auto]. destruct Here as [Writes Covers'].
      repeat split; eauto. intros <-. unfold writes in Writes. now rewrite Kind in Writes. }
    pose proof (reads_have_sources _ (consistent_well_formed _ allowed) r p offset Reads Covers) as Source.
    destruct (source G r offset) as [v|]; [| split; [assumption | intros w Here; now apply (Fresh w)]].
    destruct Source as (_ & Writes & Covers' & Byte). repeat split; auto. intros w Here Cause.
    apply (Fresh w Here), (coherence _ allowed); auto; [| exists p, offset; split; [assumption|]]; apply Here.
  Qed.

  Lemma same_byte r r' : sees_all r -> sees_all r' -> byte_read G r offset = byte_read G r' offset.
  Proof.
    intros First%reads_the_last Second%reads_the_last.
    destruct (source G r offset) as [v|], (source G r' offset) as [w|].
    - destruct First as (V & -> & Last), Second as (W & -> & Last').
      destruct (in_one_order v w V W) as [-> | [Cause | Cause]];
        [reflexivity | now destruct (Last w) | now destruct (Last' v)].
    - now destruct (proj2 Second v).
    - now destruct (proj2 First w).
    - now rewrite (proj1 First), (proj1 Second).
  Qed.
End Byte.

Lemma covering_action X e p offset : covers (graph_of X) e p offset ->
  exists s k q b first bytes read written, action_at X e = Some (Accessed s k q b first bytes read written) /\
    p = place_for (thread_of e) b /\ first <= offset < first + bytes.
Proof.
  intros (f & Footprint & <- & Range). unfold footprint_of in Footprint. simpl in Footprint.
  destruct (action_at X e) as [[]|]; try discriminate. injection Footprint as <-. eauto 12.
Qed.

Lemma low_bytes_equal a b n :
  0 <= n -> (forall i, 0 <= i < n -> byte a i = byte b i) -> a mod 256 ^ n = b mod 256 ^ n.
Proof.
  intros Counts. pattern n. apply natlike_ind; [now rewrite !Z.mod_1_r | | assumption].
  intros m Le IH Bytes. assert (0 < 256 ^ m) by (apply Z.pow_pos_nonneg; lia).
  rewrite Z.pow_succ_r, Z.mul_comm, !Z.rem_mul_r, IH by (intros; try apply Bytes; lia).
  do 2 f_equal. apply (Bytes m). lia.
Qed.

Lemma bytes_equal n a b :
  fits (8 * n) a = true -> fits (8 * n) b = true -> (forall i, 0 <= i < n -> byte a i = byte b i) -> a = b.
Proof.
  unfold fits. rewrite !andb_true_iff, !Z.leb_le, !Z.ltb_lt. intros FitsA FitsB Bytes.
  destruct (Z.lt_ge_cases n 0); [rewrite Z.pow_neg_r in FitsA; lia|].
  rewrite Z.pow_mul_r in FitsA, FitsB by lia. change (2 ^ 8) with 256 in *.
  rewrite <- (Z.mod_small a _ FitsA), <- (Z.mod_small b _ FitsB). now apply low_bytes_equal.
Qed.
