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

(** * Counting ones *)

Local Notation count := (apply_count Ones).

Lemma count_half a b : 0 <= b -> 2 * b <= a <= 2 * b + 1 -> count a = count b + a - 2 * b.
Proof.
  intros nonneg near. assert (a = 2 * b \/ a = 2 * b + 1) as [-> | ->] by lia;
    destruct b as [|p|p]; try reflexivity; try lia.
  - change (count (2 * Zpos p)) with (count (Zpos p)). lia.
  - change (count (2 * Zpos p + 1)) with (1 + count (Zpos p)). lia.
Qed.

Lemma count_split k : 0 <= k -> forall a b, 0 <= a < 2 ^ k -> 0 <= b -> count (2 ^ k * b + a) = count a + count b.
Proof.
  intros nonneg. pattern k. apply natlike_ind; [| | assumption].
  - intros a b small _. replace a with 0 by lia. now rewrite Z.add_0_r, Z.mul_1_l.
  - intros j ? step a b. rewrite Z.pow_succ_r by assumption. intros small ?.
    generalize (Z.div_mod a 2), (Z.mod_pos_bound a 2). intros whole rest.
    rewrite (count_half _ (2 ^ j * b + a / 2)), (count_half a (a / 2)), step; nia.
Qed.

Lemma count_positive a : 0 < a -> 0 < count a.
Proof. destruct a as [|p|p]; try lia. generalize (ones_bounds p). simpl. lia. Qed.

Lemma count_power k : 0 <= k -> count (2 ^ k) = 1.
Proof. intros nonneg. rewrite <- (Z.mul_1_r (2 ^ k)), <- (Z.add_0_r (_ * 1)), count_split; (reflexivity || lia). Qed.

Lemma one_hot a : count a = 1 -> a = 2 ^ (apply_count Length a - 1).
Proof.
  destruct a as [|p|p]; try discriminate. cbn [apply_count].
  induction p as [p _|p step|]; cbn [ones Pos.size]; [generalize (ones_bounds p); lia | | reflexivity].
  intros whole%step. replace (Zpos (Pos.succ _) - 1) with (Z.succ (Zpos (Pos.size p) - 1)) by lia.
  rewrite Z.pow_succ_r; lia.
Qed.

Lemma lowest_bit_alone a : 0 < a -> Z.land a (a - 1) = 0 -> count a = 1.
Proof.
  destruct a as [|p|p]; try lia. intros _. induction p as [p _|p step|]; [| | reflexivity];
    rewrite (land_split _ _ 1), Z.pow_1_r by lia.
  - rewrite <- (Z.div_unique_pos (Zpos p~1) 2 (Zpos p) 1), <- (Z.div_unique_pos (_ - 1) 2 (Zpos p) 0),
      Z.land_diag by lia.
    generalize (land_bounds (Zpos p~1 mod 2) ((Zpos p~1 - 1) mod 2)), (Z.mod_pos_bound (Zpos p~1) 2). lia.
  - rewrite <- (Z.div_unique_pos (Zpos p~0) 2 (Zpos p) 0), <- (Z.div_unique_pos (_ - 1) 2 (Zpos p - 1) 1),
      <- (Z.mod_unique_pos (Zpos p~0) 2 (Zpos p) 0), Z.land_0_l by lia.
    intros. apply step. lia.
Qed.

Lemma bit_test v i : Z.shiftr v i mod 2 = 1 <-> Z.testbit v i = true.
Proof. rewrite Z.testbit_odd, Zmod_odd. now destruct (Z.odd _). Qed.

(** Fewer bits are set below one that is set than in the whole. *)
Lemma count_low v i : 0 <= v -> 0 <= i -> Z.testbit v i = true -> count (v mod 2 ^ i) < count v.
Proof.
  intros nonneg position set_. apply Z.testbit_true in set_; [| assumption].
  assert (0 <= v / 2 ^ i) by (apply Z.div_pos; lia).
  assert (v / 2 ^ i <> 0) by (intros zero; now rewrite zero in set_).
  rewrite (Z.div_mod v (2 ^ i)) at 2 by lia. rewrite count_split by (try apply Z.mod_pos_bound; lia).
  generalize (count_positive (v / 2 ^ i)). lia.
Qed.

Lemma count_lower v i j : 0 <= i < j -> Z.testbit v i = true ->
  count (v mod 2 ^ i) < count (v mod 2 ^ j) /\ 0 < v mod 2 ^ j.
Proof.
  intros order set_. rewrite <- (Z.mod_pow2_bits_low v j) in set_ by lia.
  assert (0 <= v mod 2 ^ j) by (apply Z.mod_pos_bound; lia).
  split; [| destruct (v mod 2 ^ j); [now rewrite Z.bits_0 in set_ | lia ..]].
  replace (v mod 2 ^ i) with ((v mod 2 ^ j) mod 2 ^ i); [apply count_low; (assumption || lia)|].
  apply Z.bits_inj'. intros n ?. destruct (Z.lt_ge_cases n i);
    [rewrite !Z.mod_pow2_bits_low | rewrite !(Z.mod_pow2_bits_high _ i)]; (reflexivity || lia).
Qed.
