(** Whether a mask names a lane, in linear arithmetic for the usual ways to write a mask.
    Mirrored by [cuq_lsp/prove/phases/masks.py]. *)

From Coq Require Import ZArith Bool Lia.
From Cuq Require Export Arith.Terms.
Local Open Scope Z_scope.

Definition among (lowest count : Z) (lane : expr) : expr :=
  Binary OBoth (Binary OLe (Const lowest) lane) (Binary OLt lane (Const (lowest + count))).

Definition bit_is_set (mask lane : expr) : expr :=
  Binary OBoth (Binary OLe (Const 0) lane)
    (Binary OEq (Binary OMod (Binary OShr mask lane) (Const 2)) (Const 1)).

Fixpoint has_lane (mask lane : expr) : expr :=
  match mask with
  | Const m =>
      let lowest := Z.log2 (Z.land m (- m)) in
      let count := Z.log2 (Z.shiftr m lowest + 1) in
      if m =? Z.shiftl (Z.ones count) lowest then among lowest count lane else bit_is_set mask lane
  | Select test a b => Select test (has_lane a lane) (has_lane b lane)
  | Binary OShl a distance => Binary OBoth (Binary OLe (Const 0) lane) (has_lane a (Binary OSub lane distance))
  | Wrap 32 false a => Binary OBoth (Binary OLt lane (Const 32)) (has_lane a lane)
  | _ => bit_is_set mask lane
  end.

Lemma bit_is_set_holds c v mask lane :
  holds c v (bit_is_set mask lane) <-> Z.testbit (eval c v mask) (eval c v lane) = true.
Proof.
  unfold bit_is_set. rewrite holds_both, holds_le, holds_eq. simpl. destruct (Z.lt_ge_cases (eval c v lane) 0).
  - rewrite Z.testbit_neg_r by assumption. split; [lia | discriminate].
  - rewrite Z.testbit_true, Z.shiftr_div_pow2 by assumption. tauto.
Qed.

Lemma testbit_shiftl m distance lane :
  Z.testbit (Z.shiftl m distance) lane = true <-> 0 <= lane /\ Z.testbit m (lane - distance) = true.
Proof.
  destruct (Z.lt_ge_cases lane 0);
    [rewrite (Z.testbit_neg_r _ lane) by assumption; split; [discriminate | lia]|].
  rewrite Z.shiftl_spec by assumption. tauto.
Qed.

Lemma wrap_unsigned_32 value : wrap 32 false value = value mod 2 ^ 32.
Proof.
  unfold wrap. rewrite Z.sub_0_r, !Z.add_0_l. destruct (_ && _) eqn:Fits; [| reflexivity].
  apply andb_prop in Fits as [Low%Z.leb_le High%Z.ltb_lt]. now rewrite Z.mod_small.
Qed.

Theorem has_lane_holds c v mask : forall lane,
  holds c v (has_lane mask lane) <-> Z.testbit (eval c v mask) (eval c v lane) = true.
Proof.
  induction mask as [m | | | | op a IH distance _ | | bits signed a IH | test _ a IHa b IHb |]; intros lane;
    try apply bit_is_set_holds.
  - cbn [has_lane]. set (lowest := Z.log2 (Z.land _ _)). set (count := Z.log2 _).
    assert (0 <= lowest /\ 0 <= count) as [Lowest Count] by (split; apply Z.log2_nonneg).
    destruct (Z.eqb_spec m (Z.shiftl (Z.ones count) lowest)) as [Run|]; [| apply bit_is_set_holds].
    unfold among. rewrite holds_both, holds_le, holds_lt. cbn [eval].
    rewrite Run, testbit_shiftl, Z.testbit_ones, andb_true_iff, Z.leb_le, Z.ltb_lt by assumption. lia.
  - destruct op; try apply bit_is_set_holds. cbn [has_lane]. rewrite holds_both, holds_le, IH. symmetry.
    apply testbit_shiftl.
  - destruct bits as [| bits |]; try apply bit_is_set_holds.
    do 6 (destruct bits as [bits | bits |]; try apply bit_is_set_holds).
    destruct signed; [apply bit_is_set_holds|].
    cbn [has_lane]. rewrite holds_both, holds_lt, IH. cbn [eval].
    now rewrite wrap_unsigned_32, Z.testbit_mod_pow2, andb_true_iff, Z.ltb_lt.
  - cbn [has_lane]. specialize (IHa lane). specialize (IHb lane). unfold holds in *. cbn [eval].
    now destruct (truth _).
Qed.
