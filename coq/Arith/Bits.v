(** Bitwise operations in terms of ordinary arithmetic. *)

From Coq Require Import ZArith Bool Lia.
From Cuq Require Import Kernel.Expression.
Local Open Scope Z_scope.

Local Ltac bitwise :=
  apply Z.bits_inj'; intros position ?;
  repeat rewrite ?Z.land_spec, ?Z.lor_spec, ?Z.lxor_spec, ?Z.ldiff_spec, ?Z.bits_0;
  repeat match goal with |- context [Z.testbit ?a position] => destruct (Z.testbit a position) end;
  reflexivity.

Lemma ldiff_sub a b : Z.ldiff a b = a - Z.land a b.
Proof. rewrite Z.sub_nocarry_ldiff; bitwise. Qed.

Lemma lor_sum a b : Z.lor a b = a + b - Z.land a b.
Proof.
  enough (Z.lor a b = Z.ldiff a b + b) by (rewrite ldiff_sub in *; lia).
  rewrite Z.add_nocarry_lxor; bitwise.
Qed.

Lemma lxor_sum a b : Z.lxor a b = a + b - 2 * Z.land a b.
Proof.
  enough (Z.lxor a b = Z.lor a b - Z.land a b) by (rewrite lor_sum in *; lia).
  rewrite Z.sub_nocarry_ldiff; bitwise.
Qed.

Lemma land_bounds a b : 0 <= a -> 0 <= Z.land a b <= a.
Proof.
  intros nonneg. generalize (Z.land_nonneg a b), (Z.ldiff_nonneg a b). rewrite ldiff_sub. lia.
Qed.

Lemma land_lxor a b : Z.land (Z.lxor a b) b = b - Z.land a b.
Proof. rewrite (Z.land_comm a b), <- ldiff_sub. bitwise. Qed.

Lemma lxor_back a b a' b' : b = b' -> Z.lxor a b = a' -> Z.lxor a' b' = a.
Proof. intros <- <-. bitwise. Qed.

Lemma lxor_injective a b a' b' : b = b' -> Z.lxor a b = Z.lxor a' b' -> a = a'.
Proof. intros <- same. rewrite <- (lxor_back a b _ b eq_refl same). now apply (lxor_back a' b). Qed.

Lemma land_low a k : 0 <= k -> Z.land a (2 ^ k - 1) = a mod 2 ^ k.
Proof. intros. now rewrite <- Z.land_ones, Z.ones_equiv. Qed.

Lemma land_split a b k : 0 <= k ->
  Z.land a b = Z.land (a mod 2 ^ k) (b mod 2 ^ k) + 2 ^ k * Z.land (a / 2 ^ k) (b / 2 ^ k).
Proof.
  intros nonneg. rewrite (Z.div_mod (Z.land a b) (2 ^ k)), Z.add_comm by lia. f_equal.
  - rewrite <- !Z.land_ones by assumption. bitwise.
  - now rewrite <- !Z.shiftr_div_pow2, Z.shiftr_land.
Qed.

Lemma land_bit a k : 0 <= k -> Z.land a (2 ^ k) = 2 ^ k * ((a / 2 ^ k) mod 2).
Proof.
  intros nonneg. rewrite (land_split _ _ k), Z.mod_same, Z.div_same, Z.land_0_r by lia.
  now rewrite (land_low _ 1).
Qed.

Lemma lor_range a b k : 0 <= a < 2 ^ k -> 0 <= b < 2 ^ k -> Z.lor a b < 2 ^ k.
Proof.
  intros small_a small_b.
  assert (0 <= k) by (destruct k; simpl in *; lia).
  assert (high : Z.lor a b / 2 ^ k = 0).
  { now rewrite <- Z.shiftr_div_pow2, Z.shiftr_lor, !Z.shiftr_div_pow2, !Z.div_small. }
  apply Z.div_small_iff in high; lia.
Qed.

Lemma ones_bounds p : 1 <= ones p <= Zpos (Pos.size p).
Proof. induction p; cbn [ones Pos.size]; lia. Qed.

Lemma count_bounds what v : 0 <= apply_count what v <= apply_count Length v.
Proof. destruct v as [|p|p], what; simpl; try generalize (ones_bounds p); lia. Qed.

Lemma length_range v : 0 < v -> v < 2 ^ apply_count Length v <= 2 * v.
Proof.
  destruct v as [|p|p]; try lia. intros _. cbn [apply_count].
  rewrite <- Pos2Z.inj_pow. split; [apply Pos.size_gt | apply Pos.size_le].
Qed.

Lemma count_below what v k : 0 <= k -> v < 2 ^ k -> apply_count what v <= k.
Proof.
  intros nonneg small. destruct (Z.lt_ge_cases 0 v) as [positive|]; [|destruct v; simpl; lia].
  generalize (count_bounds what v), (length_range v positive).
  generalize (Z.pow_lt_mono_r_iff 2 (apply_count Length v) (Z.succ k)). rewrite Z.pow_succ_r; lia.
Qed.
