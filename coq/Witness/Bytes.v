(** Taking values apart into bytes and putting them together, without division. *)

From Coq Require Import ZArith Lia List.
From Cuq Require Import Ptx.Event Common.Table.
Local Open Scope Z_scope.

Definition byte_of (value position : Z) : Z := Z.land (Z.shiftr value (8 * position)) 255.

Lemma low_byte v : Z.land v 255 = v mod 256.
Proof. now apply (Z.land_ones v 8). Qed.

Lemma byte_of_spec value position : 0 <= position -> byte_of value position = byte value position.
Proof.
  intros nonnegative. unfold byte_of, byte.
  now rewrite low_byte, Z.shiftr_div_pow2, Z.pow_mul_r by lia.
Qed.

Lemma byte_of_range value position : 0 <= byte_of value position < 256.
Proof. unfold byte_of. rewrite low_byte. now apply Z.mod_pos_bound. Qed.

Definition assemble (bytes : list Z) : Z := fold_right (fun b rest => b + 256 * rest) 0 bytes.

Lemma byte_assemble (byte_at : Z -> Z) : (forall offset, 0 <= byte_at offset < 256) ->
  forall count first offset, In offset (upwards first count) ->
  byte (assemble (map byte_at (upwards first count))) (offset - first) = byte_at offset.
Proof.
  intros small. induction count as [| more IH]; intros first offset within; [easy |].
  cbn [upwards map assemble fold_right]. fold (assemble (map byte_at (upwards (Z.succ first) more))).
  rewrite (Z.mul_comm 256). destruct within as [<- | later].
  - unfold byte. rewrite Z.sub_diag, Z.div_1_r, Z.mod_add by lia. apply Z.mod_small, small.
  - rewrite <- (IH _ _ later). apply in_upwards in later. unfold byte.
    replace (offset - first) with (Z.succ (offset - Z.succ first)) by lia.
    rewrite Z.pow_succ_r, <- Z.div_div, Z.div_add, (Z.div_small (byte_at first)) by (auto; lia).
    reflexivity.
Qed.
