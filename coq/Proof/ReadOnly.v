(** A load from a global buffer that nobody writes gives the value that was there at launch. *)

From Coq Require Import ZArith Bool List Lia.
From Cuq Require Export Kernel.Execution.
Local Open Scope Z_scope.

Definition never_written (X : execution) (id : Z) : Prop :=
  forall w s k q offset bytes read written,
    action_at X w = Some (Accessed s k q (Global id) offset bytes read written) -> k = Read.

Definition found_at (L : launch) (id offset bytes value : Z) : Prop :=
  fits (8 * bytes) value = true /\ forall i, 0 <= i < bytes -> byte value i = memory L (InGlobal id) (offset + i).

Lemma covering_action X e p offset : covers (graph_of X) e p offset ->
  exists s k q b first bytes read written, action_at X e = Some (Accessed s k q b first bytes read written) /\
    p = place_for (thread_of e) b /\ first <= offset < first + bytes.
Proof.
  intros (f & Footprint & <- & Range). unfold footprint_of in Footprint. simpl in Footprint.
  destruct (action_at X e) as [[]|]; try discriminate. injection Footprint as <-. eauto 12.
Qed.

Lemma reads_initial k X e s q id offset bytes value written :
  executes X k -> never_written X id -> fits (8 * bytes) value = true ->
  action_at X e = Some (Accessed s Read q (Global id) offset bytes value written) ->
  found_at (launch_of X) id offset bytes value.
Proof.
  intros Executes Never Fits Action. split; [assumption|]. intros i Range.
  pose proof (reads_have_sources _ (consistent_well_formed _ (ptx_allows _ _ Executes)) e (InGlobal id) (offset + i)) as Source.
  unfold reads, covers at 1, byte_read, kind_of, footprint_of in Source. simpl in Source. rewrite Action in Source.
  simpl in Source. replace (offset + i - offset) with i in Source by lia.
  lapply (Source I); [clear Source | eexists; repeat split; simpl; lia].
  destruct (source_of X e (offset + i)) as [w|]; [| auto]. intros (_ & Writes & Covers & _).
  apply covering_action in Covers as (s' & k' & q' & [] & first & n & read & new & Write & [= <-] & _).
  unfold writes, kind_of in Writes. simpl in Writes. rewrite Write in Writes. now rewrite (Never _ _ _ _ _ _ _ _ Write) in Writes.
Qed.

Lemma low_bytes_equal a b n : 0 <= n -> (forall i, 0 <= i < n -> byte a i = byte b i) -> a mod 256 ^ n = b mod 256 ^ n.
Proof.
  intros Counts. pattern n. apply natlike_ind; [now rewrite !Z.mod_1_r | | assumption].
  intros m Le IH Bytes. assert (0 < 256 ^ m) by (apply Z.pow_pos_nonneg; lia).
  rewrite Z.pow_succ_r, Z.mul_comm, !Z.rem_mul_r, IH by (intros; try apply Bytes; lia).
  do 2 f_equal. apply (Bytes m). lia.
Qed.

Lemma found_at_unique L id offset bytes a b : found_at L id offset bytes a -> found_at L id offset bytes b -> a = b.
Proof.
  unfold found_at, fits. rewrite !andb_true_iff, !Z.leb_le, !Z.ltb_lt. intros [FitsA BytesA] [FitsB BytesB].
  destruct (Z.lt_ge_cases bytes 0); [rewrite Z.pow_neg_r in FitsA; lia|].
  rewrite Z.pow_mul_r in FitsA, FitsB by lia. change (2 ^ 8) with 256 in *.
  rewrite <- (Z.mod_small a _ FitsA), <- (Z.mod_small b _ FitsB). apply low_bytes_equal; [assumption|].
  intros i Range. now rewrite BytesA, BytesB.
Qed.
